"""Decides whether a result of an earlier run can stand in for a job with the same key."""

from collections.abc import Sequence
from dataclasses import replace

from memhorizon.backends.hardware import Hardware
from memhorizon.core.run.job import Job, JobResult
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.benchmarks.logs.written import writer_of
from memhorizon.tasks.benchmarks.tau2.rollout import user_of


def is_pinned(job: Job) -> bool:
    """Returns False if the job calls a service with no `version`, which may have changed behind its URL."""
    if writer_of(job.shard):  # a new run's questions may differ, and all its systems must have the same
        return False
    endpoints = [model for model in (*job.models, user_of(job.shard)) if isinstance(model, Endpoint)]
    return all(model.version for model in endpoints) and all(
        part.build().has_fixed_version() for part in job.system.stores
    )


def for_hardware(job: Job, result: JobResult, workers: Sequence[Hardware]) -> JobResult | None:
    """Returns the result as it can be reused on these workers, or None if the job has to be timed again.

    What depends on the hardware is dropped unless that is known to be the same. An endpoint's is never known,
    nor is that of a cluster whose `workers` have yet to be allocated.
    """
    if job.billed_model or not workers:
        return _without_timings(result)
    if any(_ran_on(job, result, worker) for worker in workers):
        return result
    return None if job.timings else _without_timings(result)


def _ran_on(job: Job, result: JobResult, worker: Hardware) -> bool:
    if result.hardware != worker.machine:
        return False
    if worker.gpus and getattr(job.model, "device", None) != "cpu":
        return result.device in worker.gpus
    return result.device.startswith("cpu")


def _without_timings(result: JobResult) -> JobResult:
    return replace(result, meter=result.meter.without_timings(), hardware=None)
