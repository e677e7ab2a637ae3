"""A store in another process, in any language. The docs on plug-ins give the HTTP contract."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.backends.stores.common.options import ReplyTokens
from memhorizon.backends.stores.metering.endpoint import MeteringEndpoint
from memhorizon.backends.stores.metering.relay import SilenceError
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import ServiceError, require
from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.endpoint import Version, check_no_secret, is_web_address, read_api_key
from memhorizon.core.suite.registry import store

CONTRACT = 1
DECLARED = "model tokens that the service declared, and that were not metered"
_THIS_MACHINE = (LOOPBACK, "localhost", "::1")
_OPTIONAL_ROUTES = ("flush", "end_conversation", "forget", "contents", "rank", "close")
_MAX_REPLY_BYTES = 256 * 10**6


class _Reply(BaseModel):
    notes: list[Note] | None = None
    ids: list[str] | None = None
    bytes: NonNegativeInt | None = None
    model_tokens: NonNegativeInt = 0
    omitted: NonNegativeInt = 0


@store("http")
@dataclass
class Http(Store):
    """Passes every call to a service at `url`. It may use the system's models, which are metered."""

    url: str
    version: Version = None  # with it, later runs reuse results
    replay: bool = False  # for a service that ignores `probe`: writes the history again after each probe
    reply_tokens: ReplyTokens = 2000  # the longest reply that it gets from the memory model
    embedding_model: str | None = None  # that answers its requests for embeddings
    key_env: str | None = field(default=None, metadata={"incidental": True})
    timeout: Annotated[float, Field(gt=0, le=86_400)] = field(default=120.0, metadata={"incidental": True})

    _probe: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        check_no_secret(self.url, self.key_env)
        require(is_web_address(self.url), "url is not like http://127.0.0.1:8100; give the service's base")

    def check(self, budget: Budget) -> None:
        read_api_key(self.key_env)

    def has_fixed_version(self) -> bool:
        return bool(self.version)

    def embedding_models(self) -> Sequence[str]:
        return (self.embedding_model,) if self.embedding_model else ()

    def open(self, services: Services) -> None:
        super().open(services)
        self._service = _Connection(self, services)
        endpoint = self._service.endpoint
        is_local = urlsplit(self.url).hostname in _THIS_MACHINE  # no other machine can reach the endpoint
        model = {"url": endpoint.url, "key": endpoint.key} if is_local else None
        with ExitStack() as on_error:
            on_error.callback(self._service.close)
            self._service.post("open", contract=CONTRACT, budget=asdict(services.budget), model=model)
            on_error.pop_all()

    def write(self, event: Event) -> None:
        self._service.post("write", event=_to_json(event))

    def flush(self) -> None:
        self._service.post("flush")

    def end_conversation(self) -> None:
        self._service.post("end_conversation")

    def forget(self, event_id: str) -> None:
        self._service.post("forget", event_id=event_id)

    def fork(self) -> Self:
        fork = copy.copy(self)
        fork._probe = True
        return fork

    def shares_state(self) -> bool:
        return self.replay

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        reply = self._service.post("read", query=_to_json(query), max_tokens=max_tokens, probe=self._probe)
        if reply.notes is None:
            raise ServiceError(f'{self.url} answered /read without "notes"')
        self.services.omit(reply.omitted)
        return reply.notes

    def contents(self) -> list[Note] | None:
        return self._service.post("contents").notes

    def rank(self, query: Query, count: int) -> list[str] | None:
        return self._service.post("rank", query=_to_json(query), count=count).ids

    def size(self) -> int:
        if (size := self._service.post("size").bytes) is None:
            raise ServiceError(f'{self.url} answered /size without "bytes"')
        return size

    def close(self) -> None:
        with closing(self._service), suppress(ServiceError):  # it would hide the history's own error
            self._service.post("close")


class _Connection(Unmetered):
    """One history's requests. None is retried, since a repeated write would be stored twice."""

    def __init__(self, options: Http, services: Services) -> None:
        import httpx

        key = read_api_key(options.key_env)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.endpoint = MeteringEndpoint(
            services, reply_tokens=options.reply_tokens, embedding_model=options.embedding_model
        )
        # The wait for a reply is timed by the endpoint, which leaves out the time of our own models.
        self._client = httpx.Client(timeout=httpx.Timeout(options.timeout, read=None), headers=headers)
        self._timeout = options.timeout
        self._url = options.url.rstrip("/")
        self._services = services
        self._history = uuid4().hex
        self._missing_routes: set[str] = set()

    def close(self) -> None:
        self._client.close()
        self.endpoint.close()

    def post(self, route: str, **fields: object) -> _Reply:
        if route in self._missing_routes:
            return _Reply()
        url = f"{self._url}/{route}"
        try:
            status, body = self.endpoint.call(lambda: self._send(url, fields), timeout=self._timeout)
        except SilenceError:
            raise ServiceError(f"{url} did not answer in {self._timeout:g} s; raise timeout") from None
        if status in (404, 501) and route in _OPTIONAL_ROUTES:
            self._missing_routes |= {route} - {"forget"}  # there a 404 may only mean an unknown event
            return _Reply()
        if not 200 <= status < 300:
            raise ServiceError(f"{url} answered HTTP {status}; see the service's log")
        try:
            reply = _Reply.model_validate_json(body or b"{}")
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "its reply"
            raise ServiceError(f"{url} broke the contract: {where}: {first['msg'].lower()}") from None
        self._services.charge(reply.model_tokens)
        if reply.model_tokens:
            self._services.tally(DECLARED, reply.model_tokens)
        return reply

    def _send(self, url: str, fields: dict[str, object]) -> tuple[int, bytearray]:
        import httpx

        body = bytearray()
        try:
            with self._client.stream("POST", url, json={"history": self._history, **fields}) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_REPLY_BYTES:
                        raise ServiceError(f"{url} sent more than {_MAX_REPLY_BYTES:,} bytes")
        except httpx.HTTPError as error:  # its text can quote a header
            raise ServiceError(f"{url} did not answer ({type(error).__name__}); check url") from None
        return response.status_code, body


def _to_json(value: Event | Query) -> dict[str, Any]:
    return asdict(value) | {"time": value.time and value.time.isoformat()}
