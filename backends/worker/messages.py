"""What the driver and a worker exchange about a task. The work itself stays pickled until it runs."""

import pickle
from dataclasses import dataclass, field
from typing import Any, TypedDict

from memhorizon.core.suite.limits import JobBounds
from memhorizon.core.suite.model import ModelFiles

GPU = "GPU"  # the Dask resource that a local model's jobs ask for


class WorkerInfo(TypedDict):
    """What a worker's check found."""

    machine: str
    gpus: tuple[str, ...]  # the names of those that torch can use
    problem: str | None


@dataclass(frozen=True)
class Assignment:
    run: str
    payload: bytes  # a function and its work
    bounds: JobBounds = field(default_factory=JobBounds)
    shared: bool = False  # whether it only uses endpoints, and so shares its worker with others
    group: str = ""  # the jobs of one system on one benchmark, which tend to fail alike


@dataclass(frozen=True)
class Outcome:
    """It holds a pickled result, an error, or the files that the worker needs first."""

    result: bytes | None = None
    error: str | None = None
    missing: ModelFiles | None = None
    worker: str = ""
    notes: tuple[str, ...] = ()


def call_pickled(function: bytes, *arguments: Any, **options: Any) -> Any:
    """Lets a process add arguments to a function whose libraries it does not load."""
    return pickle.loads(function)(*arguments, **options)
