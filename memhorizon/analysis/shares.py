"""Scores between 0 and 1: accuracies, and the further metrics that samples carry."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import polars as pl

from memhorizon.analysis.intervals import Estimate, proportion
from memhorizon.analysis.standing import ENTRY
from memhorizon.core.sample import RANKED

POINT = [*ENTRY, "track", "condition", "distance", "distance_tokens"]
Row = dict[str, Any]

_VALUE = [*POINT, "pooled", "kind", "cluster", "metric", "value", "chance", "status", "abstain", "scorer"]


def shares(answers: pl.DataFrame, metrics: pl.DataFrame) -> list[Row]:
    """`metrics` has a row for each metric of each sample. A null value is a sample that was left out."""
    answers = answers.filter(pl.col("scorer").ne_missing(RANKED)).with_columns(
        value=pl.col("correct").cast(pl.Float64)
    )
    value = pl.col("value")
    twins = (
        answers.filter(pl.col("twin").is_not_null())
        .group_by(*POINT, "pooled", "kind", "cluster", maintain_order=True)
        .agg(
            value=pl.when(value.count() == 2).then(value.min()),
            chance=pl.when(pl.col("chance").count() > 0).then(pl.col("chance").product()),
            status=pl.col("status").filter(value.is_null()).first(),
            abstain=pl.col("abstain").all(ignore_nulls=False),
            scorer=pl.col("scorer").drop_nulls().first(),
        )
    )
    named = {"accuracy": answers, "twin_accuracy": twins, "abstention_accuracy": answers.filter("abstain")}
    frames = [frame.with_columns(metric=pl.lit(name)) for name, frame in named.items()]
    judged = pl.col("status").replace("unscored", "scored")  # a metric needs no verdict
    frames.append(metrics.with_columns(judged, abstain=pl.lit(None, pl.Boolean)))
    values = pl.concat([frame.select(_VALUE) for frame in frames])

    overall = values.filter("pooled", pl.col("distance").is_not_null())
    values = pl.concat(
        [values, overall.with_columns(distance=None, distance_tokens=None)], how="vertical_relaxed"
    )
    kind = pl.col("kind").replace("plain", "type plain")  # a user's type must not pass for the whole
    by_kind = list(_points(values.filter(kind.is_not_null()).with_columns(condition=kind)))
    return [*_points(values), *by_kind, *_type_means(by_kind)]


def _points(values: pl.DataFrame) -> Iterator[Row]:
    value, scored = pl.col("value"), pl.col("value").is_not_null()
    keys = [*POINT, "metric"]
    clusters = (
        values.group_by(*keys, "cluster", maintain_order=True)
        .agg(hits=value.sum(), size=value.count())
        .filter(pl.col("size") > 0)
        .group_by(keys)
        .agg("hits", "size")
    )
    points = values.group_by(keys, maintain_order=True).agg(
        # Guessing and abstaining are taken over the very rows that the score is.
        chance=pl.col("chance").filter(scored).mean().fill_null(pl.col("chance").mean()),
        always_abstain=pl.col("abstain").filter(scored).mean(),
        scorer=pl.col("scorer").drop_nulls().unique().sort().str.join(", ").replace("", None),
        reasons=pl.col("status").filter(~scored).fill_null("unsupported").replace("scored", "untraced"),
    )
    for point in points.join(
        clusters, on=keys, how="left", nulls_equal=True, maintain_order="left"
    ).iter_rows(named=True):
        reasons = Counter(point["reasons"])
        yield (
            point
            | (proportion(point["hits"], point["size"]) if point["size"] else Estimate(None))._asdict()
            | {
                "n": sum(point["size"] or ()),
                "unsupported": reasons["unsupported"],
                "excluded": reasons.total(),
            }
            | {
                "exclusions": ", ".join(f"{count:,} {name}" for name, count in sorted(reasons.items()))
                or None
            }
        )


def _type_means(by_kind: list[Row]) -> Iterator[Row]:
    """Each type weighs the same. The interval joins the types' own, as for independent estimates."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in by_kind:
        if row["metric"] == "accuracy" and row["distance"] is None:
            groups.setdefault(tuple(row[key] for key in (*ENTRY, "track")), []).append(row)
    for rows in groups.values():
        if len(rows) > 1 and (scored := [row for row in rows if row["n"]]):
            mean = fmean(row["value"] for row in scored)
            below, above = (
                math.hypot(*(r[edge] - r["value"] for r in scored)) / len(scored) for edge in ("low", "high")
            )
            yield {key: scored[0][key] for key in (*POINT, "scorer")} | {
                "condition": "plain",
                "metric": "type_mean_accuracy",
                "value": mean,
                "low": mean - below,
                "high": mean + above,
                "reference": f"{len(scored)} of {len(rows)} types",
                **{count: sum(row[count] for row in rows) for count in ("n", "unsupported", "excluded")},
            }
