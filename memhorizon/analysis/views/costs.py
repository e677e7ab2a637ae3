"""The `costs` view: the meters of a system's jobs, as one row."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.stats import binom

from memhorizon.analysis.views.ranking import MATCH

_TOKEN_TOTALS = [
    f"{model}{kind}_tokens" for model in ("", "memory_") for kind in ("input", "cached_input", "output")
]
_MIN_FOR_P95 = 20  # with fewer timings it would only be the largest


def costs(jobs: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Returns peak sizes, mean tokens and median times. What was never measured is null."""
    measured = (
        jobs.drop_nulls("questions")  # an incomplete job has costs too
        .group_by("entry")
        .agg(
            pl.col("device_bytes", "external_bytes", "peak_memory_bytes").max(),
            pl.col("keys_attended", "fixed_tokens", "parameters", "training_tokens").max(),
            read_tokens=_per("note_tokens", "questions"),
            read_frequency=_per("reads_with_notes", "questions"),
            reads_cut=pl.col("reads_cut").sum(),
            write_tokens=_per("write_model_tokens", "stream_tokens"),
            read_model_tokens=pl.col("read_model_tokens").max(),
            mean_read_model_tokens=pl.when(pl.col("all_read_model_tokens").null_count() == 0).then(
                _per("all_read_model_tokens", "questions")
            ),
            embedded_tokens=_per("embedded_tokens", "stream_tokens"),
            most_read_tokens=pl.col("most_note_tokens").max(),
            most_write_tokens=pl.col("write_rate").max(),
            questions=pl.col("questions").sum(),
            stream_tokens=pl.col("stream_tokens").sum(),
            **{name: _total(pl.col(name)) for name in ("requests", "retries", *_TOKEN_TOTALS)},
            cost=_total_cost(),
            aside_cost=_money("aside_"),
            judge_cost=_total(pl.col("judge_cost")),
            device=pl.col("device").unique().sort().str.join(", "),
        )
    )
    rows = jobs.select("entry").unique(maintain_order=True)
    timed = _on_one_machine(jobs)
    reads = timed.select("entry", seconds="read_seconds").explode("seconds").with_columns(count=1)
    writes = timed.select("entry", seconds="write_times", count="write_counts").explode("seconds", "count")
    latencies = [_model_latency(timed, "token"), _model_latency(timed, "query")]
    latencies += [_latency(reads, "read"), _latency(writes, "write")]
    loads = pl.col("request_loads").explode()
    latencies.append(timed.group_by("entry").agg(pl.col("timed_on").first(), request_load=loads.median()))
    tasks = samples.drop_nulls("steps").group_by("entry")
    steps = tasks.agg(pl.col("steps").mean(), tasks=pl.len().cast(pl.Int64))
    for more in (measured, steps, *latencies, _store_counts(jobs)):
        rows = rows.join(more, on="entry", how="left", maintain_order="left")
    return rows


def _total(amounts: pl.Expr) -> pl.Expr:
    return pl.when(amounts.count() > 0).then(amounts.sum())


def _money(token_prefix: str, price_prefix: str = "") -> pl.Expr:
    prompt, completion = (
        pl.col(f"{token_prefix}{way}_tokens") * pl.col(f"{price_prefix}{way}_price")
        for way in ("input", "output")
    )
    # The prompt's count includes the cached tokens, which cost the full price unless one is given for them.
    discount = pl.col(f"{price_prefix}input_price") - pl.col(f"{price_prefix}cached_input_price")
    saved = (pl.col(f"{token_prefix}cached_input_tokens") * discount).fill_null(0)
    return _total((prompt - saved + completion) / 10**6)


def _total_cost() -> pl.Expr:
    """Adds the reader's and the memory model's cost, or is null if either is an endpoint without prices."""
    parts = {prefix: _money(prefix, prefix) for prefix in ("", "memory_")}
    unpriced = (
        money.is_null() & (pl.col(f"{prefix}input_tokens").count() > 0) for prefix, money in parts.items()
    )
    known = pl.any_horizontal(money.is_not_null() for money in parts.values()) & ~pl.any_horizontal(unpriced)
    return pl.when(known).then(pl.sum_horizontal(*parts.values()))


def sum_counters(jobs: pl.DataFrame, column: str, keys: list[str]) -> pl.DataFrame:
    """Sums the jobs' `tallies` or `faults`, into the columns `key` and `value`."""
    rows = jobs.select(*keys, pl.col(column).map.entries()).explode(column).drop_nulls(column).unnest(column)
    return rows.group_by(*keys, "key", maintain_order=True).agg(pl.col("value").sum())


