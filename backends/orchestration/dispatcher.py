"""Keeps a bounded number of jobs or trainings in flight on Dask, and yields their results.

Work with a local model has a worker to itself, which Dask chooses. Jobs that only use endpoints share
workers. They are spread here, since Dask counts no load for a task that has given up its thread.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pickle import PicklingError
from typing import Any, Generic, Self, TypeVar

from memhorizon.backends.cluster.worker_pool import WorkerPool
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.orchestration.relay import Relay
from memhorizon.backends.orchestration.remote_call import RemoteCall, Uploads
from memhorizon.backends.worker.messages import Assignment
from memhorizon.backends.worker.payloads import WorkPickler
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.bundle import JobBundle
from memhorizon.core.run.job import Job, JobFailure, Workload
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.limits import JobBounds

W = TypeVar("W", bound=Workload)

_POLL_SECONDS = 0.5
_MAX_SHARED_JOBS = 256  # on one worker
_MAX_SHARED_TOKENS = 32_000_000  # of history in those of a run, so that a large file is never all in memory


@dataclass(eq=False)
class _InFlight(Generic[W]):
    work: W
    call: RemoteCall = None  # type: ignore[assignment]
    worker: str | None = None  # of a shared job


def _is_shared(work: Workload) -> bool:
    return isinstance(work, Job) and all(isinstance(model, Endpoint) for model in work.models)


class Dispatcher(Generic[W]):
    def __init__(
        self,
        pool: WorkerPool,
        gateway: Gateway,
        function: Callable[[W, Any], object],
        bounds: JobBounds,
        submit: Callable[[W, RemoteCall], Any],
    ) -> None:
        """`function` runs the work on a worker. `submit` starts the Prefect task that makes the call."""
        self._pool, self._gateway, self._function = pool, gateway, function
        self._bounds, self._submit = bounds, submit
        self._queues: Sequence[deque[W]] = ()
        self._in_flight: list[_InFlight[W]] = []
        self._ended: deque[_InFlight[W]] = deque()
        self._relays: dict[str, Relay] = {}
        self._uploads = Uploads(pool)
        self._changed, self._stop = threading.Event(), threading.Event()
        self._placing = threading.RLock()  # the threads of the tasks read the queues too

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for relay in self._relays.values():
            relay.stopped.set()

    def running(self) -> list[W]:
        return [each.work for each in list(self._in_flight)]

    def results(
        self, queues: Sequence[deque[W]], may_start: Callable[[], bool] = lambda: True
    ) -> Iterator[tuple[W, Any | JobFailure]]:
        """Empties the queues, the earlier ones first, and yields each work with its result as it ends."""
        pool, self._queues = self._pool, queues
        self._pickler = WorkPickler(cls for queue in queues for work in queue for cls in work.classes)
        runnable_at = refresh_at = time.monotonic()
        while any(queues) or self._in_flight:
            self._gateway.check()
            if time.monotonic() >= refresh_at:
                self._refresh()
                refresh_at = time.monotonic() + _POLL_SECONDS
            while may_start() and not self._ended and (queue := self._next_queue()):
                with self._placing:
                    self._in_flight.append(entry := _InFlight(queue.popleft()))
                try:
                    self._start(entry)
                except (
                    InputError,
                    PicklingError,
                    TypeError,
                ) as error:  # such as a data file that has changed
                    self._in_flight.remove(entry)
                    yield entry.work, JobFailure(str(error))
            left = self._left()
            if not left or any(pool.gpu_workers if pool.wants_gpu(work) else pool.workers for work in left):
                runnable_at = time.monotonic()
            elif time.monotonic() - runnable_at > pool.cluster.wait:
                raise ServiceError(
                    f"for {pool.cluster.wait:g} s there has been no worker for the jobs that are left; "
                    "start one, and the same command goes on from there"
                )
            self._changed.wait(_POLL_SECONDS)
            self._changed.clear()
            while self._ended:
                yield self._collect(self._ended.popleft())

    def _left(self) -> list[W]:
        """Returns the work in flight, and the next of each queue."""
        with self._placing:
            return [*self.running(), *(queue[0] for queue in self._queues if queue)]

    def _refresh(self) -> None:
        before, now = self._pool.workers, self._pool.refresh()
        for worker in before - now:
            self._pool.progress.note(
                f"the worker {worker} has died or left; any job that it ran starts again"
            )
        for worker in self._relays.keys() - now:
            self._relays.pop(worker).stopped.set()
        for worker in now - self._relays.keys() if self._gateway.has_endpoints else ():
            self._relays[worker] = Relay(self._pool, worker, self._gateway)

    def _next_queue(self) -> deque[W] | None:
        ready = [queue for queue in self._queues if queue and self._has_room(queue[0])]
        if self._pool.gpu_workers != self._pool.workers:  # the GPUs are filled first, so others go elsewhere
            ready.sort(key=lambda queue: not self._pool.wants_gpu(queue[0]))
        return ready[0] if ready else None

    def _has_room(self, work: W) -> bool:
        pool, running = self._pool, self.running()
        if isinstance(work, Job) and _is_shared(work) and (endpoint := work.busiest_endpoint):
            shared = [each for each in running if isinstance(each, Job) and _is_shared(each)]
            same = sum(
                each.busiest_endpoint.account == endpoint.account for each in shared if each.busiest_endpoint
            )
            tokens = sum(each.shard.work.stream_tokens for each in shared)
            fits = (
                len(shared) < _MAX_SHARED_JOBS * len(self._shared_workers()) and tokens < _MAX_SHARED_TOKENS
            )
            return fits and same < self._gateway.histories(endpoint)
        workers = self._exclusive_workers()
        exclusive = [each for each in running if not _is_shared(each)]
        on_gpu, gpus = sum(map(pool.wants_gpu, exclusive)), len(workers & pool.gpu_workers)
        # The task of a GPU worker that has gone waits in Dask, and takes up no other worker.
        busy = len(exclusive) - max(0, on_gpu - gpus)
        return busy < len(workers) and (on_gpu < gpus or not pool.wants_gpu(work))

    def _shared_workers(self) -> set[str]:
        """Returns all workers, unless there is other work: then those that it cannot use, or else one."""
        pool, exclusive = self._pool, [work for work in self._left() if not _is_shared(work)]
        if not exclusive:
            return pool.workers
        spare = pool.workers - pool.gpu_workers
        if spare and all(map(pool.wants_gpu, exclusive)):
            return spare
        return set(sorted(self._with_shared_jobs() or spare or pool.workers)[:1])

    def _with_shared_jobs(self) -> set[str]:
        return self._pool.workers & {each.worker for each in list(self._in_flight)}

    def _exclusive_workers(self) -> set[str]:
        """A local model's job would hold up every history that shares its process."""
        if not any(map(_is_shared, self._left())):
            return self._pool.workers
        return self._pool.workers - self._shared_workers() - self._with_shared_jobs()

    def _place(self, entry: _InFlight[W]) -> set[str] | None:
        with self._placing:
            if not _is_shared(entry.work):
                workers = self._exclusive_workers()
                usable = workers & self._pool.gpu_workers if self._pool.wants_gpu(entry.work) else workers
                return None if workers == self._pool.workers else usable
            load = Counter(each.worker for each in list(self._in_flight) if each is not entry)
            entry.worker = min(sorted(self._shared_workers()), key=load.__getitem__, default=None)
            return {entry.worker} if entry.worker else set()

    def _start(self, entry: _InFlight[W]) -> None:
        work = loaded = entry.work
        group = ""
        if isinstance(work, Job):
            loaded = replace(work, shard=work.shard.loaded())
            group = f"{work.info.system} on {work.info.benchmark}"
        elif isinstance(work, JobBundle):
            loaded, group = work.loaded(), work.name
        payload = self._pickler.dumps((self._function, loaded))
        assignment = Assignment(self._pool.name, payload, self._bounds, _is_shared(work), group)
        place, gpu = partial(self._place, entry), self._pool.wants_gpu(work)
        entry.call = RemoteCall(assignment, self._pool, self._uploads, place, self._stop, gpu=gpu)
        self._submit(work, entry.call).wrapped_future.add_done_callback(partial(self._note_end, entry))

    def _note_end(self, entry: _InFlight[W], _: object) -> None:
        self._ended.append(entry)
        self._changed.set()

    def _collect(self, entry: _InFlight[W]) -> tuple[W, Any | JobFailure]:
        self._in_flight.remove(entry)
        work, call = entry.work, entry.call
        if call.error:
            raise call.error
        name = work.info.name if isinstance(work, Job) else getattr(work, "name", "a training")
        for note in call.notes:
            self._pool.progress.note(f"{name}: {note}")
        result, call.result = call.result, None
        return work, result
