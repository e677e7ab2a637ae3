"""Writes each job's result to the outbox as it arrives, and logs it to MLflow in a background thread."""

import functools
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from memhorizon.backends.hardware import Hardware
from memhorizon.backends.models.endpoint.gateway.batch import cap_name
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.tracking.outbox import Outbox
from memhorizon.backends.tracking.suite_run import SuiteRun
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.errors import ServiceError
from memhorizon.core.run.job import Job, JobFailure, JobOutcome, JobResult
from memhorizon.core.run.patience import patience_seconds
from memhorizon.core.run.progress import ProgressListener
from memhorizon.tasks.planning.plan import Plan
from memhorizon.tasks.planning.reuse import for_hardware, is_pinned
from memhorizon.tasks.scoring.job_outcome import score_job

if TYPE_CHECKING:
    from memhorizon.tasks.scoring.judge.llm import LLMJudge

_HEARTBEAT_SECONDS = 60
_RETRY_SECONDS = 2
_MAX_JUDGED_AT_ONCE = 64  # jobs


@dataclass(eq=False)
class _Unlogged:
    """A result that MLflow does not have yet."""

    job: Job
    result: JobResult | JobFailure
    reused: bool = False
    just_run: bool = False
    in_memory_only: bool = False
    outcome: JobOutcome | None = None  # set once it has been judged
    judging: threading.Thread | None = None
    judging_error: Exception | None = None


