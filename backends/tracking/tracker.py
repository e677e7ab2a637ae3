"""Starts, resumes and reads the runs of suites."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import chain, count
from typing import Any

from mlflow.entities import Run, ViewType

from memhorizon.backends.tracking.connection import Connection, get_tag, our_tags
from memhorizon.backends.tracking.driver_lock import driver_is_alive
from memhorizon.backends.tracking.records import StoredRun, encode_json
from memhorizon.backends.tracking.suite_run import SuiteRun, read_job
from memhorizon.core.errors import require, unknown_name
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import JobInfo, JobResult

_HEARTBEAT_TIMEOUT = 900  # seconds, after which a driver in another home counts as dead


class Tracker:
    def __init__(self, home: Home) -> None:
        self.mlflow = Connection(home)
        self._end_abandoned_runs()

    def open_run(
        self,
        suite: str,
        jobs: Sequence[JobInfo],
        details: Mapping[str, Any],
        *,
        signature: str,
        lease: str,
        night: bool = False,
    ) -> SuiteRun:
        """Resumes the interrupted run with this signature, or else starts one under a new name."""
        mlflow, now = self.mlflow, round(time.time())
        with mlflow.lock():
            run = self.find_interrupted(signature)
            resumed = run is not None
            if run:
                mlflow.log(run, lease=lease, heartbeat=now)
                mlflow.client.update_run(run.info.run_id, "RUNNING")
            else:
                name = self._new_name(suite)
                tags = our_tags(run=name, suite=suite, signature=signature, night=str(night).lower())
                run = mlflow.create_run("suite", name, tags | our_tags(lease=lease, heartbeat=now))
        if not resumed or not mlflow.artifact_path(run, "plan.json").is_file():
            infos = [asdict(job) for job in jobs]
            keys = "model", "budget", "system"
            labels = {key: ", ".join(dict.fromkeys(info[key] for info in infos)) for key in keys}
            mlflow.log(run, params=labels | {"jobs": len(jobs)})
            mlflow.save_artifact(run, "plan.json", encode_json({**details, "jobs": infos}))
        return SuiteRun(mlflow, run, resumed=resumed)

    def find_interrupted(self, signature: str) -> Run | None:
        """Returns the newest run with this signature, if its driver died before closing it."""
        for run in self._suite_runs(signature=signature):
            if not SuiteRun(self.mlflow, run, resumed=True).is_open:
                return None
            if not self.is_alive(run):
                return run
        return None

    def find_run(self, name: str | None) -> SuiteRun:
        """Returns the run of this name, or else the newest."""
        runs = {get_tag(run, "run"): run for run in self._suite_runs()}
        require(runs, f"there are no runs in {self.mlflow.home.path}; start with `memhorizon run smoke`")
        if name is not None and name not in runs:
            raise unknown_name("run", name, list(runs)[:20])
        return SuiteRun(self.mlflow, runs[name or next(iter(runs))], resumed=True)

    def progress_of_running(self) -> dict[str, tuple[int, str | None]]:
        """Returns, for each run in progress, what changes whenever it has more to show."""
        self._end_abandoned_runs()
        running = (run for run in self._suite_runs() if run.info.status == "RUNNING")
        return {
            get_tag(run, "run"): (
                len(SuiteRun(self.mlflow, run, resumed=True).job_statuses()),
                get_tag(run, "additions"),
            )
            for run in running
        }

    def find_result(self, job: JobInfo) -> JobResult | None:
        """Returns the newest complete result under the job's key, of those stored before the first call."""
        results = (
            read_job(self.mlflow, job, run).complete_result() for run in self._job_runs_by_key[job.job_key]
        )
        return next(filter(None, results), None)

    @cached_property
    def _job_runs_by_key(self) -> dict[str, list[Run]]:
        runs = defaultdict(list)  # one search for each job would take longer with every job stored
        for run in self.mlflow.search(our_tags(kind="job")):
            runs[get_tag(run, "job_key")].append(run)
        return runs

    def set_baseline(self, name: str) -> None:
        """Makes a run its suite's baseline."""
        with self.mlflow.lock():  # or `gc` could remove it meanwhile
            runs = {get_tag(run, "run"): run for run in self._suite_runs()}
            if name not in runs:
                raise unknown_name("run", name, list(runs)[:20])
            # The newest pin counts, even if another machine's clock is ahead.
            last_pin = max(int(get_tag(run, "pinned", 0)) for run in runs.values())
            self.mlflow.log(runs[name], pinned=max(round(time.time() * 1000), last_pin + 1))

    def runs(self) -> Iterator[StoredRun]:
        """Returns every run of a suite, newest first."""
        mlflow = self.mlflow
        deleted = {run.info.run_id for run in mlflow.search(our_tags(kind="job"), ViewType.DELETED_ONLY)}
        return filter(None, (SuiteRun(mlflow, run, resumed=True).read(deleted) for run in self._suite_runs()))

    def _new_name(self, suite: str) -> str:
        stem = f"{suite}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
        taken = {get_tag(run, "run") for run in self.mlflow.search(our_tags(kind="suite"), ViewType.ALL)}
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        return next(name for name in names if name not in taken)

    def _suite_runs(self, **tags: str) -> list[Run]:
        runs = self.mlflow.search(our_tags(kind="suite", **tags))
        # Two homes that share a server can choose one name in the same second.
        names: set[str] = set()
        for run in reversed(runs):
            if get_tag(run, "run") in names:
                run.data.tags["memhorizon.run"] += f"-{run.info.run_id[:6]}"
            names.add(get_tag(run, "run"))
        return runs

    def is_alive(self, run: Run) -> bool:
        alive = driver_is_alive(self.mlflow.home, get_tag(run, "lease", ""))
        if alive is None and self.mlflow.remote and run.info.status != "KILLED":
            return time.time() - int(get_tag(run, "heartbeat", 0)) < _HEARTBEAT_TIMEOUT
        return bool(alive)

    def _end_abandoned_runs(self) -> None:
        """Marks as killed the runs whose driver died without ending them."""
        with self.mlflow.lock():
            for listed in self._suite_runs():
                # A driver ends its run before it frees its lock, so the status is read again after the lock.
                if listed.info.status == "RUNNING" and not self.is_alive(listed):
                    run = self.mlflow.client.get_run(listed.info.run_id)
                    if run.info.status == "RUNNING":
                        SuiteRun(self.mlflow, run, resumed=True).end("KILLED")
