"""The `comparability` view: each score under an official protocol, and whether it is like the published ones.

run, model, budget, benchmark, variant, system, track
protocol                     the benchmark, with the edition of its data and its settings
metric, value, low, high, n  the score that its authors report, as in `scores`
role, unranked               as in `scores`
comparable                   whether there are no deviations
deviations                   how the result departs from the protocol
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from memhorizon.analysis.views.ranking import ENTRY, Row
from memhorizon.backends.warehouse.read import Database, frame

_TRACK = [*ENTRY, "track"]
_SCORE = ["metric", "value", "low", "high", "n", "role", "unranked"]
_LABEL: dict[str, Any] = {"comparable": pl.Boolean, "deviations": pl.List(pl.String)}
_ASKED = f"""
SELECT {", ".join(_TRACK)}, protocol, official_metric AS metric, count(*) AS questions,
    count(DISTINCT job) AS jobs_with_result, flatten(list(deviations ORDER BY job, sample_id)) AS found
FROM stored.job_samples WHERE run IN ? AND protocol IS NOT NULL
GROUP BY ALL HAVING bool_or(status IS DISTINCT FROM 'skipped') ORDER BY run, min(job)"""


def comparability(db: Database, runs: list[str], jobs: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    overall = scores.filter(pl.col("distance").is_null(), condition="plain").select(*_TRACK, *_SCORE)
    rows = (
        frame(db, _ASKED, runs)
        .join(overall, on=[*_TRACK, "metric"], maintain_order="left")
        .join(jobs.group_by(_TRACK).len("jobs"), on=_TRACK, maintain_order="left")
    )
    deviations = [list(_deviations(row)) for row in rows.iter_rows(named=True)]
    labels = pl.DataFrame({"comparable": [not each for each in deviations], "deviations": deviations}, _LABEL)
    return rows.select(*_TRACK, "protocol", *_SCORE).hstack(labels)


def _deviations(row: Row) -> Iterator[str]:
    asked = row["questions"]
    for text, count in Counter[str](row["found"]).items():
        yield text if count == asked else f"{text} ({count:,} of {asked:,} questions)"
    if unscored := asked - row["n"]:
        yield f"{unscored:,} of {asked:,} questions have no score"
    if missing := row["jobs"] - row["jobs_with_result"]:
        yield f"{missing:,} of {row['jobs']:,} jobs have no result"
