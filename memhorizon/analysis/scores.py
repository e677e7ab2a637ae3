"""Samples to scores: a row for each system, condition, metric and distance."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from memhorizon.analysis.intervals import Estimate, clustered_mean, difference, exponential, proportion
from memhorizon.analysis.standing import ENTRY, MATCH
from memhorizon.core.job import PERPLEXITY_REFERENCE

CURVE = [*ENTRY, "track", "condition", "metric"]
POSITIONS = ("start", "middle", "end")  # conditions that are one point each, not a curve
_POINT = [*ENTRY, "track", "condition", "distance", "distance_tokens"]
_SCHEMA: dict[str, Any] = dict.fromkeys(CURVE, pl.String) | {
    "distance": pl.Float64,
    "distance_tokens": pl.Int64,
    "n": pl.Int64,
    "value": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "unsupported": pl.Int64,
    "chance": pl.Float64,
    "reference": pl.String,
}
SAMPLE_COLUMNS = [
    *_POINT,
    "kind",
    "sample_id",
    "cluster",
    "twin",
    "abstain",
    "chance",
    "correct",
    "loss",
    "tokens",
]

Row = dict[str, Any]


def scores(samples: pl.DataFrame) -> pl.DataFrame:
    """`n` counts what was scored and `unsupported` what was out of reach. With n = 0 the value is null."""
    is_text = pl.col("tokens").is_not_null()
    rows = [*_accuracies(samples.filter(~is_text)), *_perplexities(samples.filter(is_text))]
    return pl.DataFrame(rows, schema=_SCHEMA)


def _accuracies(answers: pl.DataFrame) -> Iterator[Row]:
    kinds = answers.filter(pl.col("kind").is_not_null()).with_columns(condition="kind")
    answers = pl.concat([answers, kinds])
    twins = (
        answers.filter(pl.col("twin").is_not_null())
        .group_by(*_POINT, "cluster", maintain_order=True)
        .agg(
            correct=pl.when(pl.col("correct").count() == 2).then(pl.col("correct").all()),
            chance=pl.col("chance").product(),
        )
    )
    yield from _shares("accuracy", answers)
    yield from _shares("twin_accuracy", twins)
    yield from _shares("abstention_accuracy", answers.filter("abstain"))


def _shares(metric: str, answers: pl.DataFrame) -> Iterator[Row]:
    correct = pl.col("correct")
    points = (
        answers.group_by(*_POINT, "cluster", maintain_order=True)
        .agg(
            pl.col("chance").mean(),
            hits=correct.sum(),
            size=correct.count(),
            unsupported=correct.null_count(),
        )
        .group_by(_POINT, maintain_order=True)
        .agg(
            pl.col("hits", "size").filter(pl.col("size") > 0),
            pl.col("unsupported").sum(),
            pl.col("chance").mean(),
        )
    )
    for point in points.iter_rows(named=True):
        estimate = proportion(point["hits"], point["size"]) if point["size"] else Estimate(None)
        yield point | {"metric": metric, "n": sum(point["size"])} | estimate._asdict()


def _perplexities(blocks: pl.DataFrame) -> Iterator[Row]:
    same_text = [*MATCH, "sample_id"]
    reference = blocks.filter(system=PERPLEXITY_REFERENCE).select(*same_text, reference_loss="loss")
    loss, tokens = pl.col("loss"), pl.col("tokens")
    points = (
        blocks.join(reference, on=same_text, how="left", maintain_order="left")
        .group_by(_POINT, maintain_order=True)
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
                | estimate._asdict()
            )
            ratios += [row] if mean and metric == "perplexity_ratio" else []
            yield row
    if ratios:
        yield max(ratios, key=lambda row: row["value"]) | {"metric": "worst_perplexity_ratio"}
