"""What the process that runs a job or a training gives it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from memhorizon.backends.models.endpoint.gateway.batch import Send
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.process.turns import Turn, Turns
from memhorizon.core.suite.endpoint import Endpoint


@dataclass(frozen=True)
class JobResources:
    models: ModelCache
    send: Send  # to the run's gateway
    turn: Turn


@contextmanager
def standalone_resources(used: Iterable[object], models: ModelCache | None = None) -> Iterator[JobResources]:
    """Yields resources for work outside a run, with a gateway of its own to the endpoints among `used`."""
    from memhorizon.backends.models.endpoint.gateway.gateway import Gateway

    turn = Turns().take(0)
    with Gateway(each for each in used if isinstance(each, Endpoint)) as gateway, turn.held():
        yield JobResources(models or ModelCache(), gateway.send, turn)
