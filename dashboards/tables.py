"""Reads the tables that the page draws from DuckDB."""

import polars as pl

from memhorizon.analysis.problems import problems_by_run
from memhorizon.analysis.views.pareto import COST_AXES
from memhorizon.analysis.views.ranking import ENTRY, MATCH, Views
from memhorizon.analysis.views.scores import IS_TEXT
from memhorizon.backends.warehouse.read import Database, frame

_VIEWS = ["jobs", "scores", "horizons", "horizon_steps", "costs", "usage", "totals", "pairs", "pareto"]
_VIEWS += ["verdicts", "curves", "judge_agreement", "identical", "capacities", "comparability"]
_VIEWS += ["budgets", "candidates", "pick_rounds"]
_PICKS = "SELECT run, pick FROM runs WHERE pick IS NOT NULL AND run IN ?"
_WORDS = dict.fromkeys(("outcome", "headline", "reason", "limits", "command"), pl.String)
_DECISION = pl.Struct({**_WORDS, "details": pl.List(pl.String), "margin": pl.Float64})
_RUNNING = "SELECT run FROM runs WHERE status = 'running'"
_MAX_BINS = 6  # of position, in a heat map
# A sample is stored without these, and the page takes them from its job.
_OF_THE_JOB = (*ENTRY[1:], "mlflow_run_id")
_JOB_COLUMNS = ("track", "pooled", "window", "distance_unit", "accuracy_threshold", "ratio_threshold")
_SAMPLES = f"""
SELECT * EXCLUDE ({", ".join(_OF_THE_JOB)}, metrics, chances, weights),
    map_keys(metrics) AS metric_names, map_values(metrics) AS metric_values
FROM samples WHERE run IN ?"""
_OUTCOME = ("correct", "failure", "evidence_stage")
_SHARED = f"{', '.join(ENTRY)}, role, ranked, unranked, complete, series, reused, reused_jobs, measured_in"
_TRENDS = {
    "totals": f"""
        SELECT {_SHARED}, track, metric, scorer, n, exclusions, value, low, high FROM trends ORDER BY ALL""",
    "costs": f"""
        SELECT {_SHARED}, questions, device_bytes, external_bytes, read_tokens, write_tokens, input_tokens,
            output_tokens, memory_input_tokens, memory_output_tokens, query_latency_ms, query_latency_n,
            timed_on, cost, mean_read_model_tokens, steps, tasks
        FROM cost_trends ORDER BY ALL""",
    "regressions": """
        SELECT c.* FROM changes c JOIN runs r USING (run) WHERE c.verdict = 'worse'
        ORDER BY r.started DESC, headline DESC, p, system, track, condition, metric, distance""",
}


def trend_tables(db: Database) -> Views:
    tables = {name: frame(db, sql) for name, sql in _TRENDS.items()}
    return tables | {"costs": tables["costs"].with_columns(**COST_AXES)}


def run_tables(db: Database, runs: list[str]) -> tuple[Views, pl.DataFrame]:
    """Returns the runs' summaries, and their samples with the answers to one question side by side."""
    tables = {view: frame(db, f"SELECT * FROM {view} WHERE run IN ?", runs) for view in _VIEWS}
    jobs, samples = tables["jobs"], frame(db, _SAMPLES, runs)
    job_labels = jobs.select(*ENTRY, "job", "distance_unit", first=pl.col("job").min().over(*MATCH, "track"))
    order = ("first", "condition", "distance", "position", "sample_id", "job")
    labelled = samples.with_row_index().join(job_labels, on=["run", "job"], maintain_order="left")
    answers = labelled.select(
        *ENTRY, "track", "condition", "distance", "position", "distance_unit", *_OUTCOME
    ).drop_nulls("correct")
    # A job that a run in progress has yet to reach is no problem.
    is_pending = pl.col("run").is_in(frame(db, _RUNNING)["run"].to_list()) & (pl.col("status") == "missing")
    return tables | {
        "decisions": frame(db, _PICKS, runs)
        .with_columns(pl.col("pick").str.json_decode(_DECISION))
        .unnest("pick"),
        "jobs": jobs.select("run", "job", *_OF_THE_JOB, *_JOB_COLUMNS),
        "descriptions": jobs.select("run", "system", "description").unique(
            ["run", "system"], maintain_order=True
        ),
        "costs": tables["costs"].with_columns(**COST_AXES),
        "problems": problems_by_run(tables | {"jobs": jobs.filter(~is_pending)}, labelled),
        "failures": answers.group_by(*ENTRY, "track", *_OUTCOME, maintain_order=True).len("n"),
        "cells": _heat_map_cells(answers),
    }, samples[labelled.select(pl.col("index").sort_by(IS_TEXT, *order)).to_series()]


def _heat_map_cells(answers: pl.DataFrame) -> pl.DataFrame:
    """Returns accuracy by distance and evidence position, in bins of a power of two distance units."""
    position, unit = pl.col("position"), pl.col("distance_unit")
    labelled = answers.filter(condition="plain").drop_nulls(["distance", "position"])
    needed = (position.max().over(*MATCH, "track") + 1) / unit / _MAX_BINS
    width = unit * (2 ** needed.log(2).ceil().clip(0)).cast(pl.Int64)
    return (
        labelled.with_columns(width=width)
        .with_columns(start=position - position % pl.col("width"))
        .group_by(
            *ENTRY, "track", "distance", "start", end=pl.col("start") + pl.col("width"), maintain_order=True
        )
        .agg(n=pl.len(), value=pl.col("correct").mean())
    )
