"""Decides which results may be ranked together."""

from typing import Any

import polars as pl

from memhorizon.core.conditions import MAIN
from memhorizon.core.run.job import RESERVE
from memhorizon.core.sample import RETRIEVAL_SCORER, UNANSWERED

Row = dict[str, Any]
Views = dict[str, pl.DataFrame]  # by name

SCOPE = ["run", "model", "budget"]
# Results are comparable only if they match in these columns. An entry is one system's result in a match.
# Samples carry the two as the numbers `match` and `entry`, which are far quicker to group by.
MATCH = [*SCOPE, "benchmark", "variant"]
ENTRY = [*MATCH, "system"]

DONE = pl.col("status").is_in(["finished", "over_budget"])
IS_RESERVE = pl.col("variant").str.contains(f"(^|, ){RESERVE}$")
# Nothing but its role, if that, keeps an entry from being ranked.
VALID = pl.col("unranked").is_null() | (pl.col("unranked") == pl.col("role"))
# The reasons for not ranking an entry that say nothing about its memory.
UNSCORED, NO_CALLS, MIXED_SCORERS = "unscored", "no tool calls", "mixed scorers"

_STATUS = pl.col("status")
# No system is scored on a rubric question without a judge, so it is missing for none of them.
NEEDS_JUDGE = (
    (_STATUS == "unscored") & (pl.col("rule") == "rubric") & pl.col("scorer").str.starts_with("offline")
).fill_null(False)
SCORABLE = (_STATUS != "skipped") & pl.col("scorer").ne_missing(RETRIEVAL_SCORER) & ~NEEDS_JUDGE
MISSING = (*UNANSWERED, "unscored", "no_call")
MAX_MISSING = 0.1  # a model that refuses where it has forgotten would otherwise be scored on the rest


def ranking(jobs: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Returns each entry's flags. `unranked` gives the reasons for which it is not ranked, if any."""
    judged = samples.filter(pl.col("rule").is_not_null(), pl.col("correct").is_not_null())
    mixed = judged.group_by("match").agg(mixed=pl.col("scorer").n_unique() > 1)
    reasons = [
        pl.col("role").replace("system", None),
        pl.when("over_budget").then(pl.lit("over budget")),
        pl.when(~pl.col("complete")).then(pl.lit("incomplete")),
        pl.col("gap"),
        pl.when("mixed").then(pl.lit(MIXED_SCORERS)),
    ]
    return (
        jobs.group_by("entry", "match", *ENTRY, maintain_order=True)
        .agg(pl.col("role").first(), over_budget=(_STATUS == "over_budget").any(), complete=DONE.all())
        .join(_gaps(samples), on="entry", how="left", maintain_order="left")
        .join(mixed, on="match", how="left", maintain_order="left")
        .with_columns(
            patchy=pl.col("gap").is_not_null(),
            unranked=pl.concat_str(reasons, separator=", ", ignore_nulls=True).replace("", None),
        )
        .with_columns(ranked=pl.col("unranked").is_null())
        .drop("match", "gap", "mixed")
    )


def _gaps(samples: pl.DataFrame) -> pl.DataFrame:
    """Names the main gap of the entries that lack too many scores, in all or behind one track's total."""
    asked = samples.select("entry", "track", "condition", "status", "rule", "scorer").filter(SCORABLE)
    missing = _STATUS.is_in(MISSING)
    in_total = (missing.mean().over("entry", "track", "condition") > MAX_MISSING) & pl.col("condition").is_in(
        MAIN
    )
    cause = _STATUS.replace_strict({"unscored": UNSCORED, "no_call": NO_CALLS}, default="patchy")
    gaps = asked.filter(missing & (in_total | (missing.mean().over("entry") > MAX_MISSING)))
    return gaps.group_by("entry").agg(gap=cause.mode().min())


def reasons_of(entry: Row) -> list[str]:
    return entry["unranked"].split(", ") if entry["unranked"] else []


def system_text(entry: Row) -> str:
    """Returns a system's name, with the reasons for which it is not ranked."""
    return f"{entry['system']} [{entry['unranked']}]" if entry["unranked"] else str(entry["system"])
