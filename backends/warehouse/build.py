"""Builds DuckDB from MLflow's runs and publishes it by rename, so that no reader ever blocks a run."""

import shutil
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from memhorizon.backends.disk import explain_full_disk
from memhorizon.backends.tracking.arrow_tables import arrow_schema, arrow_table
from memhorizon.backends.tracking.records import FORMAT, Change, StoredRun
from memhorizon.backends.warehouse.read import OFFLINE, Database
from memhorizon.core.meter import Meter
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import ACCURACY_REFERENCE, JobInfo, JobOutcome
from memhorizon.core.sample import SOURCES_MISSING, Sample

T = TypeVar("T")
_BATCH_SAMPLES = 120_000
MIN_CALL_RATE = 0.1
NEED_NO_CALL = ("evidence_recall", "evidence_f1", "spoke_rate")  # metrics that describe the memory alone
_RUNS = arrow_schema(
    run=str,
    suite=str,
    status=str,
    started_ms=int,
    mlflow_run_id=str,
    code=str,
    night=bool,
    pinned_ms=int,
    baseline=str,
    verdict=str,
    gate=str,
    pick=str,
)
_CHANGES = arrow_schema(Change, run=str, baseline=str)
_JOBS = arrow_schema(JobInfo, JobOutcome, Meter, run=str, job=int, mlflow_run_id=str)
_SAMPLES = arrow_schema(Sample, run=str, job=int)
_VIEWS = f"""
CREATE VIEW runs AS
    SELECT run, suite, status, make_timestamp(started_ms * 1000) AS started, mlflow_run_id, code, night,
        baseline, verdict, gate, pick,
        coalesce(pinned_ms = max(pinned_ms) OVER (PARTITION BY suite), false) AS is_baseline
    FROM stored.runs;
CREATE VIEW jobs AS SELECT * FROM stored.jobs;
-- Every job of a network carries the same curves.
CREATE VIEW curves AS
    SELECT DISTINCT run, model, budget, system, benchmark, variant,
        unnest(curve_names) AS curve, unnest(curve_x) AS x, unnest(curve_y) AS value
    FROM stored.jobs ORDER BY ALL;
CREATE VIEW stored.job_samples AS
    SELECT s.run, j.model, j.budget, j.system, j.benchmark, j.variant, s.* EXCLUDE (run),
        j.mlflow_run_id, j.pooled
    FROM stored.samples s JOIN stored.jobs j USING (run, job);
-- A fact can have several questions, which differ in kind.
CREATE VIEW stored.twins AS
    SELECT run, job, track, condition, unnest(ids) AS sample_id, unnest(list_reverse(ids)) AS twin_id
    FROM (SELECT run, job, track, condition, kind, cluster, distance, list(sample_id) AS ids
          FROM stored.samples WHERE twin IS NOT NULL GROUP BY ALL HAVING count(*) = 2 AND sum(twin) = 1);
-- The oracle's answer to the same sample shows what the reader does when given the evidence.
CREATE VIEW samples AS
    SELECT s.* EXCLUDE (pooled), twin_id, o.correct AS oracle_correct,
        CASE WHEN s.correct IS NOT FALSE THEN NULL
             WHEN s.offline_correct THEN 'disputed'
             WHEN NOT s.called AND NOT o.called THEN 'no_call'
             WHEN s.kind = '{SOURCES_MISSING}' THEN 'no_source'
             WHEN s.said THEN 'said_but_not_done'
             WHEN NOT o.correct AND o.offline_correct IS NOT TRUE THEN 'reader_limit'
             WHEN s.stale AND s.outdated_shown THEN 'stale'
             WHEN s.evidence_stage = 'shown' THEN 'not_used'
             ELSE coalesce(s.evidence_stage, 'unknown') END AS failure
    FROM stored.job_samples s
    LEFT JOIN stored.twins USING (run, job, track, condition, sample_id)
    LEFT JOIN (SELECT * FROM stored.job_samples WHERE system = '{ACCURACY_REFERENCE}') o
    USING (run, model, budget, benchmark, variant, track, sample_id);
"""
_PREFIX_IDS = """
UPDATE stored.samples s SET sample_id = id_prefix || sample_id, cluster = id_prefix || cluster
FROM stored.jobs j WHERE s.run = j.run AND s.job = j.job AND id_prefix != ''"""
# A reader that lacks a fact may rightly hold back a call. One that calls under no system, not even when it
# is handed the evidence, cannot use tools, and its replies say nothing about memory.
_MARK_NO_CALLS = f"""
UPDATE stored.samples s SET status = 'no_call', correct = NULL,
    metrics = map_from_entries([
        {{'key': m.key, 'value': if(m.key IN {NEED_NO_CALL}, m.value, NULL)}} FOR m IN map_entries(metrics)])
FROM (
    SELECT run, job FROM stored.jobs
    SEMI JOIN (
        SELECT run, model, budget, benchmark, variant FROM (
            SELECT run, model, budget, benchmark, variant, system, avg(called::INT) AS call_rate
            FROM stored.job_samples WHERE called IS NOT NULL GROUP BY ALL)
        GROUP BY ALL HAVING max(call_rate) <= {MIN_CALL_RATE}
    ) USING (run, model, budget, benchmark, variant)
) j WHERE s.run = j.run AND s.job = j.job AND NOT s.called"""


