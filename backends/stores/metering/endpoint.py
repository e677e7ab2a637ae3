"""An OpenAI-compatible endpoint for one history, whose requests a store's services answer and meter."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from memhorizon.backends.http_proxy import LOOPBACK, bypass_proxies
from memhorizon.backends.stores.metering.relay import Relay
from memhorizon.backends.stores.metering.server import MAX_REQUEST_BYTES, HttpRequest, Server
from memhorizon.backends.stores.metering.wire import ChatRequest, EmbeddingRequest
from memhorizon.core.errors import InputError
from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Services

T = TypeVar("T")

UNANSWERED = "requests to its model that were still waiting at the history's end, and are not in its costs"
ABANDONED = "requests to its model that it gave up before their turn (raise its own time-out)"


class MeteringEndpoint(Unmetered):
    """Give the product `url` and `key`, and make every call to the product through `call`."""

    def __init__(self, services: Services, *, reply_tokens: int, embedding_model: str | None = None) -> None:
        """No reply is longer than `reply_tokens`, whatever a request allows."""
        bypass_proxies()
        self._services = services
        self._reply_tokens = reply_tokens
        self._embedding_model = embedding_model
        self._relay = Relay()
        self._server = Server(lambda request: self._relay.ask(lambda: self._answer(request)))
        self.url = f"http://{LOOPBACK}:{self._server.server_address[1]}/v1"
        self.key = self._server.key

    def call(self, function: Callable[[], T], *, timeout: float | None = None) -> T:
        """Is `Relay.call`: it runs `function` in a thread, and answers requests until that returns."""
        return self._relay.call(function, timeout=timeout)

    def close(self) -> None:
        if waiting := self._relay.close():
            self._services.tally(UNANSWERED, waiting, fault=True)
        self._server.stop()

    def _answer(self, request: HttpRequest) -> dict[str, Any]:
        if request.is_abandoned:
            self._services.tally(ABANDONED, fault=True)
            return {}
        parsed = _parse(request)
        if isinstance(parsed, ChatRequest):
            return parsed.answer(self._services, self._reply_tokens)
        if not self._embedding_model:
            raise InputError("the product asked for embeddings; give its store an embedding_model")
        return parsed.answer(self._services, self._embedding_model)


def _parse(request: HttpRequest) -> ChatRequest | EmbeddingRequest:
    problem = "the product sent a request that the metering endpoint does not take"
    if request.body is None:
        raise InputError(f"{problem}: it needs a Content-Length of at most {MAX_REQUEST_BYTES:,}")
    try:
        if request.path == "/v1/chat/completions":
            return ChatRequest.model_validate_json(request.body)
        if request.path == "/v1/embeddings":
            return EmbeddingRequest.model_validate_json(request.body)
    except ValidationError as error:
        last = error.errors()[-1]
        where = ".".join(map(str, last["loc"])) or "its body"
        raise InputError(f"{problem}: {where}: {last['msg'].lower()}") from None
    raise InputError(f"{problem}: {request.path[:100]}; use /v1/chat/completions or /v1/embeddings")
