"""Writes one run of a suite as a parent run with a child for each job, and reads those jobs back."""

import gzip
import json
import math
import re
import time
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from mlflow.entities import Run

from memhorizon.backends.models.endpoint.gateway.journal import without_private_replies
from memhorizon.backends.tracking.additions import Additions
from memhorizon.backends.tracking.arrow_tables import from_row
from memhorizon.backends.tracking.bundle import BUNDLE, encode_bundle, read_bundle
from memhorizon.backends.tracking.connection import Connection, get_tag, our_tags
from memhorizon.backends.tracking.job_names import JobNames
from memhorizon.backends.tracking.pick import Pick
from memhorizon.backends.tracking.records import StoredJob, StoredRun, encode_json, encode_samples
from memhorizon.core.meter import Meter
from memhorizon.core.run.job import Job, JobInfo, JobOutcome, JobResult
from memhorizon.core.run.versions import digest

_MEMORY_LOG = "memory.jsonl.gz"
_JOURNAL = "journal.jsonl.gz"
OPEN_SECONDS = 24 * 3600  # later, the model behind a URL may well be another
_ENDED = ("FINISHED", "FAILED")
# MLflow has no status for these. They lead a job's name, since its table cuts the end.
_MARKS = {"over_budget": "[over budget] ", "incomplete": "[incomplete] "}
_MAX_KEY_LENGTH = 235  # of a metric, or of a tag without our prefix


