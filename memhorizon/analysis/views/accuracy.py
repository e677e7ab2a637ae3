"""Computes the scores between 0 and 1: accuracies, and the further metrics that samples carry."""

import polars as pl

from memhorizon.analysis.statistics.intervals import Sums, as_columns, wilson_interval
from memhorizon.core.conditions import HEADLINE, MAIN, POOLED, kind_name
from memhorizon.core.sample import RETRIEVAL_SCORER

POINT = ["entry", "track", "condition", "distance", "distance_tokens"]
ALL_DISTANCES = {"distance": None, "distance_tokens": None}

IS_MAIN = pl.col("condition").is_in(MAIN)
_VALUE = [*POINT, "pooled", "kind", "cluster", "metric", "value", "chance", "status", "abstain", "scorer"]
_ONE = pl.lit(1, pl.Int64)


def rates(answers: pl.DataFrame, metrics: pl.DataFrame) -> pl.DataFrame:
    """Returns the scores at each point. `metrics` has a row for each of a sample's further metrics."""
    answers, value = _graded(answers), pl.col("value")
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
    frames = [frame.with_columns(metric=pl.lit(name), weight=_ONE) for name, frame in named.items()]
    status = pl.col("status").replace("unscored", "scored")  # a metric counts even if no judge ruled
    frames.append(metrics.with_columns(status, abstain=pl.lit(None, pl.Boolean)))
    values = pl.concat([frame.select(*_VALUE, "weight") for frame in frames])

    pooled = values.filter("pooled", pl.col("distance").is_not_null()).with_columns(**ALL_DISTANCES)
    values = pl.concat([values, pooled], how="vertical_relaxed")
    kind = pl.col("kind").replace({name: kind_name(name) for name in HEADLINE})
    has_both = pl.col("condition").filter(IS_MAIN).n_unique().over("entry", "track") > 1
    whole = pl.when(has_both).then(pl.lit(POOLED)).otherwise("condition")  # that the kinds add up to
    typed = values.with_columns(whole=whole).filter(kind.is_not_null()).with_columns(condition=kind)
    # A point that only one of the two has, as after a failed job, must not pass for both.
    main = values.filter(IS_MAIN).filter(
        pl.col("condition").n_unique().over("entry", "track", "distance") > 1
    )
    parts = _points(values), _points(main.with_columns(condition=pl.lit(POOLED))), _points(typed)
    return pl.concat([*parts, _type_means(typed)], how="diagonal_relaxed")


def is_headline(*over: str) -> pl.Expr:
    """Marks the rows of the headline condition, within each group of rows that share these columns."""
    rank = pl.col("condition").replace_strict(HEADLINE, range(len(HEADLINE)), default=None)
    return (rank == rank.min().over(over)).fill_null(False)


def total_accuracy(answers: pl.DataFrame) -> pl.DataFrame:
    """Returns the main conditions' accuracy over all distances."""
    main = _graded(answers).filter(IS_MAIN).with_columns(condition=pl.lit(POOLED))
    return _points(main.with_columns(metric=pl.lit("accuracy"), weight=_ONE, **ALL_DISTANCES))


def _graded(answers: pl.DataFrame) -> pl.DataFrame:
    """Drops the rankings, which are neither right nor wrong, and gives the rest a `value` of 0 or 1."""
    graded = answers.filter(pl.col("scorer").ne_missing(RETRIEVAL_SCORER))
    return graded.with_columns(value=pl.col("correct").cast(pl.Float64))


def _points(values: pl.DataFrame) -> pl.DataFrame:
    """Averages the values by point and metric. A null value is a sample that was left out."""
    value, scored = pl.col("value"), pl.col("value").is_not_null()
    keys, size = [*POINT, "metric"], (pl.col("weight") * scored).sum()
    values = values.with_row_index("point").with_columns(pl.col("point").min().over(keys))
    sums = (
        values.group_by("point", "cluster", maintain_order=True)
        .agg(hits=(value * pl.col("weight")).sum(), size=size)
        .group_by("point", maintain_order=True)
        .agg(Sums.over(pl.col("hits"), pl.col("size")))
    )
    scorers = values.select("point", "scorer").drop_nulls().unique().sort("scorer")
    points = values.group_by("point", maintain_order=True).agg(
        pl.col(keys).first(),
        n=size,
        # These baselines are averaged over the same rows as the score.
        chance=pl.when(scored).then("chance").mean().fill_null(pl.col("chance").mean()),
        always_abstain=pl.when(scored).then("abstain").mean(),
    )
    for more in (scorers.group_by("point").agg(pl.col("scorer").str.join(", ")), _exclusions(values)):
        points = points.join(more, on="point", how="left", maintain_order="left")
    counts = pl.col("unsupported", "excluded").fill_null(0)
    return points.with_columns(counts, *as_columns(wilson_interval(Sums.read(sums)))).drop("point")


def _exclusions(values: pl.DataFrame) -> pl.DataFrame:
    reason, count = pl.col("status").fill_null("unsupported").replace("scored", "untraced"), pl.col("len")
    reasons = values.filter(pl.col("value").is_null()).group_by("point", reason).len().sort("status")
    texts = pl.Series([f"{n:,} {name}" for _, name, n in reasons.iter_rows()], dtype=pl.String)
    return (
        reasons.with_columns(exclusions=texts)
        .group_by("point")
        .agg(
            pl.col("exclusions").str.join(", "),
            unsupported=count.filter(pl.col("status") == "unsupported").sum(),
            excluded=count.sum(),
        )
    )


def _type_means(typed: pl.DataFrame) -> pl.DataFrame:
    """Returns the macro average over question types, as a weighted mean, since types share histories."""
    track, kind, scored = ["entry", "track"], pl.col("condition"), pl.col("value").is_not_null()
    weight = pl.col("weight")
    values = (
        typed.filter(pl.col("distance").is_null(), metric="accuracy")
        .filter(kind.n_unique().over(track) > 1)
        .with_columns(weight=pl.when(scored).then(1 / scored.sum().over(*track, kind)).otherwise(0))
        # The weights are scaled to add up to the number of equally weighted samples that they are worth.
        .with_columns(weight * (weight.sum() / (weight**2).sum()).over(track).fill_nan(0))
    )
    types = pl.format("{} of {} types", kind.filter(scored).n_unique(), kind.n_unique())
    counts = values.group_by(track).agg(n=scored.sum().cast(pl.Int64), reference=types)
    return (
        _points(
            values.with_columns(
                condition=pl.col("whole").min().over(track), metric=pl.lit("type_mean_accuracy")
            )
        )
        .drop("n", "chance", "always_abstain")
        .join(counts, on=track, maintain_order="left")
        .drop_nulls("value")
    )
