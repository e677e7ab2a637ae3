"""Which results may be ranked together."""

import polars as pl

# Results are comparable only within one value of these.
MATCH = ["run", "model", "budget", "benchmark", "variant"]
ENTRY = [*MATCH, "system"]

DONE = pl.col("status").is_in(["finished", "over_budget"])


def standing(jobs: pl.DataFrame) -> pl.DataFrame:
    """An entry ranks if it is a system, kept to the budget, and has a result for all its jobs."""
    return (
        jobs.group_by(ENTRY, maintain_order=True)
        .agg(
            pl.col("role").first(), over_budget=(pl.col("status") == "over_budget").any(), complete=DONE.all()
        )
        .with_columns(ranked=(pl.col("role") == "system") & ~pl.col("over_budget") & pl.col("complete"))
    )
