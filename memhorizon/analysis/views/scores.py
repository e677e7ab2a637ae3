"""The views `scores` and `totals`. `scores` has a row for each system, condition, metric and distance."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from memhorizon.analysis.statistics.serial import Mean, largest_interval
from memhorizon.analysis.views.accuracy import ALL_DISTANCES, POINT, rates, total_accuracy
from memhorizon.analysis.views.ranking import Row
from memhorizon.core.run.job import PERPLEXITY_REFERENCE

CURVE = ["entry", "track", "condition", "metric"]
RATIO = "perplexity_ratio"
_FRESH = "its own fresh start"
IS_TEXT = pl.col("tokens").is_not_null()
_SCHEMA: dict[str, Any] = {
    "entry": pl.Int64,
    **dict.fromkeys(("track", "condition", "metric"), pl.String),
    "distance": pl.Float64,
    **dict.fromkeys(("distance_tokens", "n"), pl.Int64),
    **dict.fromkeys(("value", "low", "high"), pl.Float64),
    **dict.fromkeys(("unsupported", "excluded"), pl.Int64),
    "exclusions": pl.String,
    **dict.fromkeys(("chance", "always_abstain"), pl.Float64),
    **dict.fromkeys(("scorer", "reference"), pl.String),
}


def scores(samples: pl.DataFrame, metrics: pl.DataFrame) -> pl.DataFrame:
    """Returns the view. `n` counts what was scored and `excluded` the rest. With n = 0, `value` is null."""
    return _concat(rates(samples.filter(~IS_TEXT), metrics), _perplexities(samples.filter(IS_TEXT)))


def totals(samples: pl.DataFrame) -> pl.DataFrame:
    """Returns one score a track: the main conditions' accuracy or perplexity ratio, over all distances.

    A network from scratch is its own reference, so its ratio ranks nothing and its perplexity is used.
    """
    blocks = samples.filter(IS_TEXT, condition="plain").with_columns(**ALL_DISTANCES)
    restarted = (pl.col("reference") == _FRESH).any().over("entry", "track")
    wanted = pl.when(restarted).then(pl.lit("perplexity")).otherwise(pl.lit(RATIO))
    rows = _concat(total_accuracy(samples.filter(~IS_TEXT)), _perplexities(blocks).filter(metric=wanted))
    return rows.drop("condition", "distance", "distance_tokens")


def _concat(*frames: pl.DataFrame) -> pl.DataFrame:
    rows = pl.concat([pl.DataFrame(schema=_SCHEMA), *frames], how="diagonal_relaxed")
    return rows.select(list(_SCHEMA))


def _perplexities(blocks: pl.DataFrame) -> pl.DataFrame:
    same_text = ["match", "sample_id"]
    reference = blocks.filter(system=PERPLEXITY_REFERENCE).select(*same_text, recomputed="loss")
    loss, tokens = pl.col("loss"), pl.col("tokens")
    curve = ["entry", "track", "condition"]
    points = (
        blocks.join(reference, on=same_text, how="left", maintain_order="left")
        .group_by(POINT, maintain_order=True)
        .agg(
            "tokens",
            "cluster",
            total=loss * tokens,
            excess=(loss - pl.coalesce("reference_loss", "recomputed")) * tokens,
            restarted=pl.col("reference_loss").count() > 0,
            unsupported=tokens.filter(loss.is_null()).sum(),
        )
        .sort(*curve, pl.col("distance").cast(pl.Float64))
    )
    curves = groupby(points.to_dicts(), itemgetter(*curve))
    return pl.DataFrame([row for _, group in curves for row in _perplexity_curve([*group])], schema=_SCHEMA)


def _mean(point: Row, name: str) -> Mean:
    """Returns the mean of a column over the point's clusters, which arrive in the stream's order."""
    totals, sizes = Counter[int](), Counter[int]()
    for cluster, total, size in zip(point["cluster"], point[name], point["tokens"], strict=True):
        totals[cluster] += total
        sizes[cluster] += size
    streams = len(sizes) < len(point["cluster"])  # a cluster of several blocks is a stream of its own
    return Mean.of(list(totals.values()), list(sizes.values()), independent=streams)


def _perplexity_curve(points: list[Row]) -> Iterator[Row]:
    first = None if points[0]["unsupported"] else _mean(points[0], "total")
    ratios: list[tuple[Mean, Row]] = []
    for point in points:
        # A bucket that was only partly reached would be taken for a full one, so it has no value.
        loss = None if point["unsupported"] else _mean(point, "total")
        excess = None if None in point["excess"] else _mean(point, "excess")
        drift = loss.minus(first) if loss and first else None
        if drift and point is points[0] and math.isfinite(drift.error):
            drift = drift._replace(error=0.0)  # the first window against itself
        for metric, mean, reference in (
            ("perplexity", loss, None),
            (RATIO, excess, _FRESH if point["restarted"] else PERPLEXITY_REFERENCE),
            ("first_window_ratio", drift, "first window"),
        ):
            estimate = _exponentials(mean.value, *mean.interval()) if mean else {}
            counts = {"n": sum(point["tokens"]) if mean else 0, "excluded": point["unsupported"]}
            row = point | counts | estimate | {"metric": metric, "reference": reference}
            if mean and metric == RATIO:
                ratios.append((mean, row))
            yield row
    if ratios:
        worst, row = max(ratios, key=lambda ratio: ratio[0].value)
        estimate = _exponentials(worst.value, *largest_interval([mean for mean, _ in ratios]))
        yield row | estimate | {"metric": "worst_perplexity_ratio"}


def _exponentials(value: float, low: float, high: float) -> Row:
    """Turns losses into perplexities, or differences into ratios. An unbounded edge is null."""
    edges = {name: loss for name, loss in (("low", low), ("high", high)) if math.isfinite(loss)}
    return {name: math.exp(min(loss, 700)) for name, loss in {"value": value, **edges}.items()}
