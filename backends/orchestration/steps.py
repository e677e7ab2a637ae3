"""The Prefect settings that our flows and their steps share."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect._internal.concurrency.services import _QueueServiceBase
from prefect.cache_policies import NO_CACHE
from prefect.events.worker import EventsWorker
from prefect.futures import PrefectFuture
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_CLIENT_MAX_RETRIES,
    PREFECT_LOCAL_STORAGE_PATH,
    temporary_settings,
)
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import Transaction

from memhorizon.core.errors import ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.run.patience import patience_seconds
from memhorizon.core.run.progress import ProgressListener

P = ParamSpec("P")
R = TypeVar("R")
_RETRY_SECONDS = 2
_MAX_RETRIES = 10**6  # the deadline comes first
_FLUSH_SECONDS, _HURRIED_FLUSH_SECONDS = 10, 1  # the second after Ctrl-C
_MIN_FLUSHED = 20  # items in that time, for which the wait goes on
_MAX_THREADS = 10_000  # the dispatcher bounds the jobs in flight

# Makes a function a Prefect task. MLflow is the record, so Prefect neither caches nor stores its result.
step = task(cache_policy=NO_CACHE, persist_result=False)


def job_threads() -> ThreadPoolTaskRunner[Any]:
    """Returns the task runner of a flow with jobs.

    A job's task runs in the driver, and waits there for its Dask task. With Prefect's own Dask runner it
    would run on the worker, which would then have to reach Prefect's server.
    """
    return ThreadPoolTaskRunner(max_workers=_MAX_THREADS)


def with_retries(
    step: Task[P, R], progress: ProgressListener, work_left: Callable[[], int] = lambda: 0
) -> Task[P, R]:
    """Returns the step with Prefect's retries, for as long as the run waits for a service that is away.

    If `work_left` has fallen since the last failure, the service was back, and the wait starts again.
    """
    deadlines: dict[int, float] = {}  # by the work left

    def should_retry(_task: object, _run: object, state: Any) -> bool:
        if not isinstance(state.data, ServiceError):
            return False
        if (left := work_left()) not in deadlines:
            deadlines[left] = time.monotonic() + patience_seconds()
            progress.note(f"{state.data}; trying again for {patience_seconds():g} s")
        return time.monotonic() < deadlines[left]

    return step.with_options(
        retries=_MAX_RETRIES, retry_delay_seconds=_RETRY_SECONDS, retry_condition_fn=should_retry
    )


def named(step: Task[P, R], name: str) -> Task[P, R]:
    """Returns the step with this name for its task run, which Prefect takes as a format string."""
    return step.with_options(task_run_name=name.replace("{", "{{").replace("}", "}}"))


def submit_independent(step: Task[..., R], *arguments: object) -> PrefectFuture[R]:
    """Submits a task outside the transaction of the step that calls this.

    Inside it, one task that fails would turn that step and all its other tasks into `RolledBack`.
    """
    context = copy_context()
    context.run(Transaction.__var__.set, None)  # type: ignore[arg-type]
    return context.run(lambda: step.submit(*arguments))


@contextmanager
def flow_settings(api_url: str, home: Home) -> Iterator[None]:
    """Points Prefect at its server, and its log at a file, since the command reports progress itself."""
    settings: Any = {
        PREFECT_API_URL: api_url,
        PREFECT_LOCAL_STORAGE_PATH: home.prefect / "storage",
        PREFECT_CLIENT_MAX_RETRIES: 2,  # the default takes minutes, and no result depends on Prefect
    }
    root, file = logging.getLogger(), logging.FileHandler(home.logs / "flow.log", encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    consoles = [handler for handler in root.handlers if isinstance(handler, PrefectConsoleHandler)]
    root.handlers = [*(handler for handler in root.handlers if handler not in consoles), file]
    flush_seconds = _FLUSH_SECONDS
    try:
        with temporary_settings(settings):
            yield
    except KeyboardInterrupt:
        flush_seconds = _HURRIED_FLUSH_SECONDS
        raise
    finally:
        _flush(flush_seconds)
        root.handlers = [*(handler for handler in root.handlers if handler is not file), *consoles]
        file.close()


def _flush(seconds: float) -> None:
    """Sends the logs and states that Prefect holds in the background, before its server stops.

    What a server does not take is dropped. Prefect would try each item at exit, for seconds on end.
    """
    senders = list(_QueueServiceBase._instances.values())  # type: ignore[misc]
    loops = [sender._task for sender in senders if sender._task]
    backlog = math.inf
    for kind in (EventsWorker, APILogWorker):
        kind.drain_all(timeout=0)
    while (left := sum(sender._queue.qsize() for sender in senders)) < backlog - _MIN_FLUSHED:
        deadline, backlog = time.monotonic() + seconds, left if seconds == _FLUSH_SECONDS else 0
        while time.monotonic() < deadline and not all(loop.done() for loop in loops):
            time.sleep(0.02)
    for loop in loops:
        loop.get_loop().call_soon_threadsafe(loop.cancel)
