"""The Prefect flow that runs a suite. `launch.py` starts the services for it, and calls it."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from prefect import State, flow
from prefect.client.orchestration import get_client
from prefect.runtime import flow_run
from prefect.states import Completed

from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.orchestration.crashed_runs import RUN_FLOW
from memhorizon.backends.orchestration.dispatcher import Dispatcher
from memhorizon.backends.orchestration.driver import Driver
from memhorizon.backends.orchestration.steps import job_threads, step, with_retries
from memhorizon.backends.tracking.job_names import JobNames
from memhorizon.backends.tracking.suite_run import SuiteRun
from memhorizon.core.errors import InputError
from memhorizon.core.run.bundle import JobBundle, jobs_of
from memhorizon.core.run.job import Job, JobFailure, JobInfo, JobOutcome, JobResult
from memhorizon.flows.job_tasks import OVER_BUDGET, JobTasks
from memhorizon.flows.train import train_missing_weights
from memhorizon.tasks.bundles.run import run_work
from memhorizon.tasks.monitor import RunMonitor
from memhorizon.tasks.planning.draws import reserve_plan
from memhorizon.tasks.planning.job_order import job_queues
from memhorizon.tasks.planning.plan import Plan
from memhorizon.tasks.planning.provenance import run_details, run_signature
from memhorizon.tasks.planning.reuse import is_pinned
from memhorizon.tasks.planning.stored_weights import with_stored_weights
from memhorizon.tasks.recorder import Recorder
from memhorizon.tasks.run_services import check_judge, open_gateway, pilot_path

if TYPE_CHECKING:
    from memhorizon.analysis.results import Results


class JobsFailedError(Exception):
    """Marks the flow run as failed in Prefect. The jobs' own errors are in MLflow."""


class _OutOfTimeError(Exception):
    pass


class Night(NamedTuple):
    """How a night looks for regressions."""

    min_effect: float
    has_reserve: bool


class Run:
    """A plan to run, and what the flow has made of it, which stays here even if Prefect goes away."""

    # Prefect would store a `__dict__`.
    __slots__ = (
        "fresh",
        "gateway",
        "is_cut_short",
        "job_tasks",
        "mlflow_run",
        "night",
        "placement",
        "plan",
        "results",
    )
    gateway: Gateway
    mlflow_run: SuiteRun
    results: "Results"

    def __init__(self, plan: Plan, placement: Placement, *, fresh: bool, night: Night | None = None) -> None:
        self.plan, self.placement = plan, placement
        self.fresh, self.night = fresh, night
        self.job_tasks = JobTasks(JobNames([job.info for job in plan.jobs]))
        self.is_cut_short = False  # by a limit, so that the same command would add to it

    def close(self) -> None:
        """Marks the run as complete. Until then, the same command resumes it."""
        self.mlflow_run.close()


@flow(name=RUN_FLOW, task_runner=job_threads(), persist_result=False, validate_parameters=False)
def run_suite(run: Run, driver: Driver, lease: str) -> State[Any]:
    """Runs a suite. By its `lease`, a later command tells whether this flow's driver was killed."""
    driver.progress.attach_to_flow_run()
    train_missing_weights(run.plan.trainings, driver, run.plan.suite.bounds)
    with ExitStack() as services, open_run(run, driver, services.enter_context) as recorder:
        run.mlflow_run.leave_out()
        run_jobs(run, recorder.queue(dict(enumerate(run.plan.jobs))), recorder, driver)
        if run.night and run.night.has_reserve:
            ask_reserve(run, run.night.min_effect, recorder, driver)
        driver.stop_workers()  # the rest needs no GPU, and may wait long for a judge or for MLflow
        with_retries(record, driver.progress, recorder.backlog)(recorder)
    run.results = with_retries(build_report, driver.progress)(run, driver)
    return final_state(run, recorder)


def final_state(run: Run, recorder: Recorder) -> State[Any]:
    """Returns the state of a flow run that has its results. It raises if a job failed or is incomplete."""
    from memhorizon.analysis.mlflow_metrics import jobs_summary

    jobs, infos = run.results.jobs, run.mlflow_run.planned_jobs()
    rows = jobs.select("job_key", "status", "error", "breaches").rows()
    run.job_tasks.show_other_faults(
        {infos[key]: JobOutcome(status, *why) for key, status, *why in rows if status != "finished"}
    )
    summary = jobs_summary(run.results)
    if recorder.failed:
        left_out = "" if run.results.unfinished.height else f"; {recorder.failed} failed in a dropped round"
        raise JobsFailedError(summary + left_out)
    return Completed(name=OVER_BUDGET if "over_budget" in jobs["status"] else "Completed", message=summary)


@step
def open_run(run: Run, driver: Driver, keep_open: Callable[[Gateway], Gateway]) -> Recorder:
    """Starts or resumes the run in MLflow, and tests its judge."""
    run.plan = plan = with_stored_weights(run.plan, driver.home)
    run.mlflow_run = driver.tracker.open_run(
        plan.suite.name,
        [job.info for job in plan.jobs],
        run_details(plan),
        signature=run_signature(plan, fresh=run.fresh, night=bool(run.night)),
        lease=driver.lease,
        night=bool(run.night),
    )
    if run.mlflow_run.resumed:
        driver.progress.note(f"resuming {run.mlflow_run.name}")
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(flow_run.id, run.mlflow_run.name)
    takes_over_pilot = not (run.fresh or run.mlflow_run.journal_path.exists())
    run.gateway = keep_open(open_gateway(plan, driver.home, run.mlflow_run, fresh=run.fresh))
    judge = check_judge(plan, run.gateway, run.mlflow_run, driver.progress)
    if takes_over_pilot:
        pilot_path(plan, driver.home).unlink(missing_ok=True)
    hardware = partial(run.placement.hardware, driver.workers)
    return Recorder(
        plan, run.mlflow_run, driver.tracker, driver.progress, judge, run.gateway, hardware, fresh=run.fresh
    )


