"""What a candidate takes, whether that is within the user's limits, and which candidate is the cheapest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from memhorizon.analysis.views.pareto import COST_AXES
from memhorizon.backends.tracking.pick import Usage

# A later cost decides only between candidates that are about equal in the earlier ones.
_ORDER = (
    "cost_per_1000",
    "endpoint_tokens",
    "memory_model_tokens",
    "embedded_tokens",
    "bytes",
    "note_tokens",
)
_ABOUT_EQUAL = 1.05


@dataclass(frozen=True)
class Goal:
    """What the user asks of the pick, beyond the budget."""

    margin: float
    cost_per_1000: float | None = None
    latency_ms: float | None = None
    files: tuple[str, ...] = ()  # the benchmarks that ask a file's questions, for which the choice is to hold

    def breach(self, usage: Usage) -> str | None:
        if self.cost_per_1000 is not None and (cost := usage.cost_per_1000 or 0) > self.cost_per_1000:
            return f"1,000 questions cost {cost:.4g}, and the limit is {self.cost_per_1000:g}"
        if self.latency_ms is not None and usage.latency_ms is None:
            return "its latency could not be measured"
        if self.latency_ms is not None and (latency := usage.latency_ms or 0) > self.latency_ms:
            return f"an answer takes {latency:,.0f} ms, and the limit is {self.latency_ms:g}"
        return None


def usage_of(costs: pl.DataFrame) -> Usage:
    """Adds up one system's rows of the `costs` view, one for each benchmark."""
    questions, stream = pl.col("questions"), pl.col("stream_tokens")

    def per_question(total: pl.Expr) -> pl.Expr:
        return pl.when(total.count() > 0).then(total.sum() / questions.sum())

    reading = pl.col("mean_read_model_tokens").fill_null(0) * questions
    row = costs.filter(questions > 0).select(
        cost_per_1000=1000 * per_question(pl.col("cost")),
        endpoint_tokens=per_question(COST_AXES["endpoint_tokens"] * questions),
        memory_model_tokens=per_question(pl.col("write_tokens") * stream + reading),
        embedded_tokens=per_question(pl.col("embedded_tokens") * stream),
        note_tokens=per_question(pl.col("read_tokens") * questions),
        bytes=pl.sum_horizontal("device_bytes", "external_bytes").max(),
        latency_ms=pl.col("query_latency_ms").max(),
    )
    return Usage(**row.row(0, named=True))


def cheapest(names: Sequence[str], usages: Mapping[str, Usage]) -> str:
    for cost in _ORDER:
        amounts = {name: getattr(usages[name], cost) or 0 for name in names}
        names = [name for name in names if amounts[name] <= _ABOUT_EQUAL * min(amounts.values())]
    return names[0]
