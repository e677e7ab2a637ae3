"""Logs each job's result to MLflow as it arrives."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from memhorizon.analysis.headline import job_metrics
from memhorizon.backends.tracking import Outcome, Tracker
from memhorizon.core.job import CEILING, Job, JobResult
from memhorizon.core.sample import RETRIED
from memhorizon.tasks.scoring.verdicts import Scorer, rescored, with_false_passes


class Listener:
    """Hears how a run is going. This one ignores it."""

    def stage(self, text: str) -> None: ...

    def mended(self, file: str, repairs: Mapping[str, int]) -> None: ...

    def queued(self, jobs: Sequence[Job], reused: int) -> None: ...

    def started(self, workers: int) -> None: ...

    def ended(self, job: Job, outcome: Outcome) -> None: ...


class Recorder:
    """A sweep can plan the same job more than once. It is run once, and logged in each of its places."""

    def __init__(
        self, tracker: Tracker, run_id: str, jobs: Sequence[Job], listener: Listener, scorer: Scorer
    ) -> None:
        self.listener = listener
        self.failed = 0
        self._scorer = scorer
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
        self.listener.ended(job, self._log(job, result, reused=False))

    def _log(self, job: Job, result: JobResult | str, *, reused: bool) -> Outcome:
        outcome, kept = (
            (Outcome("failed", error=result), None)
            if isinstance(result, str)
            else self._judged(job, result, reused)
        )
        self.failed += outcome.status in ("failed", "incomplete")
        for index, planned in self._places[job.info.job_key]:
            self._tracker.log_job(
                self._run_id, index, planned, outcome, kept, job_metrics(kept) if kept else {}
            )
        return outcome

    def _judged(self, job: Job, result: JobResult, reused: bool) -> tuple[Outcome, JobResult]:
        """Free answers are judged here and not in the job, so a new judge needs no new answers."""
        before = self._scorer.spent
        samples = rescored(result.samples, self._scorer)
        if job.info.system == CEILING:  # it is asked every question, so the scorer is tested once on each
            samples = with_false_passes(samples, self._scorer)
        gaps = [sample for sample in samples if sample.status in RETRIED]
        breaches = "" if job.system.role == "reference" else "; ".join(result.meter.breaches(job.budget))
        outcome = Outcome(
            status="incomplete" if gaps else "over_budget" if breaches else "finished",
            error=f"{len(gaps)} of {len(samples)} samples have no score; the first: {gaps[0].detail}"
            if gaps
            else None,
            breaches=breaches or None,
            reused=reused,
            seconds=result.seconds,
            worker=result.worker,
            device=result.device,
            judge_cost=None if before is None else (self._scorer.spent or 0) - before,
        )
        return outcome, replace(result, samples=samples)