def _store_counts(jobs: pl.DataFrame) -> pl.DataFrame:
    """Returns what the stores counted, as text, and their number of faults."""
    tallies, faults = (sum_counters(jobs, column, ["entry"]) for column in ("tallies", "faults"))
    text = pl.format("{}: {}", "key", "value").str.join("; ")
    texts = pl.concat([tallies, faults]).group_by("entry").agg(counts=text)
    sums = faults.group_by("entry").agg(faults=pl.col("value").sum())
    return texts.join(sums, on="entry", how="left").with_columns(pl.col("faults").fill_null(0))


def _per(amount: str, base: str) -> pl.Expr:
    return pl.when(pl.col(base).sum() > 0).then(pl.col(amount).sum() / pl.col(base).sum())


def _on_one_machine(jobs: pl.DataFrame) -> pl.DataFrame:
    """Returns the jobs whose timings compare: those of the hardware that timed most of a match's systems."""
    processor = pl.col("hardware").str.split(", ").list.first()
    machine = pl.concat_str(
        "device", pl.when(pl.col("requests").is_null()).then(processor), separator=", ", ignore_nulls=True
    )
    has_timings = pl.col("timed_at").is_not_null() | (pl.col("write_times").list.len() > 0)
    has_timings |= pl.col("read_seconds").list.len() > 0
    timed = jobs.filter(has_timings).with_columns(timed_on=machine)
    best = (
        timed.group_by(*MATCH, "timed_on")
        .agg(systems=pl.col("entry").filter(pl.col("timed_at").is_not_null()).n_unique(), jobs=pl.len())
        .sort("systems", "jobs", "timed_on")
        .unique(MATCH, keep="last")
    )
    return timed.join(best, on=[*MATCH, "timed_on"], how="semi", nulls_equal=True)


def _model_latency(jobs: pl.DataFrame, what: str) -> pl.DataFrame:
    """Returns the latency at the longest history that was timed, and that length, since it matters."""
    timed = jobs.filter(pl.col(f"{what}_seconds").list.len() > 0, pl.col("timed_at").is_not_null())
    length = pl.col("timed_at")
    # An endpoint keeps no state of ours, so all its timings count.
    timed = timed.filter((length == length.max().over("entry")) | pl.col("requests").is_not_null())
    steps = timed.select("entry", seconds=f"{what}_seconds").explode("seconds").with_columns(count=1)
    local = pl.when(pl.col("requests").is_null()).then(length)
    lengths = timed.group_by("entry").agg(local.max().alias(f"{what}_latency_at"))
    return _latency(steps, what).join(lengths, on="entry")


def _latency(timings: pl.DataFrame, what: str) -> pl.DataFrame:
    """Returns the median and p95 with their intervals. A row of `timings` is `count` steps of `seconds`."""
    rank, n, count = pl.col("rank"), pl.col("n"), pl.col("count").cast(pl.Int64)
    ranked = timings.drop_nulls("seconds").sort("seconds")
    ranked = ranked.with_columns(rank=count.cum_sum().over("entry"), n=count.sum().over("entry"))
    sizes = ranked["n"].unique()

    def at(wanted: pl.Expr) -> pl.Expr:
        """Returns the timing with this rank, or null if there is none."""
        return pl.when(rank >= wanted, wanted >= 1).then(pl.col("seconds") * 1000).min()

    def edges(quantile: float, name: str) -> Iterator[pl.Expr]:
        """Yields the distribution-free interval: the number of timings under a quantile is binomial."""
        low, high = binom.interval(0.95, sizes.to_numpy(), quantile)
        for edge, ranks in (("low", low), ("high", high + 1)):
            wanted = n.replace_strict(sizes, pl.Series(np.asarray(ranks)), return_dtype=pl.Float64)
            yield at(wanted).alias(f"{name}_{edge}_ms")

    name, has_p95 = f"{what}_latency", n.first() >= _MIN_FOR_P95
    return ranked.group_by("entry").agg(
        ((at((n + 1) // 2) + at(n // 2 + 1)) / 2).alias(f"{name}_ms"),
        *edges(0.5, name),
        pl.when(has_p95).then(at(95 * n / 100)).alias(f"{name}_p95_ms"),
        *(pl.when(has_p95).then(edge) for edge in edges(0.95, f"{name}_p95")),
        n.first().alias(f"{name}_n"),
    )
