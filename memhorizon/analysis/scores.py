"""Samples to scores: a row for each system, condition, metric and distance."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from memhorizon.analysis.intervals import Estimate, clustered_mean, difference, exponential
from memhorizon.analysis.shares import POINT, Row, shares
from memhorizon.analysis.standing import ENTRY, MATCH
from memhorizon.core.job import PERPLEXITY_REFERENCE

CURVE = [*ENTRY, "track", "condition", "metric"]
POSITIONS = ("start", "middle", "end")  # conditions that are one point each, not a curve
_SCHEMA: dict[str, Any] = dict.fromkeys(CURVE, pl.String) | {
    "distance": pl.Float64,
    "distance_tokens": pl.Int64,
    "n": pl.Int64,
    "value": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "unsupported": pl.Int64,
    "excluded": pl.Int64,
    "exclusions": pl.String,
    "chance": pl.Float64,
    "always_abstain": pl.Float64,
    "scorer": pl.String,
    "reference": pl.String,
}
SAMPLE_COLUMNS = [
    *POINT,
    "kind",
    "sample_id",
    "cluster",
    "twin",
    "abstain",
    "chance",
    "correct",
    "status",
    "scorer",
    "pooled",
    "loss",
    "tokens",
]


def scores(samples: pl.DataFrame, metrics: pl.DataFrame) -> pl.DataFrame:
    """`n` counts what was scored and `excluded` what was left out. With n = 0 the value is null."""
    is_text = pl.col("tokens").is_not_null()
    rows = [*shares(samples.filter(~is_text), metrics), *_perplexities(samples.filter(is_text))]
    return pl.DataFrame(rows, schema=_SCHEMA)


def _perplexities(blocks: pl.DataFrame) -> Iterator[Row]:
    same_text = [*MATCH, "sample_id"]
    reference = blocks.filter(system=PERPLEXITY_REFERENCE).select(*same_text, reference_loss="loss")
    loss, tokens = pl.col("loss"), pl.col("tokens")
    points = (
        blocks.join(reference, on=same_text, how="left", maintain_order="left")
        .group_by(POINT, maintain_order=True)
        .agg(
            "tokens",
            total=loss * tokens,
            excess=(loss - pl.col("reference_loss")) * tokens,
            unsupported=tokens.filter(loss.is_null()).sum(),
        )
    )
    for _, curve in points.group_by(*ENTRY, "track", "condition", maintain_order=True):
        yield from _perplexity_curve(curve.sort("distance").to_dicts())


def _perplexity_curve(points: list[Row]) -> Iterator[Row]:
    first = None if points[0]["unsupported"] else clustered_mean(points[0]["total"], points[0]["tokens"])
    ratios: list[Row] = []
    for point in points:
        # A bucket that was only partly reached would pass for the whole, so it has no value.
        own = None if point["unsupported"] else clustered_mean(point["total"], point["tokens"])
        excess = None if None in point["excess"] else clustered_mean(point["excess"], point["tokens"])
        drift = difference(own, first) if own and first else None
        if drift and point is points[0]:
            drift = drift._replace(variance=0.0)
        for metric, mean, against in (
            ("perplexity", own, None),
            ("perplexity_ratio", excess, PERPLEXITY_REFERENCE),
            ("first_window_ratio", drift, "first window"),
        ):
            estimate = exponential(mean) if mean else Estimate(None)
            row = (
                point
                | {"metric": metric, "n": sum(point["tokens"]) if mean else 0, "reference": against}
                | {"excluded": point["unsupported"]}
                | estimate._asdict()
            )
            ratios += [row] if mean and metric == "perplexity_ratio" else []
            yield row
    if ratios:
        yield max(ratios, key=lambda row: row["value"]) | {"metric": "worst_perplexity_ratio"}