class Recorder:
    """Records a run's results. A job that a sweep plans twice is run once, and logged under each index."""

    def __init__(
        self,
        plan: Plan,
        suite_run: SuiteRun,
        tracker: Tracker,
        progress: ProgressListener,
        judge: "LLMJudge | None",
        gateway: Gateway,
        hardware: Callable[[], Sequence[Hardware]],
        *,
        fresh: bool,
    ) -> None:
        """`hardware` describes this run's workers. It is called only if a result might be reused."""
        self.failed = 0
        self._tracker, self._fresh = tracker, fresh
        self._plan, self._suite_run, self._progress = plan, suite_run, progress
        self._judge, self._gateway, self._hardware = judge, gateway, functools.cache(hardware)
        self._outbox = Outbox(tracker.mlflow.home, suite_run.run_id)
        # By job key, the jobs that are still to be logged, with their indexes in the run.
        self._to_log: dict[str, deque[tuple[int, Job]]] = {}
        self._unlogged: list[_Unlogged] = []
        self._outage: ServiceError | None = None
        self._paused_at: float | None = None
        self._crash: Exception | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._log_continually, daemon=True)

    def queue(self, jobs: Mapping[int, Job]) -> list[Job]:
        """Takes jobs by their indexes in the run, and returns those for which no result is stored."""
        logged = self._suite_run.logged_jobs({index: job.info for index, job in jobs.items()})
        by_key: dict[str, dict[int, Job]] = defaultdict(dict)
        for index, job in jobs.items():
            by_key[job.info.job_key][index] = job
        unfinished = []
        for key, same in by_key.items():
            first, job = next(iter(same.items()))
            stored, self._to_log[key] = logged[first], deque(same.items())
            done = all(logged[index].outcome.status in ("finished", "over_budget") for index in same)
            waiting = None if done else self._outbox.get(key)
            if job.billed_model:  # another home, with another journal, may have begun the run
                unknown = max(0.0, stored.outcome.spent - self._spent_on(job))
                self._gateway.caps[cap_name(job.billed_model)].charge(key, unknown)
            if waiting and waiting.meter.unanswered:
                waiting = None
            if done:
                continue
            if result := waiting or stored.complete_result():
                self._unlogged.append(_Unlogged(job, result))
            elif not self._fresh and (result := self._from_earlier_run(job)):
                self._unlogged.append(_Unlogged(job, result, reused=True))
            else:
                unfinished.append(job)
        self._progress.queued(unfinished, len(by_key) - len(unfinished))
        return unfinished

    def _from_earlier_run(self, job: Job) -> JobResult | None:
        if not is_pinned(job):
            return None
        result = self._tracker.find_result(job.info) or self._outbox.get_from_any_run(job.info.job_key)
        return result and for_hardware(job, result, () if job.billed_model else self._hardware())

    def _spent_on(self, job: Job) -> float:
        billed = job.billed_model
        return self._gateway.caps[cap_name(billed)].by_job[job.info.job_key] if billed else 0.0

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, Exception):  # the jobs that did end are logged, except after Ctrl-C
            with suppress(Exception):
                self.wait_until_logged()
        self._stop.set()
        self._thread.join(2 if kind is KeyboardInterrupt else 10)
        if kind:
            with suppress(ServiceError):  # the next command then marks it
                self._suite_run.end("KILLED")

    def add(self, job: Job, result: JobResult | JobFailure) -> None:
        if isinstance(result, JobFailure) and job.billed_model:
            self._gateway.cancel(job.info.job_key, cap_name(job.billed_model))
        on_disk = isinstance(result, JobFailure) or self._write_to_outbox(job, result)
        self._unlogged.append(_Unlogged(job, result, just_run=True, in_memory_only=not on_disk))

    def has_room(self) -> bool:
        """Returns whether the disk or MLflow can take a result. Raises once neither could for too long."""
        if self._crash:
            raise self._crash
        outage = self._outage
        if outage is None or not any(entry.in_memory_only for entry in list(self._unlogged)):
            self._paused_at = None
            return True
        self._paused_at = self._paused_at or time.monotonic()
        if time.monotonic() - self._paused_at >= patience_seconds():
            raise outage
        return False

    def backlog(self) -> int:
        """Returns the number of results that MLflow does not have yet."""
        return len(self._unlogged)

    def finish(self) -> None:
        """Ends the run in MLflow once every result is there. Raises ServiceError while MLflow is away."""
        if self._unlogged:
            self._progress.stage("scoring and recording the last results")
        self.wait_until_logged()
        self._gateway.check()
        if summary := self._gateway.summary():
            self._progress.note(summary)
        self._suite_run.end("FAILED" if self.failed else "FINISHED")
        self._outbox.clear()

    def wait_until_logged(self) -> None:
        """Raises ServiceError while MLflow is away."""
        while self._unlogged:
            if error := self._crash or self._outage:
                raise error
            time.sleep(0.02)

    def _write_to_outbox(self, job: Job, result: JobResult) -> bool:
        with suppress(OSError):
            self._outbox.put(job.info.job_key, result)
            return True
        return False

    def _log_continually(self) -> None:
        heartbeat_at, entry = time.monotonic(), None
        try:
            while not self._stop.wait(0 if entry else 0.02):
                if time.monotonic() - heartbeat_at > _HEARTBEAT_SECONDS:
                    heartbeat_at = time.monotonic()
                    with suppress(ServiceError):
                        self._suite_run.heartbeat()
                if entry := self._next_to_log():
                    self._log(entry)
        except Exception as error:
            self._crash = error

    def _next_to_log(self) -> _Unlogged | None:
        """Returns a result that has been scored. A judge gets several jobs at once, to keep it busy."""
        entries = self._unlogged[:_MAX_JUDGED_AT_ONCE]
        if not self._judge:
            return entries[0] if entries else None
        for entry in entries:
            if not (entry.judging or entry.outcome):
                entry.judging = threading.Thread(target=self._score, args=(entry,), daemon=True)
                entry.judging.start()
        return next((entry for entry in entries if entry.outcome or entry.judging_error), None)

    def _log(self, entry: _Unlogged) -> None:
        from memhorizon.analysis.mlflow_metrics import job_metrics  # the first job need not wait for Polars

        key = entry.job.info.job_key
        if not (entry.outcome or entry.judging):
            self._score(entry)
        try:
            if (outcome := entry.outcome) is None:
                failure, entry.judging, entry.judging_error = entry.judging_error, None, None
                raise failure or AssertionError
            result = entry.result if isinstance(entry.result, JobResult) else None
            while waiting := self._to_log[key]:
                self._suite_run.log_job(*waiting[0], outcome, result, job_metrics(result) if result else {})
                waiting.popleft()
        except ServiceError as error:
            if not self._outage:
                self._progress.note(f"{error}; results wait until it is back")
            self._outage = ServiceError(f"{error}. Once it is back, the same command goes on from there")
            self._outage.__cause__ = error  # by which a full disk is recognised
            self._unlogged.append(entry)  # MLflow may refuse this one alone
            self._unlogged.remove(entry)  # from its first place
            self._stop.wait(_RETRY_SECONDS)
            return
        self._outbox.remove(key)
        self.failed += outcome.status in ("failed", "incomplete")
        if entry.just_run:
            self._progress.ended(entry.job, outcome)
        self._outage = None
        self._unlogged.remove(entry)

    def _score(self, entry: _Unlogged) -> None:
        job, result, judge = entry.job, entry.result, self._plan.suite.judge
        if isinstance(result, JobFailure):
            entry.outcome = JobOutcome("failed", error=result.error, spent=self._spent_on(job))
            return
        # The model behind a judge's URL may have changed since another run. This run's grades are in the
        # journal, from which the job's whole `judge_cost` is metered again.
        regrade = bool(judge and not (entry.reused and judge.options["version"]))
        try:
            entry.result, outcome = score_job(job, result, self._judge, regrade=regrade)
            entry.outcome = replace(outcome, reused=entry.reused, spent=self._spent_on(job))
        except Exception as error:
            entry.judging_error = error
