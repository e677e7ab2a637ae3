"""Logs each job's result to MLflow as it arrives."""

from collections import defaultdict
from collections.abc import Sequence

from memhorizon.analysis.headline import job_metrics
from memhorizon.backends.tracking import Outcome, Tracker
from memhorizon.core.job import Job, JobResult


class Listener:
    """Hears how a run is going. This one ignores it."""

    def stage(self, text: str) -> None: ...

    def queued(self, jobs: Sequence[Job], reused: int) -> None: ...

    def started(self, workers: int) -> None: ...

    def ended(self, job: Job, outcome: Outcome) -> None: ...


class Recorder:
    """A sweep can plan the same job more than once. It is run once, and logged in each of its places."""

    def __init__(self, tracker: Tracker, run_id: str, jobs: Sequence[Job], listener: Listener) -> None:
        self.listener = listener
        self.failed = 0
        self._tracker = tracker
        self._run_id = run_id
        self._places: dict[str, list[tuple[int, Job]]] = defaultdict(list)
        for index, job in enumerate(jobs):
            self._places[job.info.job_key].append((index, job))

    def pending(self, *, fresh: bool) -> list[Job]:
        """Logs the results that can be reused, and returns the jobs that are left."""
        left = []
        for (_, job), *_ in self._places.values():
            if result := None if fresh else self._tracker.earlier_result(job.info):
                self._log(job, result, reused=True)
            else:
                left.append(job)
        self.listener.queued(left, len(self._places) - len(left))
        return left

    def record(self, job: Job, result: JobResult | str) -> None:
        """Takes a job's result, or the text of its error."""
        self.failed += isinstance(result, str)
        self.listener.ended(job, self._log(job, result, reused=False))

    def _log(self, job: Job, result: JobResult | str, *, reused: bool) -> Outcome:
        if isinstance(result, str):
            outcome, kept = Outcome("failed", error=result), None
        else:
            breaches = "" if job.system.role == "reference" else "; ".join(result.meter.breaches(job.budget))
            status = "over_budget" if breaches else "finished"
            outcome, kept = (
                Outcome(status, None, breaches or None, reused, result.seconds, result.worker, result.device),
                result,
            )
        for index, planned in self._places[job.info.job_key]:
            self._tracker.log_job(
                self._run_id, index, planned, outcome, kept, job_metrics(kept) if kept else {}
            )
        return outcome