@step
def run_jobs(
    run: Run, jobs: Sequence[Job], recorder: Recorder, driver: Driver, deadline: float = math.inf
) -> bool:
    """Runs jobs on Dask, and returns whether all ended in time. Each result goes to the outbox at once."""
    if not jobs:
        return True

    def may_start() -> bool:
        if time.monotonic() > deadline:
            raise _OutOfTimeError
        return recorder.has_room()

    def running() -> list[Job]:
        return [job for work in dispatcher.running() for job in jobs_of(work)]

    pool, path = driver.workers(), run.mlflow_run.activity_path
    dispatcher = Dispatcher(pool, run.gateway, run_work, run.plan.suite.bounds, run.job_tasks.submit)
    workers = pool.cluster.size or len(pool.workers)
    queues = job_queues(jobs, max(1, workers), pool.wants_gpu)
    singly: deque[Job | JobBundle] = deque()  # the jobs of bundles that failed
    queues.append(singly)
    monitor = RunMonitor(jobs, running, run.gateway, workers, driver.progress, path)
    with suppress(_OutOfTimeError), dispatcher, monitor:
        for work, results in dispatcher.results(queues, may_start):
            if isinstance(work, JobBundle) and isinstance(results, JobFailure):
                driver.progress.note(f"{work.name} failed together, so each runs alone: {results.reason}")
                singly += work.jobs
                continue
            listed = results if isinstance(results, list) else [results]
            for job, result in zip(jobs_of(work), listed, strict=True):
                monitor.ended(job, succeeded=isinstance(result, JobResult))
                recorder.add(job, result)
        return True
    return False


@step
def ask_reserve(run: Run, min_effect: float, recorder: Recorder, driver: Driver) -> None:
    """Asks a night's further questions. They are extra, so one that fails does not fail the night."""
    from memhorizon.analysis.regression.baseline_check import reserve_filter
    from memhorizon.flows.report import rebuild

    wait = with_retries(wait_for_mlflow, driver.progress, recorder.backlog)
    wait(recorder)
    results = with_retries(step(rebuild), driver.progress)(driver.home, driver.tracker, run.mlflow_run.name)
    is_wanted = reserve_filter(driver.home, run.plan.suite.name, results, min_effect)
    try:
        planned = with_stored_weights(reserve_plan(run.plan, run.placement.has_gpu), driver.home).jobs
    except InputError as error:
        driver.progress.note(f"the reserve cannot be planned, so the night goes without it: {error}")
        return
    if jobs := [job for job in planned if is_wanted(job.info)]:
        driver.progress.stage("asking the reserve's questions")
        failed, indexes = recorder.failed, run.mlflow_run.add_jobs([job.info for job in jobs])
        run_jobs(run, recorder.queue(dict(zip(indexes, jobs, strict=True))), recorder, driver)
        wait(recorder)
        if recorder.failed > failed and (stored := run.mlflow_run.read()):
            gaps = {_entry(job.info) for job in stored.jobs if job.outcome.status in ("failed", "incomplete")}
            run.mlflow_run.leave_out(
                i for i, job in zip(indexes, jobs, strict=True) if _entry(job.info) in gaps
            )
            driver.progress.note("some of the reserve's jobs failed, so their systems go without it")
            recorder.failed = failed


def _entry(job: JobInfo) -> tuple[str, ...]:
    return job.model, job.budget, job.benchmark, job.variant, job.system


@step
def wait_for_mlflow(recorder: Recorder) -> None:
    recorder.wait_until_logged()


@step
def record(recorder: Recorder) -> None:
    """Waits until MLflow has every result, and ends the run there."""
    recorder.finish()


@step
def build_report(run: Run, driver: Driver) -> "Results":
    """Builds DuckDB and the dashboard. A night draws and closes its run later, once it is compared."""
    driver.progress.stage("building DuckDB and the dashboard")
    # These take seconds to import, which the first job should not wait for.
    from memhorizon.analysis.mlflow_metrics import (
        horizon_tags,
        job_counts,
        jobs_summary,
        run_description,
        run_metrics,
    )
    from memhorizon.flows.report import rebuild, report

    if run.night:
        results = rebuild(driver.home, driver.tracker, run.mlflow_run.name)
    else:
        results = report(driver.home, driver.tracker, run.mlflow_run.name, run.mlflow_run.attach_dashboard)
    run.mlflow_run.log_summary(run_metrics(results), horizon_tags(results), run_description(results))
    run.mlflow_run.log(job_counts(results) | ({"spent": run.gateway.spent} if run.gateway.spent else {}), {})
    driver.progress.log(f"{results.run} is in {driver.home.path}, with {jobs_summary(results)}")
    # A new run would pay again, so one with gaps stays open to be resumed.
    would_pay_again = run.gateway.has_endpoints or not (run.fresh or all(map(is_pinned, run.plan.jobs)))
    if not run.night and (run.is_cut_short or (results.unfinished.height and would_pay_again)):
        run.mlflow_run.leave_open()
    elif not run.night:
        run.close()
    return results
