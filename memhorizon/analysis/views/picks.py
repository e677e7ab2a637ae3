"""The views `candidates` and `pick_rounds`, and the verdicts of picks, reserves and runs in progress."""

from dataclasses import asdict

import polars as pl

from memhorizon.analysis.views.ranking import DONE, IS_RESERVE, Views
from memhorizon.backends.tracking.arrow_tables import arrow_schema, arrow_table
from memhorizon.backends.tracking.pick import Candidate, Pick, RoundScore
from memhorizon.backends.warehouse.read import Database, frame

_SURVIVING = ("picked", "no_better", "undecided")
_VERDICTS = arrow_schema(run=str, system=str, unbeaten=list[str], headline=str, reasons=str)
_OF_RESERVE = {
    "system": pl.lit(None),
    "unbeaten": pl.lit([], pl.List(pl.String)),
    "headline": pl.lit("The reserve has no verdict."),
    "reasons": pl.lit("Its further questions only help to compare a night with its baseline."),
}
_UNDER_WAY = (
    "SELECT run, jobs.status FROM jobs JOIN runs USING (run) WHERE runs.status = 'running' AND pick IS NULL"
)


def with_picks(db: Database, views: Views) -> Views:
    stored = frame(db, "SELECT run, pick FROM runs WHERE pick IS NOT NULL ORDER BY run").rows()
    picks = {run: pick for run, text in stored if (pick := Pick.from_json(text))}
    candidates = (asdict(each) | {"run": run} for run, pick in picks.items() for each in pick.candidates)
    rounds = (asdict(each) | {"run": run} for run, pick in picks.items() for each in pick.rounds)
    verdicts = [
        {
            "run": run,
            "system": pick.pick,
            "unbeaten": [each.system for each in pick.candidates if each.status in _SURVIVING],
            "headline": pick.headline,
            "reasons": " ".join([pick.reason, *pick.details]),
        }
        for run, pick in picks.items()
    ]
    progress = frame(db, _UNDER_WAY).group_by("run").agg(DONE.sum(), pl.len())
    for run, done, total in progress.iter_rows():
        reasons = f"{done:,} of its {total:,} jobs have ended, so its results are partial and may change."
        verdicts.append(
            {"run": run, "unbeaten": [], "headline": "This run is still going.", "reasons": reasons}
        )
    replacing = pl.DataFrame(arrow_table(verdicts, _VERDICTS))
    rows = views["verdicts"].update(replacing, on="run", include_nulls=True)
    of_reserve = {
        name: pl.when(IS_RESERVE).then(value).otherwise(name) for name, value in _OF_RESERVE.items()
    }
    return views | {
        "verdicts": rows.with_columns(**of_reserve),
        "candidates": pl.DataFrame(arrow_table(candidates, arrow_schema(Candidate, run=str, system=str))),
        "pick_rounds": pl.DataFrame(arrow_table(rounds, arrow_schema(RoundScore, run=str))),
    }
