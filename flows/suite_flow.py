"""The Prefect flow: one task for each job, on a Dask cluster."""

import logging
import pickle
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import dask
from dask.base import annotate
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import PREFECT_API_URL, PREFECT_LOCAL_STORAGE_PATH, temporary_settings
from prefect_dask.task_runners import DaskTaskRunner

from memhorizon.backends.cluster import Cluster
from memhorizon.core.home import Home
from memhorizon.core.job import Job, JobResult
from memhorizon.flows.queue import Queue
from memhorizon.flows.recorder import Recorder

_FLUSH_SECONDS = 10
# A job carries its histories on purpose.
_LARGE_JOBS = {"distributed.admin.large-graph-warning-threshold": "1GB"}


class JobsFailedError(Exception):
    """Marks the flow run as failed in Prefect. The jobs' own errors are already recorded."""


@dataclass(frozen=True)
class Batch:
    jobs: Sequence[Job]
    recorder: Recorder
    cluster: Cluster
    workers: int


# The flow and its parameters are pickled with every task, so what is live or large is looked up here.
_batches: dict[str, Batch] = {}


def run_flow(run: str, batch: Batch, api_url: str, home: Home) -> None:
    runner: Any = DaskTaskRunner(address=batch.cluster.address)
    # Not a decorator: that hides the function's name, and pickle would then copy it with its globals.
    suite_flow = flow(
        name="memhorizon-run", flow_run_name=_literal(run), task_runner=runner, persist_result=False
    )(_run_jobs)
    settings: Any = {PREFECT_API_URL: api_url, PREFECT_LOCAL_STORAGE_PATH: home.prefect / "storage"}
    _batches[run] = batch
    try:
        with temporary_settings(settings), dask.config.set(_LARGE_JOBS), suppress(JobsFailedError):
            suite_flow(run)
    finally:
        del _batches[run]
        _flush()


def _run_jobs(run: str) -> None:
    batch = _batches[run]
    job_task = task(name="job", cache_policy=NO_CACHE, persist_result=False)(_run_job)
    queue = Queue(batch.jobs, batch.workers)
    batch.recorder.listener.started(batch.workers)
    waiting: dict[Any, Job] = {}
    order = count()
    while waiting or queue:
        for job, payload in queue.ready():
            if isinstance(payload, str):
                batch.recorder.record(job, payload)
                continue
            named = job_task.with_options(task_run_name=_literal(job.info.name))
            with annotate(priority=-next(order)):  # the plan's order, in which each model is loaded once
                # As bytes, the job is not searched for futures by Prefect, nor hashed by Dask.
                waiting[named.submit(payload)] = job
        for future in [future for future in waiting if future.wrapped_future.done()]:
            job, (result, spent) = waiting.pop(future), _result(future)
            future.wrapped_future.release()  # or the scheduler would keep every job's data
            queue.ended(job, spent)
            batch.recorder.record(job, result)
        batch.cluster.check()
        time.sleep(0.1)
    if batch.recorder.failed:
        raise JobsFailedError(f"{batch.recorder.failed} of {len(batch.jobs)} jobs failed")


def _run_job(job: bytes) -> bytes:
    from memhorizon.tasks.job import run_job

    return pickle.dumps(run_job(pickle.loads(job)))


def _result(future: Any) -> tuple[JobResult | str, float | None]:
    """The result or the error, and what the job spent, if that is known."""
    try:
        result: JobResult = pickle.loads(future.result())
    except Exception as error:  # the job's own, or Dask's when the job kept killing its worker
        return "".join(traceback.format_exception(error, limit=-6)), getattr(error, "spent", None)
    return result, result.spent


def _flush() -> None:
    """Prefect sends logs and states in the background, and they must arrive before its server stops."""
    for sender in (EventsWorker, APILogWorker):
        sender.drain_all(timeout=_FLUSH_SECONDS)


def _literal(name: str) -> str:
    """Prefect takes a run's name as a format string."""
    return name.replace("{", "{{").replace("}", "}}")


@contextmanager
def logging_to(home: Home) -> Iterator[None]:
    """Moves Prefect's console log to a file, since the command reports progress and errors itself."""
    root, file = logging.getLogger(), logging.FileHandler(home.logs / "flow.log", encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    consoles = [handler for handler in root.handlers if isinstance(handler, PrefectConsoleHandler)]
    root.handlers = [*(handler for handler in root.handlers if handler not in consoles), file]
    try:
        yield
    finally:
        root.handlers = [*(handler for handler in root.handlers if handler is not file), *consoles]
        file.close()
