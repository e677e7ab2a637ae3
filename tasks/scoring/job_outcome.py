"""Scores a job's free answers and decides how the job ended.

This is the driver's work and not the job's, so that a new judge needs no new answers.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from memhorizon.core.run.job import ACCURACY_REFERENCE, Job, JobOutcome, JobResult
from memhorizon.core.sample import RETRYABLE
from memhorizon.tasks.scoring.official.scoring import OfficiallyScoredShard, judge_officially, with_deviations

if TYPE_CHECKING:
    from memhorizon.tasks.scoring.judge.llm import LLMJudge


def score_job(
    job: Job, result: JobResult, judge: "LLMJudge | None", *, regrade: bool
) -> tuple[JobResult, JobOutcome]:
    """Without `regrade`, the grades that the same scorer gave before stand."""
    samples, own = result.samples, judge and judge.for_job(job.info.job_key)
    official = job.shard if isinstance(job.shard, OfficiallyScoredShard) else None
    if own and official and official.protocol.judges:
        samples = judge_officially(official.protocol, samples, own, regrade=regrade)
    elif any(sample.rule for sample in samples):  # the scorer takes a while to import
        from memhorizon.tasks.scoring.offline import OfflineScorer
        from memhorizon.tasks.scoring.scorer import rescore, with_false_passes

        scorer = own or OfflineScorer()
        samples = rescore(samples, scorer, regrade=regrade)
        # The reference is asked every question, so the scorer is tested once on each.
        if job.info.system == ACCURACY_REFERENCE:
            samples = with_false_passes(samples, scorer)
    if official:
        samples = with_deviations(job, official, samples, own.spec if own else None)
    scored = replace(result, samples=samples)
    return scored, replace(outcome_of(job, scored), judge_cost=own.spent if own else None)


def outcome_of(job: Job, result: JobResult) -> JobOutcome:
    """Returns how a job ended, by its meter and its samples as they are scored so far."""
    samples = result.samples
    breaches = "" if job.system.role == "reference" else "; ".join(result.meter.breaches(job.budget))
    status, error = "over_budget" if breaches else "finished", None
    if gaps := [sample for sample in samples if sample.status in RETRYABLE]:
        status = "incomplete"
        error = f"{len(gaps)} of {len(samples)} samples have no score; the first: {gaps[0].detail}"
    return JobOutcome(
        status,
        error,
        breaches or None,
        seconds=result.seconds,
        worker=result.worker,
        device=result.device,
        hardware=result.hardware,
        chunk=result.chunk,
    )
