"""An OpenAI-compatible endpoint for one history, whose requests a store's services answer and meter.

A product's call runs in a thread of its own. Meanwhile the history's thread, or greenlet, answers the
product's requests one at a time. So they are made under the history's turn, can join a batch, and are
charged, recorded and replayed like any store's. A request that arrives between two calls waits for the next.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from pydantic import ValidationError

from memhorizon.backends.http_proxy import LOOPBACK, bypass_proxies
from memhorizon.backends.stores.metering.server import MAX_REQUEST_BYTES, PendingRequest, Server
from memhorizon.backends.stores.metering.wire import ChatRequest, EmbeddingRequest
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Services

T = TypeVar("T")

UNANSWERED = "requests to its model that were still waiting at the history's end, and are not in its costs"
ABANDONED = "requests to its model that it gave up before their turn (raise its own time-out)"
_FAILED = "the request failed; see the error of the job"
_CLOSED = "the history has ended"


class MeteringEndpoint(Unmetered):
    """Give the product `url` and `key`, and make every call to the product through `call`."""

    def __init__(self, services: Services, *, reply_tokens: int, embedding_model: str | None = None) -> None:
        """No reply is longer than `reply_tokens`, whatever a request allows."""
        bypass_proxies()
        self._services = services
        self._reply_tokens = reply_tokens
        self._embedding_model = embedding_model
        self._queue: SimpleQueue[PendingRequest | None] = SimpleQueue()  # None says that a call has ended
        self._lock = threading.Lock()
        self._closed = False
        self._server = Server(self._submit)
        self.url = f"http://{LOOPBACK}:{self._server.server_address[1]}/v1"
        self.key = self._server.key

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
                request = self._queue.get(timeout=timeout)
            except Empty:
                raise failure or ServiceError(f"the product did not answer in {timeout:g} s") from None
            if request and failure:
                request.refuse(_FAILED)
            elif request:
                failure = self._answer(request)
        if failure:
            raise failure
        return result.result()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        while not self._queue.empty():
            if request := self._queue.get():
                request.refuse(_CLOSED)
                self._services.tally(UNANSWERED, fault=True)
        self._server.stop()

    def _submit(self, request: PendingRequest) -> None:
        with self._lock:
            if self._closed:
                request.refuse(_CLOSED)
            else:
                self._queue.put(request)

    def _answer(self, request: PendingRequest) -> Exception | None:
        """Returns the error, if there is one. It is raised once the product's call has ended."""
        try:
            if not request.is_abandoned:
                request.reply.set_result((200, self._reply(request)))
            else:
                self._services.tally(ABANDONED, fault=True)
        except Exception as error:
            return error
        finally:
            if not request.reply.done():
                request.refuse(_FAILED)
        return None

    def _reply(self, request: PendingRequest) -> dict[str, Any]:
        problem = "the product sent a request that the metering endpoint does not take"
        if request.body is None:
            raise InputError(f"{problem}: it needs a Content-Length of at most {MAX_REQUEST_BYTES:,}")
        try:
            if request.path == "/v1/chat/completions":
                chat = ChatRequest.model_validate_json(request.body)
                return chat.answer(self._services, self._reply_tokens)
            if request.path == "/v1/embeddings" and self._embedding_model:
                texts = EmbeddingRequest.model_validate_json(request.body)
                return texts.answer(self._services, self._embedding_model)
        except ValidationError as error:
            last = error.errors()[-1]
            where = ".".join(map(str, last["loc"])) or "its body"
            raise InputError(f"{problem}: {where}: {last['msg'].lower()}") from None
        if request.path == "/v1/embeddings":
            raise InputError("the product asked for embeddings; give its store an embedding_model")
        raise InputError(f"{problem}: {request.path[:100]}; use /v1/chat/completions or /v1/embeddings")


def _run(function: Callable[[], T], result: Future[T]) -> None:
    try:
        result.set_result(function())
    except BaseException as error:
        result.set_exception(error)
