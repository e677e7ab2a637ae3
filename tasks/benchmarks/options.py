"""The options that several built-in benchmarks have in common."""

from typing import Annotated, TypeAlias

from pydantic import Field

from memhorizon.core.benchmark import Benchmark, Thresholds

AtLeastOne: TypeAlias = Annotated[float, Field(ge=1)]
Distractors: TypeAlias = Annotated[int, Field(ge=0, le=4)]

DEFAULT_DISTANCES = (1.0, 2.0, 4.0, 8.0)  # for generated chat histories


def twin_pairs(samples: int) -> int:
    """Returns the number of facts behind `samples`. Each is asked in two twins."""
    return (samples + 1) // 2


class HorizonBenchmark(Benchmark):
    """A benchmark whose `threshold` option, and `tolerance` if it has one, say where horizons are drawn."""

    threshold: float
    tolerance: float = Thresholds.perplexity_ratio

    def thresholds(self) -> Thresholds:
        return Thresholds(self.threshold, self.tolerance)
