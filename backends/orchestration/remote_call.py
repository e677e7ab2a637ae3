"""Runs one job, bundle or training as a Dask task, until it has an outcome."""

import pickle
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import KilledWorker

from memhorizon.backends.cluster.model_upload import upload_model
from memhorizon.backends.cluster.worker_pool import WorkerPool
from memhorizon.backends.worker.messages import GPU, Assignment, Outcome
from memhorizon.backends.worker.plugin import run_on_worker
from memhorizon.core.errors import InputError, ServiceError, require
from memhorizon.core.run.job import JobFailure
from memhorizon.core.suite.model import ModelFiles

_POLL_SECONDS = 0.5
_FETCH_SECONDS = 60
_MAX_UPLOADS = 3  # of one model to one worker
_MAX_LOST_WORKERS = 10  # under one job. A job's own crash does not end its worker, so it is rarely to blame


class JobError(Exception):
    """The error of a job or training, raised in its Prefect task."""


class Uploads:
    """Copies a model to a worker once, however many jobs find it missing at the same time."""

    def __init__(self, pool: WorkerPool) -> None:
        self.done: Counter[tuple[str, ModelFiles]] = Counter()
        self._pool = pool
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def upload(self, worker: str, files: ModelFiles, known: Counter[tuple[str, ModelFiles]]) -> None:
        """`known` is `done` as it was when the job was submitted."""
        with self._locks[worker]:
            if self.done[worker, files] > known[worker, files]:
                return
            require(self.done[worker, files] < _MAX_UPLOADS, "its copies are damaged")
            try:
                upload_model(self._pool.client, worker, files)
                self.done[worker, files] += 1
            except OSError:
                if worker in self._pool.refresh():  # it has not died, so it may have no room
                    raise


class RemoteCall:
    """The argument of a job's Prefect task. Its result stays here, since Prefect would hold on to it."""

    # Prefect would walk through a `__dict__`.
    __slots__ = (
        "_assignment",
        "_failure",
        "_gpu",
        "_once",
        "_place",
        "_pool",
        "_results",
        "_stop",
        "_uploads",
        "error",
        "notes",
        "result",
    )

    def __init__(
        self,
        assignment: Assignment,
        pool: WorkerPool,
        uploads: Uploads,
        place: Callable[[], set[str] | None],
        stop: threading.Event,
        *,
        gpu: bool,
    ) -> None:
        """`place` returns the workers that Dask may choose from, or None for all."""
        self._assignment: Assignment | None = assignment
        self._pool, self._uploads, self._place, self._stop, self._gpu = pool, uploads, place, stop, gpu
        self.result: Any = JobFailure("its task in Prefect did not run")
        self.error: Exception | None = None  # one that stops the run
        self.notes: list[str] = []
        self._results: dict[int, Any] = {}  # by a job's place in its bundle, until its task takes it
        self._failure: JobFailure | None = None  # of all its jobs
        self._once = threading.Lock()

    def run(self, place: int = 0) -> Any:
        """Returns the result at this place, or raises. Of a bundle's tasks one makes the call; all wait."""
        with self._once:
            if assignment := self._assignment:
                self._assignment = None
                self._call(assignment)
        if self.error:
            raise self.error
        if isinstance(result := self._failure or self._results.pop(place), JobFailure):
            raise JobError(result.error)
        return result

    def _call(self, assignment: Assignment) -> None:
        try:
            self.result = result = self._until_outcome(assignment)
        except Exception as error:
            self.error = error
            return
        self._failure = result if isinstance(result, JobFailure) else None
        self._results = dict(enumerate(result if isinstance(result, list) else [result]))

    def _until_outcome(self, assignment: Assignment) -> Any:
        lost = 0
        while lost < _MAX_LOST_WORKERS:
            known = self._uploads.done.copy()
            try:
                outcome = self._submit(assignment)
            except KilledWorker as error:
                deaths, worker = error.allowed_failures + 1, error.last_worker.address
                return JobFailure(f"it was tried {deaths} times, and the last time the worker {worker} died")
            except CancelledError as error:
                raise ServiceError("the Dask scheduler went away, or cancelled a job") from error
            if outcome is None:
                lost += 1
                continue
            self.notes += outcome.notes
            if not outcome.missing:
                return pickle.loads(outcome.result) if outcome.result else JobFailure(outcome.error or "")
            try:
                self._unless_stopped(partial(self._uploads.upload, outcome.worker, outcome.missing, known))
            except (InputError, OSError) as error:
                return JobFailure(f"the worker {outcome.worker} could not be given the model: {error}")
        return JobFailure(f"it was tried {lost} times, and each time its worker went away")

    def _submit(self, assignment: Assignment) -> Outcome | None:
        """Returns None if all the workers that the task was limited to have gone."""
        while (workers := self._place()) is not None and not workers:
            self._wait(self._stop)
        future = self._pool.client.submit(
            run_on_worker,
            assignment,
            key=f"job-{uuid4().hex}",
            workers=workers and sorted(workers),
            resources={self._pool.name: 1} | ({GPU: 1} if self._gpu else {}),
        )
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        try:
            while not workers or workers & self._pool.workers:
                if self._wait(done):
                    with suppress(TimeoutError):  # its worker died with the result, so it runs again
                        outcome: Outcome = self._unless_stopped(partial(future.result, _FETCH_SECONDS))
                        return outcome
            return None
        finally:
            future.release()

    def _unless_stopped(self, call: Callable[[], Any]) -> Any:
        """Makes a long call in a thread of its own, since Prefect waits for this one after Ctrl-C."""
        result, done = Future[Any](), threading.Event()

        def run() -> None:
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)
            done.set()

        threading.Thread(target=run, daemon=True).start()
        while not self._wait(done):
            pass
        return result.result()

    def _wait(self, event: threading.Event) -> bool:
        is_set = event.wait(_POLL_SECONDS)
        if self._stop.is_set():
            raise ServiceError("the run was stopped")
        return is_set
