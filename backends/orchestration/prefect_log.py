"""Copies a run's progress to the log that Prefect's UI shows."""

import logging
from collections.abc import Sequence
from contextvars import Context, copy_context

from prefect import get_run_logger
from prefect.context import FlowRunContext

from memhorizon.backends.tracking.job_names import JobNames
from memhorizon.core.run.job import Job, JobFailure, JobOutcome
from memhorizon.core.run.progress import Activity, ProgressListener

_LEVELS = {"finished": logging.INFO, "over_budget": logging.WARNING}


def outcome_reason(outcome: JobOutcome) -> str:
    """Returns one line on why a job did not simply finish, or "" if it did."""
    error = JobFailure(outcome.error or "").reason if outcome.status == "failed" else outcome.error
    return "; ".join(filter(None, [error, outcome.breaches]))


class PrefectLog(ProgressListener):
    """Passes progress on to another listener, and logs it to the task that reports it, or to the flow run."""

    def __init__(self, listener: ProgressListener, names: JobNames) -> None:
        self._listener, self._names = listener, names
        self._flow_context: Context | None = None

    def attach_to_flow_run(self) -> None:
        """Makes the calling flow run the one that other threads log to."""
        self._flow_context = copy_context()

    def log(self, text: str, level: int = logging.INFO) -> None:
        """Logs to Prefect alone."""

        def emit() -> None:
            get_run_logger().log(level, "%s", text)

        if FlowRunContext.get():
            emit()
        elif self._flow_context:  # Prefect's address is in the context too
            self._flow_context.copy().run(emit)

    def stage(self, text: str) -> None:
        self._listener.stage(text)
        self.log(text)

    def note(self, text: str) -> None:
        self._listener.note(text)
        self.log(text)

    def queued(self, jobs: Sequence[Job], reused: int) -> None:
        self._listener.queued(jobs, reused)
        self.log(f"{len(jobs)} jobs to run, {reused} reused")

    def active(self, activity: Activity) -> None:
        self._listener.active(activity)

    def ended(self, job: Job, outcome: JobOutcome) -> None:
        self._listener.ended(job, outcome)
        parts = self._names.short(job.info), outcome.status.replace("_", " "), outcome_reason(outcome)
        self.log(": ".join(filter(None, parts)), _LEVELS.get(outcome.status, logging.ERROR))
