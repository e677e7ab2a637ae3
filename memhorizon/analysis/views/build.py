"""Derives the views from the stored jobs and samples."""

from pathlib import Path

import polars as pl

from memhorizon.analysis.statistics.min_effect import MIN_EFFECT
from memhorizon.analysis.views.budgets import budgets
from memhorizon.analysis.views.cache import read_cache, run_keys, write_cache
from memhorizon.analysis.views.checks.comparability import comparability
from memhorizon.analysis.views.checks.identical import identical
from memhorizon.analysis.views.checks.judge import judge_agreement
from memhorizon.analysis.views.checks.trends import TREND_VIEWS
from memhorizon.analysis.views.costs import costs
from memhorizon.analysis.views.horizons import capacities, horizons
from memhorizon.analysis.views.pairs import pairs
from memhorizon.analysis.views.pareto import pareto, usage
from memhorizon.analysis.views.picks import with_picks
from memhorizon.analysis.views.ranking import ENTRY, MATCH, Views, ranking
from memhorizon.analysis.views.scores import scores, totals
from memhorizon.analysis.views.verdicts import verdicts
from memhorizon.backends.warehouse.build import add_view, batches
from memhorizon.backends.warehouse.read import Database, frame

_JOBS = f"""
SELECT *, min(job_number) OVER (PARTITION BY {", ".join(ENTRY)}) AS entry,
    min(job_number) OVER (PARTITION BY {", ".join(MATCH)}) AS match
FROM (SELECT *, row_number() OVER (ORDER BY run, job) AS job_number FROM stored.jobs WHERE run IN ?)
ORDER BY job_number
"""
# Ids are only matched and grouped by, which is quicker on their hashes.
_SHARED = """job_number, entry, match, system, pooled, s.track, s.condition, distance, distance_tokens, kind,
    hash(sample_id) AS sample_id, hash(cluster) AS cluster, s.rowid AS arrival, s.status, scorer"""
_BATCH = "FROM stored.samples s JOIN numbered USING (run, job) WHERE run IN ?"
_SAMPLES = f"""SELECT {_SHARED}, rule, twin, abstain, chance, correct, loss, reference_loss, tokens, steps
    {_BATCH}"""
_METRICS = f"""SELECT * EXCLUDE (chances, weights, key), key AS metric, chances[key] AS chance,
        coalesce(weights[key], 1) AS weight
    FROM (SELECT {_SHARED}, chances, weights, unnest(map_entries(metrics), recursive := true),
              generate_subscripts(map_keys(metrics), 1) AS slot {_BATCH})"""
_ORDER = ["job_number", "distance", "arrival"]
# Nights that were stored before there was `unconfirmed` say `same` for a gap of any size.
_CHANGES = f"""CREATE VIEW changes AS SELECT * REPLACE (
    if(verdict = 'same' AND abs(change) >= {MIN_EFFECT - 1e-12}, 'unconfirmed', verdict) AS verdict
) FROM stored.changes"""


def derive_views(db: Database, cache: Path | None = None) -> None:
    """Adds the derived views to `db`. Runs that have not changed are taken from the file `cache`."""
    keys = run_keys(db)
    cached_runs, cached = read_cache(cache, keys) if cache else (set(), {})
    parts = [cached] if cached else []
    parts += [_derive_batch(db, runs) for runs in batches(db, keys.keys() - cached_runs)]
    parts = parts or [_derive_batch(db, [])]
    views = {name: pl.concat([part[name] for part in parts]) for name in parts[0]}
    for name, rows in with_picks(db, views).items():
        add_view(db, name, rows)
    db.execute(_CHANGES)
    db.execute(TREND_VIEWS)
    if cache:
        write_cache(cache, keys, views)


def _derive_batch(db: Database, runs: list[str]) -> Views:
    jobs = frame(db, _JOBS, runs)
    numbered = jobs.select("run", "job", "job_number", "entry", "match", "system", "pooled")
    db.register("numbered", numbered.to_arrow())
    samples = frame(db, _SAMPLES, runs).sort(_ORDER, nulls_last=True)
    metrics = frame(db, _METRICS, runs).sort(*_ORDER, "slot", nulls_last=True)
    scored, entries = scores(samples, metrics), ranking(jobs, samples)
    horizon_rows, steps = horizons(scored, jobs)

    def label(rows: pl.DataFrame, labels: pl.DataFrame = entries) -> pl.DataFrame:
        """Replaces the number `entry` by that entry's columns."""
        joined = rows.join(labels, on="entry", how="left", maintain_order="left")
        return joined.select(*ENTRY, pl.exclude("entry", *ENTRY))

    without_flags = entries.select("entry", *ENTRY)
    views = {
        "scores": label(scored),
        "horizons": label(horizon_rows),
        "horizon_steps": label(steps, without_flags),
        "capacities": label(capacities(scored, jobs)),
        "costs": label(costs(jobs, samples)),
        "totals": label(totals(samples)),
        "pairs": label(pairs(samples, entries), without_flags),
        "judge_agreement": judge_agreement(db, runs),
        "identical": identical(db, runs),
        "budgets": budgets(jobs),
    }
    views["comparability"] = comparability(db, runs, jobs, views["scores"])
    most_steps = label(samples.group_by("entry").agg(most_steps=pl.col("steps").max()), without_flags)
    views["usage"] = usage(views["costs"].join(most_steps, on=ENTRY, how="left", maintain_order="left"))
    return views | {"pareto": pareto(views), "verdicts": verdicts(jobs, views)}