@contextmanager
def building(home: Home) -> Iterator[Database]:
    """Yields a new database, which replaces the published one if no error occurs. The caller holds a lock."""
    for leftover in home.path.glob(".building-*"):  # of a driver that was killed
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=home.path, prefix=".building-") as folder:
        # Views remember the name of their catalog, which is the file's.
        path = Path(folder, home.results.name)
        # A full disk must be noticed before the folder is removed, which frees space.
        with explain_full_disk(home.path), duckdb.connect(path, config=OFFLINE) as db:
            db.execute(f"CREATE SCHEMA stored; CREATE TABLE stored.format AS SELECT {FORMAT} AS version")
            yield db
        home.results.with_name(f"{home.results.name}.wal").unlink(missing_ok=True)
        path.replace(home.results)


def load(db: Database, runs: Iterable[StoredRun]) -> None:
    """Stores the runs with their jobs, samples and changes, and creates the views of those."""
    for name, schema in (("runs", _RUNS), ("jobs", _JOBS), ("samples", _SAMPLES), ("changes", _CHANGES)):
        db.from_arrow(schema.empty_table()).create(f"stored.{name}")
    db.begin()  # so that each row is compressed and written once
    with ThreadPoolExecutor(1) as writer:  # DuckDB writes one batch while Python reads the next
        written = writer.submit(lambda: None)
        # Run by run, the inserts would take longer than all the rest, and all at once would fill the memory.
        for batch in _batched(runs, lambda run: sum(len(job.samples or ()) for job in run.jobs)):
            written.result()
            written = writer.submit(_store, db, batch)
        written.result()
    db.execute(_PREFIX_IDS)
    db.execute(_VIEWS)
    db.execute(_MARK_NO_CALLS)
    db.commit()


def _store(db: Database, runs: list[StoredRun]) -> None:
    _insert(db, "runs", arrow_table([vars(run) | {"run": run.name} for run in runs], _RUNS))
    changes = [row | {"run": run.name, "baseline": run.baseline} for run in runs for row in run.changes]
    _insert(db, "changes", arrow_table(changes, _CHANGES))
    jobs = [({"run": run.name, "job": i}, job) for run in runs for i, job in enumerate(run.jobs)]
    _insert(db, "jobs", arrow_table([key | job.row() for key, job in jobs], _JOBS))
    if tables := [(key, job.samples) for key, job in jobs if job.samples is not None]:
        samples = pa.concat_tables([table for _, table in tables], promote_options="default")
        samples = samples.select([name for name in samples.column_names if name in _SAMPLES.names])
        owners = np.repeat(np.arange(len(tables)), [len(table) for _, table in tables])
        for name in ("run", "job"):
            samples = samples.append_column(name, pa.array([key[name] for key, _ in tables]).take(owners))
        _insert(db, "samples", samples.combine_chunks())


def batches(db: Database, only: Container[str]) -> list[list[str]]:
    """Returns the names of the runs in `only`, in groups whose samples fit in memory."""
    sizes = db.sql(
        "SELECT run, count(job) FROM stored.runs LEFT JOIN stored.samples USING (run) GROUP BY 1 ORDER BY 1"
    )
    wanted = (size for size in sizes.fetchall() if size[0] in only)
    return [[run for run, _ in batch] for batch in _batched(wanted, itemgetter(1))]


def _batched(items: Iterable[T], samples_in: Callable[[T], int]) -> Iterator[list[T]]:
    batch, samples = [], 0
    for item in items:
        batch.append(item)
        if (samples := samples + samples_in(item)) >= _BATCH_SAMPLES:
            yield batch
            batch, samples = [], 0
    if batch:
        yield batch


def add_view(db: Database, name: str, rows: pl.DataFrame) -> None:
    db.from_arrow(rows.to_arrow()).create(f"stored.{name}")
    db.execute(f"CREATE VIEW {name} AS SELECT * FROM stored.{name}")


def _insert(db: Database, table: str, rows: pa.Table) -> None:
    db.register("incoming", rows)
    db.execute(f"INSERT INTO stored.{table} BY NAME SELECT * FROM incoming")
    db.unregister("incoming")
