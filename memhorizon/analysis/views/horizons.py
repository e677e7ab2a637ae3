"""The views `horizons`, `capacities`, and `horizon_steps`, which gives the same horizons at any threshold.

A horizon is the farthest grid point up to which every point of a curve passes the threshold, or 0 if the
first one fails. `low` and `high` are the horizons of the two edges of the curve's 95% band. `high` is null
where the optimistic edge never fails, since the grid then gives no upper bound.

`horizon_steps` has a row for each step of a curve's horizon as the threshold tightens, with the curve's key
columns, `status`, `horizon`, `horizon_tokens`, `low` and `high`. Its `threshold` is the strictest at which
the row holds, and is infinite on the last step. A curve whose horizon is `missing` has no steps.
"""

import math

import polars as pl

from memhorizon.analysis.views.accuracy import is_headline
from memhorizon.analysis.views.ranking import DONE
from memhorizon.analysis.views.scores import CURVE, RATIO
from memhorizon.core.conditions import LOAD_PATTERN, POSITIONS
from memhorizon.core.run.job import ACCURACY_REFERENCE

_METRIC, _THRESHOLD = pl.col("metric"), pl.col("threshold")
HEADLINE_METRIC = pl.col("track").replace_strict(
    {"stability": RATIO, "access": "twin_accuracy"}, default="accuracy"
)
_SIGN = pl.when(_METRIC == RATIO).then(-1.0).otherwise(1.0)  # makes higher better for every metric
_LOAD = pl.when(pl.col("track") == "access").then(pl.col("condition").str.extract(LOAD_PATTERN))
_STEP = ["threshold", "horizon", "low", "high", "status", "horizon_tokens"]


def horizons(scores: pl.DataFrame, jobs: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the views `horizons` and `horizon_steps`."""
    points = _curve_points(scores.filter(_LOAD.is_null()), jobs)
    # An unfinished job without any score still gets a row, whose status is `missing`.
    unscored = (
        jobs.filter(~DONE, ~pl.col("condition").is_in(["position", "load"]))
        .join(points, on=["entry", "track", "condition"], how="anti", maintain_order="left")
        .with_columns(metric=HEADLINE_METRIC)
    )
    threshold = pl.when(_METRIC == RATIO).then("ratio_threshold").otherwise("accuracy_threshold")
    curves = pl.concat(
        [
            points.select(*CURVE, "ceiling", chance=pl.col("chance").max().over(CURVE), threshold=threshold),
            unscored.select(*CURVE, threshold=threshold),
        ],
        how="diagonal",
    ).unique(CURVE, keep="first", maintain_order=True)

    # Without its whole ceiling, a horizon cannot be told from one that is not measurable.
    points = points.join(jobs.filter(~DONE, system=ACCURACY_REFERENCE), on=["match", "track"], how="anti")
    points = _running_minima(points)
    rows = (
        curves.join(_horizons_at(points, curves), on=[*CURVE, "threshold"], how="left", maintain_order="left")
        .join(jobs.select("entry", "match").unique("entry"), on="entry", maintain_order="left")
        .with_columns(
            pl.col("status").fill_null("missing"),
            headline=is_headline("match", "track") & _METRIC.eq(HEADLINE_METRIC),
        )
    )
    return rows.select(*CURVE, *_STEP, "n", "ceiling", "chance", "headline"), _steps(points)


def capacities(scores: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """Returns the view `capacities`: a horizon along the number of competing facts, at one distance."""
    loads = scores.filter(_LOAD.is_not_null(), metric="twin_accuracy")
    curves = loads.with_columns(distance=_LOAD.cast(pl.Float64), condition=pl.lit("loads"))
    own = jobs.filter(condition="load").with_columns(condition=pl.lit("loads"))
    rows = horizons(curves, own)[0].rename({"horizon": "capacity"})
    counts = pl.col("capacity", "low", "high").cast(pl.Int64)
    return rows.select("entry", "track", "threshold", counts, "status", "n", "ceiling")


def _curve_points(scores: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """Returns the points of the curves that have horizons, with their thresholds and the oracle's ceiling."""
    entries = jobs.select("entry", "match", "system", "accuracy_threshold", "ratio_threshold").unique("entry")
    points = scores.filter(
        _METRIC.is_in([RATIO, "accuracy", "twin_accuracy"]),
        pl.col("distance").is_not_null(),
        ~pl.col("condition").is_in(POSITIONS),
    ).join(entries, on="entry", maintain_order="left")
    task, n = ["match", "track", "condition", "metric"], pl.col("n")
    # Rounded, so that a ceiling which equals the threshold is not pushed under it by the sum.
    ceiling = ((pl.col("value") * n).sum() / n.sum()).round(12)
    ceilings = points.filter(n > 0, system=ACCURACY_REFERENCE).group_by(task).agg(ceiling=ceiling)
    return points.join(ceilings, on=task, how="left", maintain_order="left")


def _running_minima(points: pl.DataFrame) -> pl.DataFrame:
    """Ends each curve at its first gap, and adds the worst signed score and band edges up to each point."""
    low, high = pl.col("low").fill_null(-math.inf), pl.col("high").fill_null(math.inf)
    levels = {
        "estimate": _SIGN * pl.col("value"),
        "pessimistic": pl.when(_METRIC == RATIO).then(-high).otherwise(low),
        "optimistic": pl.when(_METRIC == RATIO).then(-low).otherwise(high),
    }
    return (
        points.sort("distance")
        .filter(pl.col("value").is_null().cum_sum().over(CURVE) == 0)
        .with_columns(**levels)
        .with_columns(pl.col(list(levels)).fill_nan(-math.inf).cum_min().over(CURVE))
        .select(*CURVE, "distance", "distance_tokens", "n", "ceiling", *levels)
    )


def _horizons_at(points: pl.DataFrame, thresholds: pl.DataFrame) -> pl.DataFrame:
    """Returns each curve's horizon at each of its rows in `thresholds`."""

    def reach(level: str, column: str = "distance") -> pl.Expr:
        return pl.when(level).then(column).otherwise(0).max()

    return (
        points.join(thresholds.select(*CURVE, "threshold"), on=CURVE)
        .with_columns(pl.col("estimate", "pessimistic", "optimistic") >= _SIGN * _THRESHOLD)
        .group_by(*CURVE, "threshold")
        .agg(
            pl.col("n").min(),
            measurable=(pl.col("ceiling") >= _THRESHOLD).all(),
            status=pl.when(pl.col("estimate").all()).then(pl.lit("at_least")).otherwise(pl.lit("measured")),
            horizon=reach("estimate"),
            horizon_tokens=reach("estimate", "distance_tokens"),
            low=reach("pessimistic"),
            high=pl.when(~pl.col("optimistic").all()).then(reach("optimistic")),
        )
        .with_columns(
            pl.when("measurable").then(pl.col("horizon", "horizon_tokens", "low", "high")),
            status=pl.when("measurable").then("status").otherwise(pl.lit("not_measurable")),
        )
    )


def _steps(points: pl.DataFrame) -> pl.DataFrame:
    """Returns the horizons at every threshold past which one can change, loosest first."""
    levels = points.select(*CURVE, "estimate", "pessimistic", "optimistic", "ceiling", last=math.inf)
    thresholds = levels.unpivot(index=CURVE, value_name="level").filter(pl.col("level") > -math.inf)
    steps = _horizons_at(points, thresholds.select(*CURVE, threshold=_SIGN * pl.col("level")).unique())
    return steps.sort(*CURVE, _SIGN * _THRESHOLD).select(*CURVE, *_STEP)
