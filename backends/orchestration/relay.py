"""Carries the requests of jobs from their workers to the driver's gateway, and the replies back."""

import pickle
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from memhorizon.backends.cluster.worker_pool import WorkerPool
from memhorizon.backends.models.endpoint.gateway.batch import BatchResult
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.worker.mailbox import POLL_SECONDS

_CALL_SECONDS = POLL_SECONDS + 55
_RETRY_SECONDS = 0.5


class Relay:
    """Serves one worker until it is stopped. A call that fails is repeated, which does no harm."""

    def __init__(self, pool: WorkerPool, worker: str, gateway: Gateway) -> None:
        self.stopped = threading.Event()
        self._pool, self._worker, self._gateway = pool, worker, gateway
        self._results: SimpleQueue[tuple[str, Future[BatchResult]]] = SimpleQueue()
        for target in (self._collect, self._deliver):
            threading.Thread(target=target, daemon=True).start()

    def _collect(self) -> None:
        batches: dict[str, bytes] = {}
        while not self.stopped.is_set():
            batches = self._call(confirmed=list(batches))
            for name, batch in batches.items():
                self._gateway.submit(pickle.loads(batch)).add_done_callback(partial(self._put, name))

    def _put(self, name: str, result: Future[BatchResult]) -> None:
        self._results.put((name, result))

    def _deliver(self) -> None:
        while not self.stopped.is_set():
            with suppress(Empty):
                ready = [self._results.get(timeout=1)]
                ready += [self._results.get() for _ in range(self._results.qsize())]
                self._call(results={name: pickle.dumps(result.result()) for name, result in ready})

    def _call(self, **arguments: object) -> Any:
        while not self.stopped.is_set():
            with suppress(Exception):  # if the worker or the scheduler has gone, the dispatcher sees that
                return self._pool.ask_worker(self._worker, _CALL_SECONDS, **arguments)
            self.stopped.wait(_RETRY_SECONDS)
        return {}