class SuiteRun:
    def __init__(self, mlflow: Connection, run: Run, *, resumed: bool) -> None:
        self.name: str = get_tag(run, "run")
        self.run_id: str = run.info.run_id
        self.resumed = resumed
        self._mlflow = mlflow
        self._run = run
        self.journal_path = mlflow.home.journal / f"{Path(self.run_id).name}.jsonl"
        self.activity_path = self.journal_path.with_suffix(".activity.json")

    @property
    def status(self) -> str:
        return str(self._run.info.status).lower()

    @property
    def is_open(self) -> bool:
        """Whether the same command would resume it."""
        return not get_tag(self._run, "closed") and time.time() <= float(
            get_tag(self._run, "open_until", "inf")
        )

    @property
    def job_count(self) -> int:
        added = len(self._additions.jobs) - len(self._additions.left_out)
        return int(self._run.data.params.get("jobs", 0)) + added

    def job_statuses(self) -> list[str]:
        latest = _latest_by_index(_children(self._mlflow, self.run_id))
        return [get_tag(run, "status") for at, run in latest.items() if at not in self._additions.left_out]

    @cached_property
    def _additions(self) -> Additions:
        return Additions.read(self._mlflow, self._run)

    @cached_property
    def _plan(self) -> dict[str, Any] | None:
        plan: dict[str, Any] | None = self._read_json("plan.json")
        return plan

    def _infos(self) -> list[JobInfo]:
        """Returns the jobs by their indexes, those that are left out included."""
        return [from_row(JobInfo, row) for row in (self._plan or {}).get("jobs", ())] + self._additions.jobs

    @cached_property
    def _job_names(self) -> JobNames:
        return JobNames(self._infos())

    def planned_jobs(self) -> dict[str, JobInfo]:
        """Returns the first job with each key."""
        return {info.job_key: info for info in reversed(self._infos())}

    def add_jobs(self, jobs: Sequence[JobInfo]) -> list[int]:
        """Adds jobs to the plan, and returns their indexes. One that is there already keeps its own."""
        infos = self._infos()
        known = {replace(info, options=None): index for index, info in enumerate(infos)}
        indexes = []
        for job in jobs:
            if (index := known.get(replace(job, options=None))) is None:
                index = len(infos)
                infos.append(job)
                self._additions.jobs.append(job)
            indexes.append(index)
        self._additions.left_out = sorted(set(self._additions.left_out) - set(indexes))
        self._additions.save(self._mlflow, self._run)
        return indexes

    def leave_out(self, indexes: Iterable[int] | None = None) -> None:
        """Takes added jobs out of the results until they are added again. By default it takes them all."""
        total = len(self._infos())
        added = set(range(total - len(self._additions.jobs), total))
        if chosen := added if indexes is None else added & set(indexes):
            self._additions.left_out = sorted(chosen | set(self._additions.left_out))
            self._additions.save(self._mlflow, self._run)

    def log_pick(self, decision: Pick) -> None:
        self._additions.pick = decision
        self._additions.save(self._mlflow, self._run)
        self._mlflow.log(self._run, pick=decision.pick or "", pick_outcome=decision.outcome)

    def read(self, deleted_jobs: Container[str] = ()) -> StoredRun | None:
        """Returns the run with its jobs, or None if it stopped before it had a plan."""
        if not self._plan:
            return None
        mlflow, run, additions, infos = self._mlflow, self._run, self._additions, self._infos()
        jobs = read_bundle(mlflow.artifact_path(run, BUNDLE), infos) if get_tag(run, "closed") else None
        counted = sorted(set(range(len(infos))) - set(additions.left_out))
        # The children are the record, and the bundle is only a copy.
        if jobs is None or any(not (id_ := jobs[i].mlflow_run_id) or id_ in deleted_jobs for i in counted):
            jobs = read_jobs(mlflow, self.run_id, infos)
        verdict, pick = get_tag(run, "verdict"), additions.pick
        if pick and self.status == "killed":
            pick = pick.interrupted()
        return StoredRun(
            self.name,
            get_tag(run, "suite"),
            self.run_id,
            self.status,
            run.info.start_time,
            [jobs[index] for index in counted],
            code=self._plan.get("versions", {}).get("code"),
            night=get_tag(run, "night") == "true",
            pinned_ms=int(get_tag(run, "pinned", 0)) or None,
            baseline=get_tag(run, "baseline") or None,
            verdict=verdict,
            changes=(verdict and self._read_json("changes.json")) or [],
            gate=self._plan.get("gate") and json.dumps(self._plan["gate"]),
            pick=json.dumps(pick.as_dict()) if pick else None,
        )

    def _read_json(self, name: str) -> Any:
        path = self._mlflow.artifact_path(self._run, name)
        return json.loads(path.read_bytes()) if path.is_file() else None

    def journal_lines(self) -> Iterator[bytes]:
        """Reads the journal in the home, or else the copy that the run stored when it was closed."""
        with suppress(FileNotFoundError), self.journal_path.open("rb") as file:
            yield from file
            return
        with (
            suppress(FileNotFoundError),
            gzip.open(self._mlflow.artifact_path(self._run, _JOURNAL)) as stored,
        ):
            yield from stored

    def logged_jobs(self, jobs: Mapping[int, JobInfo]) -> dict[int, StoredJob]:
        """Returns what an earlier attempt logged for the jobs with these indexes."""
        children = _latest_by_index(_children(self._mlflow, self.run_id)) if self.resumed else {}
        return {index: read_job(self._mlflow, info, children.get(index)) for index, info in jobs.items()}

    def log_job(
        self,
        index: int,
        job: Job,
        outcome: JobOutcome,
        result: JobResult | None,
        metrics: Mapping[str, float],
    ) -> None:
        """Logs a job as a child run. Its status is set last, so a half-written child is never read."""
        mlflow, info = self._mlflow, job.info
        tags = our_tags(job=index, job_key=info.job_key, status=outcome.status, logged=time.time_ns())
        tags |= our_tags(reused=str(outcome.reused).lower()) | {"mlflow.parentRunId": self.run_id}
        started = time.time() - (0 if outcome.reused else outcome.seconds or 0)
        name = _MARKS.get(outcome.status, "") + self._job_names.short(info)
        child = mlflow.create_run("job", name, tags, started, outcome.error or outcome.breaches)
        meter = asdict(result.meter) if result else None
        mlflow.save_artifact(child, "result.json", encode_json(asdict(outcome) | {"meter": meter}))
        if result:
            mlflow.save_artifact(child, "samples.parquet", encode_samples(result.samples))
        if result and result.memory_log:
            mlflow.save_artifact(child, _MEMORY_LOG, gzip.compress(result.memory_log.encode(), 6))
        params = asdict(info) | {"dtype": getattr(job.model, "dtype", None)}
        if job.memory_files:
            params["memory_dtype"] = getattr(job.models[-1], "dtype", None)
        mlflow.log(child, _loggable(metrics), params)
        mlflow.end_run(child, "FAILED" if outcome.error else "FINISHED")

    def log(self, metrics: Mapping[str, float], params: Mapping[str, object]) -> None:
        self._mlflow.log(self._run, _loggable(metrics), params)

    def log_summary(self, metrics: Mapping[str, float], tags: Mapping[str, str], description: str) -> None:
        """Logs the systems' results, under names of the form `METRIC.SYSTEM`.

        MLflow cannot delete a metric, so one of an earlier attempt that no longer holds becomes NaN.
        """
        logged = _loggable(metrics)
        earlier = {name for name in self._run.data.metrics if "." in name}
        logged += [(name, math.nan, 0) for name in earlier - {name for name, _, _ in logged}]
        self._mlflow.log(self._run, logged, None, **{_key(name): text for name, text in tags.items()})
        self._mlflow.describe(self._run, description)

    def log_verdict(self, verdict: str, baseline: str | None, changes: list[dict[str, Any]]) -> None:
        self._mlflow.save_artifact(self._run, "changes.json", encode_json(changes))
        self._mlflow.log(self._run, baseline=baseline or "", verdict=verdict)

    def heartbeat(self) -> None:
        """Sends a heartbeat, which shows other homes on a shared MLflow that this driver is alive."""
        if self._mlflow.remote:
            self._mlflow.log(self._run, heartbeat=round(time.time()))

    def end(self, status: str) -> None:
        """Ends the run with one child for each job. Interrupted and superseded ones go to MLflow's bin."""
        children = _children(self._mlflow, self.run_id)
        latest = {child.info.run_id for child in _latest_by_index(children).values()}
        with self._mlflow.service_errors():
            for child in children:
                if child.info.status == "RUNNING":
                    self._mlflow.end_run(child, "KILLED")
                if child.info.run_id not in latest:
                    self._mlflow.client.delete_run(child.info.run_id)
        self._mlflow.end_run(self._run, status)

    def attach_dashboard(self, dashboard: bytes) -> None:
        self._mlflow.save_artifact(self._run, "dashboard.html", dashboard)

    def leave_open(self) -> None:
        """Lets the same command fill the run's gaps, for a day from the first time that it ended."""
        if not get_tag(self._run, "open_until"):
            self._mlflow.log(self._run, open_until=round(time.time() + OPEN_SECONDS))

    def close(self) -> None:
        """Makes the run's results final. Until then, the same command resumes it."""
        bundle = encode_bundle(read_jobs(self._mlflow, self.run_id, self._infos()))
        self._mlflow.save_artifact(self._run, BUNDLE, bundle)
        if self.journal_path.is_file():
            journal = without_private_replies(self.journal_path.read_bytes())
            self._mlflow.save_artifact(self._run, _JOURNAL, gzip.compress(journal, 6))
        self._mlflow.log(self._run, closed="true")
        self.journal_path.unlink(missing_ok=True)

    def discard(self) -> None:
        """Ends a run that cannot go on. One that holds no job goes to MLflow's bin."""
        self.end("KILLED")
        if not _children(self._mlflow, self.run_id):
            with self._mlflow.service_errors():
                self._mlflow.client.delete_run(self.run_id)
            self.journal_path.unlink(missing_ok=True)


