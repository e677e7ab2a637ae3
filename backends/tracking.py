"""MLflow is the record: a parent run for each run of a suite, and a child run for each job."""

import json
import math
import re
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, ViewType
from mlflow.utils.file_utils import local_file_uri_to_path

from memhorizon.backends.tables import from_row, schema_of, table_of
from memhorizon.core.errors import InputError, require
from memhorizon.core.home import Home, sqlite_url
from memhorizon.core.job import Job, JobInfo, JobResult
from memhorizon.core.meter import Meter
from memhorizon.core.sample import Sample

FORMAT = 1
EXPERIMENT = "memhorizon"
# Makes MLflow's UI open on runs and metrics, and not on traces.
_AS_RUNS = {"mlflow.experimentKind": "custom_model_development"}
SAMPLES = schema_of(Sample)


@dataclass(frozen=True)
class Outcome:
    """How a job ended: the `result.json` of its child run."""

    status: str  # finished, over_budget, incomplete or failed
    error: str | None = None
    breaches: str | None = None
    reused: bool = False
    seconds: float | None = None
    worker: str | None = None
    device: str | None = None
    judge_cost: float | None = None


@dataclass(frozen=True)
class StoredJob:
    info: JobInfo
    mlflow_run_id: str | None = None
    outcome: Outcome = Outcome("missing")
    meter: Meter | None = None
    samples: pa.Table | None = None


@dataclass(frozen=True)
class StoredRun:
    name: str
    suite: str
    mlflow_run_id: str
    status: str
    started_ms: int
    jobs: list[StoredJob]


