"""The `pairs` view: every two systems of a run, on the samples of the main conditions that both scored."""

import numpy as np
import polars as pl

from memhorizon.analysis.statistics import paired, serial
from memhorizon.analysis.statistics.intervals import Sums, as_columns, wilson_interval
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT
from memhorizon.analysis.views.accuracy import IS_MAIN
from memhorizon.analysis.views.ranking import MATCH, SCOPE
from memhorizon.analysis.views.scores import IS_TEXT

_PAIR = ["entry", "rival", "track", "text"]
_MIRROR = {"entry": "rival", "own": "other", "wins": "losses"}
_MIRROR |= {second: first for first, second in _MIRROR.items()}
_GAIN = pl.col("own") - pl.col("other")
# Each cluster's gain and size in the stream's order, and whether the clusters are whole streams.
_SERIES = {"gains": _GAIN, "sizes": pl.col("n"), "streams": pl.col("blocks").max() > 1}
_EXCLUDES_ZERO = ((pl.col("low") > 0) | (pl.col("high") < 0)).fill_null(False)


def pairs(samples: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    """Returns each pair in both orders: at each distance, and with a null distance over them all."""
    by_distance = _clusters(samples)
    pooled = by_distance.drop("distance").group_by(*_PAIR, "cluster", maintain_order=True).sum()
    clusters = pl.concat([pooled, by_distance.drop_nulls("distance")], how="diagonal")
    rows = (
        _both_ways(clusters)
        .group_by(*_PAIR, "distance", maintain_order=True)
        .agg(
            pl.col("own", "other", "wins", "losses").sum(),
            *Sums.over(_GAIN, pl.col("n")),
            *Sums.over(pl.col("losses"), pl.col("other"), "harm_"),
            **_SERIES,
        )
    )
    tests = _both_ways(_tests(pooled, entries)).with_columns(distance=pl.lit(None, pl.Float64))
    estimates = [_accuracy_gaps(rows.filter(~pl.col("text"))), _perplexity_gaps(rows.filter("text"))]
    rows = pl.concat(estimates, how="diagonal")
    small = (_GAIN / pl.col("size")).abs() < MIN_EFFECT - 1e-12
    verdict = (
        pl.when(pl.col("significant").is_null())
        .then(None)
        .when(~(pl.col("significant") & _EXCLUDES_ZERO))
        .then(pl.when(small).then(pl.lit("same")).otherwise(pl.lit("unconfirmed")))
        .when(small)
        .then(pl.lit("slight"))
        .when((pl.col("difference") > 0) != pl.col("text"))
        .then(pl.lit("better"))
        .otherwise(pl.lit("worse"))
    )
    return (
        rows.join(tests, on=[*_PAIR, "distance"], how="left", nulls_equal=True)
        .join(entries.select(rival="entry", name="system"), on="rival")
        .sort("entry", "rival", "track", "distance")
        .select(
            "entry",
            pl.col("name").alias("other"),
            *("track", "metric", "distance", pl.col("size").cast(pl.Int64).alias("n")),
            pl.col("clusters").cast(pl.Int64),
            *("value", "other_value", "difference", "low", "high", "p", verdict.alias("verdict")),
            *(pl.col("wins", "losses").cast(pl.Int64), "harm", "harm_low", "harm_high", "harm_n"),
        )
    )


def _clusters(samples: pl.DataFrame) -> pl.DataFrame:
    """Returns the sums for each pair, cluster and distance. A block of text is weighted by its tokens."""
    scored = samples.filter(IS_MAIN).select(
        *("match", "entry", "track", "sample_id", "cluster", "distance"),
        text=IS_TEXT,
        value=pl.coalesce("loss", pl.col("correct").cast(pl.Float64)),
        n=pl.col("tokens").fill_null(1),
        scorer=pl.col("scorer").hash(),
    )
    scored, same = scored.drop_nulls("value"), ["match", "track", "sample_id", "scorer"]
    value, theirs, weight = pl.col("value"), pl.col("theirs"), pl.col("n")
    lead = pl.when("text").then(theirs - value).otherwise(value - theirs)
    rivals = scored.lazy().select(*same, rival="entry", theirs="value")
    return (
        scored.lazy()
        .join(rivals, on=same, maintain_order="left_right")
        .filter(pl.col("entry") < pl.col("rival"))
        .with_columns(own=value * weight, other=theirs * weight, wins=lead > 0, losses=lead < 0)
        .group_by(*_PAIR, "cluster", "distance", maintain_order=True)
        .agg(pl.col("own", "other", "n", "wins", "losses").sum(), blocks=pl.len())
        .collect(engine="in-memory")
    )


def _both_ways(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([rows, rows.rename(_MIRROR, strict=False).select(rows.columns)])


def _accuracy_gaps(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        *as_columns(paired.share_interval(Sums.read(rows)), ("difference", "low", "high")),
        *as_columns(wilson_interval(Sums.read(rows, "harm_")), ("harm", "harm_low", "harm_high")),
        harm_n=pl.col("other").cast(pl.Int64),
        metric=pl.lit("accuracy"),
        value=pl.col("own") / pl.col("size"),
        other_value=pl.col("other") / pl.col("size"),
    )


def _perplexity_gaps(rows: pl.DataFrame) -> pl.DataFrame:
    """Gives a difference in loss as the relative change in perplexity."""
    edges = np.reshape([(mean.value, *mean.interval()) for mean in _mean_gaps(rows)], (-1, 3)).T
    relative = np.where(np.isfinite(edges), np.expm1(np.minimum(edges, 700)), np.nan)
    return rows.with_columns(
        *as_columns(list(relative), ("difference", "low", "high")),
        metric=pl.lit("perplexity"),
        value=(pl.col("own") / pl.col("size")).clip(None, 700).exp(),
        other_value=(pl.col("other") / pl.col("size")).clip(None, 700).exp(),
    )


def _mean_gaps(rows: pl.DataFrame) -> list[serial.Mean]:
    series = rows.select(list(_SERIES)).iter_rows()
    return [serial.Mean.of(gains, sizes, independent=streams) for gains, sizes, streams in series]


def _tests(clusters: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    """Returns each pair's p-value, and whether it is significant after Holm's correction.

    A verdict looks at one variant of every track, so the tracks' first variants form a family, and so on.
    """
    family = [*SCOPE, "variant_number"]
    tests = (
        clusters.group_by(_PAIR, maintain_order=True)
        .agg(**_SERIES)
        .join(entries.select("entry", *MATCH, "ranked"), on="entry")
        .join(entries.select(rival="entry", rival_ranked="ranked"), on="rival")
        .with_columns(first=pl.col("entry").min().over(*MATCH, "track"))
        .with_columns(variant_number=pl.col("first").rank("dense").over(*SCOPE, "benchmark", "track"))
    )
    answers, texts = tests.filter(~pl.col("text")), tests.filter("text")
    p_values = [paired.sign_flip(gains) for gains in answers["gains"].to_list()]
    p_values += [mean.test() for mean in _mean_gaps(texts)]
    tests = pl.concat([answers, texts]).hstack(
        pl.DataFrame(p_values, {"p": pl.Float64, "min_p": pl.Float64}, orient="row")
    )
    counted = pl.col("ranked") & pl.col("rival_ranked")
    families = tests.group_by(family).agg(pl.col("p", "min_p").filter(counted))
    levels = [paired.holm_level(*tests) for tests in families.select("p", "min_p").iter_rows()]
    by_family = families.select(*family, level=pl.Series(levels, dtype=pl.Float64))
    return tests.join(by_family, on=family).select(*_PAIR, "p", significant=pl.col("p") <= pl.col("level"))
