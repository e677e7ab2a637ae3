"""Runs a product in a thread of its own, and its requests for models in the history's thread.

So a request is made under the history's turn, can join a batch of greenlets, and is charged, recorded and
replayed like any store's. Requests are answered one at a time. One made between two calls waits for the next.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from memhorizon.core.errors import ServiceError
from memhorizon.core.meter import Unmetered

T = TypeVar("T")

_CLOSED = "the history has ended"


class SilenceError(ServiceError):
    """A product neither returned nor asked for anything within the time-out."""


class RefusedError(RuntimeError):
    """What a product is told when its request fails. The real error is raised to the store."""


class Relay(Unmetered):
    def __init__(self) -> None:
        # None says that a call has ended.
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._closed = False

    def call(self, function: Callable[[], T], *, timeout: float | None = None) -> T:
        """Returns what `function` returns, and answers requests until then.

        If one of them fails, its error is raised, whatever the product made of it. `timeout` is the longest
        that the product may go without returning or asking, so it leaves out the model's time.
        """
        result: Future[T] = Future()
        result.add_done_callback(lambda _: self._queue.put(None))
        threading.Thread(target=_run, args=(function, result), daemon=True).start()
        failure: Exception | None = None
        while not (result.done() and self._queue.empty()):
            try:
                waiting = self._queue.get(timeout=timeout)
            except Empty:
                raise failure or SilenceError(f"the product did not answer in {timeout:g} s") from None
            if waiting is None:
                continue
            request, reply = waiting
            try:
                if not failure:
                    reply.set_result(request())
            except Exception as error:
                failure = error
            finally:
                if not reply.done():
                    reply.set_exception(RefusedError("the request failed; see the error of the job"))
        if failure:
            raise failure
        return result.result()

    def ask(self, request: Callable[[], T]) -> T:
        """Has the history's thread make a request. Any of the product's threads may call it."""
        reply: Future[T] = Future()
        with self._lock:
            if self._closed:
                raise RefusedError(_CLOSED)
            self._queue.put((request, reply))
        return reply.result()

    def close(self) -> int:
        """Refuses the requests that still wait, and returns their number."""
        with self._lock:
            self._closed = True
        waiting = list(filter(None, (self._queue.get() for _ in range(self._queue.qsize()))))
        for _, reply in waiting:
            reply.set_exception(RefusedError(_CLOSED))
        return len(waiting)


def _run(function: Callable[[], T], result: Future[T]) -> None:
    try:
        result.set_result(function())
    except BaseException as error:
        result.set_exception(error)
