"""How a run tells of its progress."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from memhorizon.core.errors import ServiceError
from memhorizon.core.job import Job
from memhorizon.core.patience import patience

if TYPE_CHECKING:
    from memhorizon.backends.tracking.records import Outcome

T = TypeVar("T")


class Listener:
    """Hears how a run is going. This one ignores it."""

    def stage(self, text: str) -> None: ...

    def note(self, text: str) -> None: ...

    def queued(self, jobs: Sequence[Job], reused: int) -> None:
        self.note(f"{len(jobs)} jobs to run, {reused} reused")

    def mended(self, file: str, repairs: Mapping[str, int]) -> None:
        self.note(f"{file}: " + "; ".join(f"{count:,} {name}" for name, count in repairs.items()))

    def started(self, workers: int) -> None: ...

    def ended(self, job: Job, outcome: "Outcome") -> None: ...


def patiently(step: Callable[[], T], listener: Listener) -> T:
    """Repeats a step while its service is away."""
    deadline = None
    while True:
        try:
            return step()
        except ServiceError as error:
            if deadline is None:
                deadline = time.monotonic() + patience()
                listener.note(f"{error}; trying again for {patience():g} s")
            if time.monotonic() >= deadline:
                raise
        time.sleep(2)
