"""Limits on a suite's size. They lie far above real use, and catch a slip before it fills the memory."""

import math
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

from memhorizon.core.errors import InputError, require

MAX_SUITE_BYTES = 1_000_000
MAX_SWEEP = 1_000  # the values of one list, the combinations of one entry, and the entries of one key
MAX_JOBS = 200_000
_MAX_VALUES = 100_000  # in a document, once its YAML aliases are expanded
_MAX_DEPTH = 64
_MAX_STREAM_TOKENS = 10**8
_MAX_QUESTIONS = 1_000_000  # generated, for one benchmark and seed
# The most that an option of a built-in benchmark, network or model can be, by its name.
_MAX_OPTIONS = {
    "samples": 100_000,
    "delayed_samples": 100_000,
    "passages": 1_000,
    "streams": 1_000,
    "attempts": 1_000,
    "trained_run": 1_000,
    "sequences": 100_000,
    "training_tokens": 10**11,
    "parameters": 10**9,
    "width": 2**14,
    "depth": 256,
    "rows": 10**7,
    "row_width": 2**14,
    "concurrency": 4_096,
    "window": _MAX_STREAM_TOKENS,
}
_IN_UNITS = ("distances", "length", "trained_length")


def check_document(document: object, source_length: int = 0) -> None:
    """Refuses a document that is too large or too deep, as one whose aliases multiply or loop is.

    Without aliases, a document has fewer values than its source has characters, so that many are allowed.
    """
    pending, seen, limit = [(document, 0)], 0, max(_MAX_VALUES, source_length)
    while pending:
        node, depth = pending.pop()
        seen += 1
        if depth > _MAX_DEPTH:
            raise InputError(f"it is nested more than {_MAX_DEPTH} levels deep")
        if seen > limit:
            raise InputError(f"it holds more than {limit:,} values, counting each alias in full")
        if isinstance(node, Mapping | list | tuple):
            pending += (
                (child, depth + 1) for child in (node.values() if isinstance(node, Mapping) else node)
            )


def check_sweep(axes: Iterable[Sized]) -> None:
    """Refuses a sweep before it is expanded."""
    sizes = [len(axis) for axis in axes if len(axis) > 1]
    crossed = " × ".join(f"{size:,}" for size in sizes)
    require(
        math.prod(sizes) <= MAX_SWEEP,
        f"it sweeps {crossed} values, and the limit is {MAX_SWEEP:,} in all; split it over several suites",
    )


def check_jobs(count: int) -> None:
    require(
        count <= MAX_JOBS,
        f"the suite makes {count:,} jobs or more, and the limit is {MAX_JOBS:,}; split it into several",
    )


def check_options(options: Mapping[str, Any]) -> None:
    for name in options.keys() & _MAX_OPTIONS.keys():
        largest, limit = _largest(options[name]), _MAX_OPTIONS[name]
        require(largest <= limit, f"{name}: {largest:,} is over the limit of {limit:,}")


def check_generated_size(options: Mapping[str, Any], unit: int) -> None:
    """Refuses a built-in benchmark whose streams are too long, or whose questions are too many."""
    for name in _IN_UNITS:
        units = _largest(options.get(name))
        require(
            units * unit <= _MAX_STREAM_TOKENS,
            f"{name}: {units:g} units of {unit:,} tokens are over the limit of {_MAX_STREAM_TOKENS:,} tokens",
        )
    samples, distances = _largest(options.get("samples")), len(options.get("distances") or ())
    require(
        samples * distances <= _MAX_QUESTIONS,
        f"{samples:,} samples at {distances:,} distances are over the limit of {_MAX_QUESTIONS:,} questions",
    )


def _largest(value: object) -> float:
    """Returns an option's number, or the largest of its list. Anything else counts as 0."""
    items = value if isinstance(value, tuple) else (value,)
    return max((item for item in items if isinstance(item, int | float)), default=0)


@dataclass(frozen=True)
class JobBounds:
    """When a worker ends a job."""

    timeout: float = 900.0  # seconds without progress
    memory: int | None = None  # bytes of the process that runs it; by default, what the worker can spare
