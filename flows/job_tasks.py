"""The Prefect task of each job, whose state says how the job ended."""

from collections.abc import Mapping
from typing import Any

from prefect import State, get_run_logger
from prefect.states import Completed, Failed

from memhorizon.backends.orchestration.prefect_log import outcome_reason
from memhorizon.backends.orchestration.remote_call import JobError, RemoteCall
from memhorizon.backends.orchestration.steps import named, step, submit_independent
from memhorizon.backends.tracking.job_names import JobNames, full_name
from memhorizon.core.run.bundle import JobBundle, jobs_of
from memhorizon.core.run.job import Job, JobInfo, JobOutcome
from memhorizon.tasks.scoring.job_outcome import outcome_of

OVER_BUDGET = "OverBudget"  # the name of a completed state: going over budget is not a failure


class JobTasks:
    """Starts the tasks of a run's jobs."""

    # Prefect would walk through a `__dict__`.
    __slots__ = ("_names", "_statuses")

    def __init__(self, names: JobNames) -> None:
        self._names = names
        self._statuses: dict[str, str] = {}  # what the tasks have shown, by job key

    def submit(self, work: Job | JobBundle, call: RemoteCall) -> object:
        """Starts a task for each job of the work, and returns the future of the first."""
        futures = [
            submit_independent(
                named(job_task, self._names.short(job.info)), _JobCall(job, call, place, self._statuses)
            )
            for place, job in enumerate(jobs_of(work))
        ]
        return futures[0]

    def show_other_faults(self, faults: Mapping[JobInfo, JobOutcome]) -> None:
        """Adds a task for each fault that no task shows: that of a stored result, or of a judge."""
        for info, outcome in faults.items():
            if (shown := self._statuses.get(info.job_key)) != outcome.status:
                name = f"{self._names.short(info)} ({'scoring' if shown else 'stored result'})"
                named(fault_task, name)(outcome, return_state=True)
                self._statuses[info.job_key] = outcome.status


class _JobCall:
    __slots__ = ("call", "job", "place", "statuses")

    def __init__(self, job: Job, call: RemoteCall, place: int, statuses: dict[str, str]) -> None:
        self.job, self.call, self.place, self.statuses = job, call, place, statuses


@step
def job_task(work: _JobCall) -> State[Any]:
    """Runs one job on a Dask worker, with the others of its bundle."""
    logger, info = get_run_logger(), work.job.info
    logger.info("running %s", full_name(info))
    try:
        outcome = outcome_of(work.job, work.call.run(work.place))
    except JobError as error:
        logger.error("%s", error)
        outcome = JobOutcome("failed", str(error))
    work.statuses[info.job_key] = outcome.status
    return _state(outcome)


@step
def fault_task(outcome: JobOutcome) -> State[Any]:
    return _state(outcome)


def _state(outcome: JobOutcome) -> State[Any]:
    reason = outcome_reason(outcome)
    if outcome.status == "finished":
        return Completed()
    if outcome.status == "over_budget":
        return Completed(name=OVER_BUDGET, message=reason)
    return Failed(name=outcome.status.capitalize(), message=reason)
