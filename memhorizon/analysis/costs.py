"""The meters of a system's jobs, as one row of costs."""

import polars as pl

from memhorizon.analysis.standing import DONE, ENTRY


def costs(jobs: pl.DataFrame) -> pl.DataFrame:
    """Sizes are peaks, tokens are means and times are medians. What was never measured is null."""
    token_ms, token_at = _latency("token_seconds")
    query_ms, query_at = _latency("query_seconds")
    measured = (
        jobs.filter(DONE)
        .group_by(ENTRY)
        .agg(
            pl.col("device_bytes", "external_bytes", "peak_memory_bytes", "keys_attended").max(),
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
            device=pl.col("device").unique().sort().str.join(", "),
        )
    )
    return (
        jobs.select(ENTRY)
        .unique(maintain_order=True)
        .join(measured, on=ENTRY, how="left", maintain_order="left")
    )


def _per(amount: str, base: str) -> pl.Expr:
    return pl.when(pl.col(base).sum() > 0).then(pl.col(amount).sum() / pl.col(base).sum())


def _latency(column: str) -> tuple[pl.Expr, pl.Expr]:
    """The median at the longest history that was timed, and that length: latency can grow with it."""
    lengths = pl.when(pl.col(column).list.len() > 0).then("timed_at")
    longest = pl.col(column).filter(lengths == lengths.max())
    return longest.list.explode().median() * 1000, lengths.max()