class Tracker:
    def __init__(self, home: Home) -> None:
        home.create()
        self.uri = sqlite_url(home.mlflow)
        self._lock = FileLock(home.path / "mlflow.lock")
        with self._lock:  # the first command creates the tables, and a second must wait for that
            self._client = MlflowClient(self.uri, registry_uri=self.uri)
            root = home.artifacts.as_uri()
            experiment = self._client.get_experiment_by_name(EXPERIMENT)
            self.experiment_id: str = (
                experiment.experiment_id
                if experiment
                else self._client.create_experiment(EXPERIMENT, root, _AS_RUNS)
            )
            if experiment and experiment.lifecycle_stage == "deleted":
                raise InputError(
                    f'the MLflow experiment "{EXPERIMENT}" in {home.path} was deleted; give another --home, '
                    f"or restore it: MLFLOW_TRACKING_URI='{self.uri}' "
                    f"mlflow experiments restore -x {self.experiment_id}"
                )
            if experiment and experiment.artifact_location != root:
                _follow_moved_home(home, self.experiment_id, experiment.artifact_location, root)

    def start_run(self, suite: str, jobs: list[JobInfo], details: Mapping[str, Any]) -> tuple[str, str]:
        """Records the plan under a new name. Returns the name and the parent run's id."""
        with self._lock:
            name = stem = f"{suite}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
            taken = {run.data.tags["memhorizon.run"] for run in self._search(kind="suite", deleted_too=True)}
            for number in count(2):
                if name not in taken:
                    break
                name = f"{stem}-{number}"
            tags = {
                "memhorizon.kind": "suite",
                "memhorizon.format": FORMAT,
                "memhorizon.run": name,
                "memhorizon.suite": suite,
            }
            run_id: str = self._client.create_run(self.experiment_id, tags=tags, run_name=name).info.run_id
        self._client.log_text(run_id, _json({**details, "jobs": [asdict(job) for job in jobs]}), "plan.json")
        shared = {
            key: ", ".join(dict.fromkeys(getattr(job, key) for job in jobs))
            for key in ("model", "budget", "system")
        }
        self._log(run_id, {}, shared | {"jobs": len(jobs)})
        return name, run_id

    def end_run(self, run_id: str, status: str) -> None:
        self._client.set_terminated(run_id, status)

    def log_metrics(self, run_id: str, metrics: Mapping[str, float]) -> None:
        self._log(run_id, metrics, {})

    def log_job(
        self,
        parent: str,
        index: int,
        job: Job,
        outcome: Outcome,
        result: JobResult | None,
        metrics: Mapping[str, float],
    ) -> None:
        """The child is marked finished last, so one that was cut short is never read."""
        tags = {
            "mlflow.parentRunId": parent,
            "memhorizon.kind": "job",
            "memhorizon.format": FORMAT,
            "memhorizon.job": index,
        }
        tags |= {
            "memhorizon.job_key": job.info.job_key,
            "memhorizon.status": outcome.status,
            "memhorizon.reused": str(outcome.reused).lower(),
        }
        if note := outcome.error or outcome.breaches:
            tags["mlflow.note.content"] = "".join(f"    {line}\n" for line in note[-3000:].splitlines())
        started = round((time.time() - (0 if outcome.reused else outcome.seconds or 0)) * 1000)
        run_id = self._client.create_run(self.experiment_id, started, tags, job.info.name).info.run_id
        with tempfile.TemporaryDirectory() as folder:
            meter = asdict(result.meter) if result else None
            Path(folder, "result.json").write_text(
                _json(asdict(outcome) | {"meter": meter}), encoding="utf-8"
            )
            if result:
                pq.write_table(
                    table_of(map(asdict, result.samples), SAMPLES), Path(folder, "samples.parquet")
                )
            self._client.log_artifacts(run_id, folder)
        self._log(run_id, metrics, asdict(job.info) | {"dtype": getattr(job.model, "dtype", None)})
        self._client.set_terminated(run_id, "FAILED" if outcome.error else "FINISHED")

    def earlier_result(self, job: JobInfo) -> JobResult | None:
        """The newest whole result stored under the job's key."""
        for run in self._search(job_key=job.job_key):
            stored = self._read_job(job, run)
            if stored.meter and stored.samples is not None and not stored.meter.unanswered:
                rows = stored.samples.to_pylist(maps_as_pydicts="strict")
                samples = [from_row(Sample, row) for row in rows]
                outcome = stored.outcome
                return JobResult(
                    samples, stored.meter, outcome.seconds or 0, outcome.worker or "", outcome.device or ""
                )
        return None

    def runs(self) -> Iterator[StoredRun]:
        """Every run of a suite with all its planned jobs. A job without a whole result is missing."""
        children = {
            (run.data.tags["mlflow.parentRunId"], int(run.data.tags["memhorizon.job"])): run
            for run in self._search(kind="job")
        }
        for parent in self._search(kind="suite"):
            if not (plan := _artifact(parent, "plan.json")).is_file():
                continue  # it stopped before it had a plan
            run_id, tags = parent.info.run_id, parent.data.tags
            infos = [from_row(JobInfo, row) for row in json.loads(plan.read_bytes())["jobs"]]
            jobs = [self._read_job(info, children.get((run_id, index))) for index, info in enumerate(infos)]
            status, started = parent.info.status.lower(), parent.info.start_time
            yield StoredRun(tags["memhorizon.run"], tags["memhorizon.suite"], run_id, status, started, jobs)

    def _read_job(self, info: JobInfo, run: Run | None) -> StoredJob:
        if run is None or run.info.status not in ("FINISHED", "FAILED"):
            return StoredJob(info)
        try:
            row = json.loads(_artifact(run, "result.json").read_bytes())
            if row["meter"] is None:
                return StoredJob(info, run.info.run_id, from_row(Outcome, row))
            samples = pq.ParquetFile(_artifact(run, "samples.parquet")).read()
        except (OSError, ValueError) as error:
            return StoredJob(info, run.info.run_id, Outcome("missing", f"its files cannot be read: {error}"))
        return StoredJob(
            info, run.info.run_id, from_row(Outcome, row), from_row(Meter, row["meter"]), samples
        )

    def _search(self, *, deleted_too: bool = False, **tags: str) -> Iterator[Run]:
        """Newest first. The values are our own constants and hashes, never a user's text."""
        query = " AND ".join(f"tags.`memhorizon.{name}` = '{value}'" for name, value in tags.items())
        view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
        token = None
        while True:
            page = self._client.search_runs([self.experiment_id], query, view, page_token=token)
            for run in page:
                stored = int(run.data.tags["memhorizon.format"])
                require(
                    stored <= FORMAT,
                    f"{self.uri} holds runs in format {stored}, and this release reads up to {FORMAT}; "
                    "upgrade memhorizon",
                )
                yield run
            if not (token := page.token):
                return

    def _log(self, run_id: str, metrics: Mapping[str, float], params: Mapping[str, object]) -> None:
        now = round(time.time() * 1000)
        # MLflow refuses most punctuation in a metric's name.
        safe = {
            re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("_.")[:240]: value
            for name, value in metrics.items()
        }
        logged = [Metric(name, value, now, 0) for name, value in safe.items() if math.isfinite(value)]
        self._client.log_batch(
            run_id, logged, [Param(name, str(value)[:6000]) for name, value in params.items()]
        )


def _artifact(run: Run, name: str) -> Path:
    return Path(local_file_uri_to_path(run.info.artifact_uri), name)


def _json(data: object) -> str:
    return json.dumps(data, indent=1, default=str)


def _follow_moved_home(home: Home, experiment: str, old: str, new: str) -> None:
    """MLflow stores absolute paths and has no call to change them, so a moved home is mended here."""
    with closing(sqlite3.connect(home.mlflow, timeout=60)) as db, db:
        db.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment))
        db.execute(
            "UPDATE runs SET artifact_uri = ? || substr(artifact_uri, ?) WHERE experiment_id = ?",
            (new, len(old) + 1, experiment),
        )