def _loggable(metrics: Mapping[str, float]) -> list[tuple[str, float, int]]:
    """Returns the finite metrics, under names that MLflow takes."""
    renamed = {_key(name): value for name, value in metrics.items()}
    return [(name, value, 0) for name, value in renamed.items() if math.isfinite(value)]


def _key(name: str) -> str:
    """Replaces the punctuation that MLflow refuses. A long name ends in a hash, and so stays distinct."""
    key = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("_.")
    return key if len(key) <= _MAX_KEY_LENGTH else f"{key[: _MAX_KEY_LENGTH - 9]}_{digest(name)[:8]}"


def _children(mlflow: Connection, run_id: str) -> list[Run]:
    return mlflow.search({"mlflow.parentRunId": run_id} | our_tags(kind="job"))


def _latest_by_index(children: Iterable[Run]) -> dict[int, Run]:
    """Returns the last fully logged attempt at each job, by its index in the plan."""
    ended = [run for run in children if run.info.status in _ENDED]
    ended.sort(key=lambda run: int(get_tag(run, "logged", 0)))
    return {int(get_tag(run, "job")): run for run in ended}


def read_jobs(mlflow: Connection, run_id: str, infos: Sequence[JobInfo]) -> list[StoredJob]:
    children = _latest_by_index(_children(mlflow, run_id))
    return [read_job(mlflow, info, children.get(index)) for index, info in enumerate(infos)]


def read_job(mlflow: Connection, info: JobInfo, run: Run | None) -> StoredJob:
    """Reads a child run. One that is absent, half-written or damaged has the status `missing`."""
    if run is None or run.info.status not in _ENDED:
        return StoredJob(info)
    try:
        row = json.loads(mlflow.artifact_path(run, "result.json").read_bytes())
        if row["meter"] is None:
            return StoredJob(info, run.info.run_id, from_row(JobOutcome, row))
        samples = pq.ParquetFile(mlflow.artifact_path(run, "samples.parquet")).read()
    except (OSError, ValueError) as error:
        return StoredJob(info, run.info.run_id, JobOutcome("missing", f"its files cannot be read: {error}"))
    outcome, meter = from_row(JobOutcome, row), from_row(Meter, row["meter"])
    return StoredJob(info, run.info.run_id, outcome, meter, samples, lambda: read_memory_log(mlflow, run))


def read_memory_log(mlflow: Connection, run: Run) -> str:
    """Returns a job's memory log, or "" if it is absent or damaged: no score depends on it."""
    try:
        return gzip.decompress(mlflow.artifact_path(run, _MEMORY_LOG).read_bytes()).decode()
    except (OSError, EOFError, zlib.error):
        return ""
