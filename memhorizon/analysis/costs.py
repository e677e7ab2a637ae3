"""The meters of a system's jobs, as one row of costs."""

import polars as pl

from memhorizon.analysis.standing import ENTRY


def costs(jobs: pl.DataFrame) -> pl.DataFrame:
    """Sizes are peaks, tokens are means and times are medians. What was never measured is null."""
    token_ms, token_at = _latency("token_seconds")
    query_ms, query_at = _latency("query_seconds")
    measured = (
        jobs.drop_nulls("questions")  # an incomplete job has still spent what it spent
        .group_by(ENTRY)
        .agg(
            pl.col(
                "device_bytes", "external_bytes", "peak_memory_bytes", "keys_attended", "fixed_tokens"
            ).max(),
            read_tokens=_per("note_tokens", "questions"),
            read_frequency=_per("reads_with_notes", "questions"),
            reads_cut=pl.col("reads_cut").sum(),
            write_tokens=_per("write_model_tokens", "stream_tokens"),
            read_model_tokens=pl.col("read_model_tokens").max(),
            embedded_tokens=_per("embedded_tokens", "stream_tokens"),
            token_latency_ms=token_ms,
            token_latency_at=token_at,
            query_latency_ms=query_ms,
            query_latency_at=query_at,
            questions=pl.col("questions").sum(),
            stream_tokens=pl.col("stream_tokens").sum(),
            **{
                name: _total(pl.col(name))
                for name in ("requests", "retries", "input_tokens", "output_tokens")
            },
            cost=_money(""),
            aside_cost=_money("aside_"),
            judge_cost=_total(pl.col("judge_cost")),
            device=pl.col("device").unique().sort().str.join(", "),
        )
    )
    return (
        jobs.select(ENTRY)
        .unique(maintain_order=True)
        .join(measured, on=ENTRY, how="left", maintain_order="left")
    )


def _total(amounts: pl.Expr) -> pl.Expr:
    return pl.when(amounts.count() > 0).then(amounts.sum())


def _money(purpose: str) -> pl.Expr:
    read, made = (pl.col(f"{purpose}{way}_tokens") * pl.col(f"{way}_price") for way in ("input", "output"))
    return _total((read + made) / 10**6)


def _per(amount: str, base: str) -> pl.Expr:
    return pl.when(pl.col(base).sum() > 0).then(pl.col(amount).sum() / pl.col(base).sum())


def _latency(column: str) -> tuple[pl.Expr, pl.Expr]:
    """The median at the longest history that was timed, and that length: latency can grow with it."""
    lengths = pl.when(pl.col(column).list.len() > 0).then("timed_at")
    # All an endpoint's requests are timed, and there is no state of ours for the length to matter to.
    longest = pl.col(column).filter(
        (lengths == lengths.max()) | (lengths.is_not_null() & pl.col("requests").is_not_null())
    )
    return longest.list.explode().median() * 1000, lengths.max()
