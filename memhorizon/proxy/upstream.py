"""Forwards requests to the model's API, and relays its replies and streams unchanged."""

import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import httpx
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from memhorizon.backends.http_proxy import bypass_proxies
from memhorizon.backends.models.endpoint.body import (
    STREAM_END,
    decode_body,
    event_data,
    first_object,
    json_object,
)
from memhorizon.backends.models.endpoint.chat.messages import Message
from memhorizon.backends.models.endpoint.errors import ServerError, find_error, hide_key
from memhorizon.backends.models.endpoint.request import may_upset_template, refuses, without_system_role
from memhorizon.backends.models.endpoint.usage import Usage, as_object, read_usage
from memhorizon.core.suite.endpoint import MIN_SECRET_LENGTH
from memhorizon.proxy.costs import Costs
from memhorizon.proxy.errors import ProxyError
from memhorizon.proxy.replies import StreamedMessage, first_choice

Headers = dict[str, str]
OnReply = Callable[[Message], Awaitable[None]]  # which the client's reply waits for

_RELAYED = re.compile(rb"content-type|retry-after(-ms)?|x-should-retry|x-request-id|x-ratelimit-.*", re.I)
_EVENT_END = re.compile(rb"(?<=\r\n\r\n)|(?<=\n\n)|(?<=\r\r)")


class Upstream:
    def __init__(self, url: str, key: str, timeout: float, costs: Costs) -> None:
        """`key` is the proxy's own for the upstream, if it has one, which no client may learn."""
        bypass_proxies()
        self._url = url.rstrip("/")
        self._key = key
        self._must_ask_for_usage = False  # a stream has ended without it
        self._takes_stream_options = True
        self._costs = costs
        self._http = httpx.AsyncClient(
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            limits=httpx.Limits(max_connections=None),
        )

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncGenerator[None]:
        async with self._http:
            yield

    async def list_models(self, headers: Headers) -> Response:
        reply = await self._send("GET", "models", headers)
        return self._relay(reply, (await self._read(reply))[1])

    async def complete(self, headers: Headers, body: dict[str, Any], on_reply: OnReply | None) -> Response:
        options = as_object(body.get("stream_options"))
        asks = self._must_ask_for_usage and self._takes_stream_options
        asks = asks and bool(body.get("stream")) and not options.get("include_usage")
        extra = {"stream_options": options | {"include_usage": True}} if asks else {}
        while True:
            reply = await self._send("POST", "chat/completions", headers, json.dumps(body | extra).encode())
            if reply.is_success and reply.headers.get("content-type", "").startswith("text/event-stream"):
                return _Stream(
                    reply, self._costs, self._hide_key, self._add_usage, on_reply, hides_usage=bool(extra)
                )
            completion, error = await self._read(reply)
            if error and extra and error.says("stream_options|include_usage"):
                extra, self._takes_stream_options = {}, False
            elif error and refuses(error, "system") and may_upset_template(body["messages"]):
                body = body | {"messages": without_system_role(body["messages"])}
            else:
                usage = read_usage(completion)
                if usage.input or not error:
                    self._costs.add_usage(usage)
                if on_reply and not error and (message := as_object(first_choice(completion).get("message"))):
                    await on_reply(message | {"role": "assistant"})
                return self._relay(reply, error)

    async def _send(
        self, method: str, route: str, headers: Headers, body: bytes | None = None
    ) -> httpx.Response:
        # `build_request` would add the cookies that other conversations were given.
        request = httpx.Request(method, f"{self._url}/{route}", headers=headers, content=body)
        request.extensions["timeout"] = self._http.timeout.as_dict()
        try:
            return await self._http.send(request, stream=True)
        except httpx.HTTPError as error:
            self._costs.add(upstream_errors=1)
            raise _to_proxy_error(error) from None

    async def _read(self, reply: httpx.Response) -> tuple[dict[str, Any], ServerError | None]:
        try:
            async with aclosing(reply):
                body = decode_body(await reply.aread())
        except httpx.HTTPError as error:
            self._costs.add(upstream_errors=1)
            raise _to_proxy_error(error) from None
        return body, find_error(reply.status_code, body, reply.text)

    def _relay(self, reply: httpx.Response, error: ServerError | None) -> Response:
        if error:
            self._costs.add(upstream_errors=1)
        content = self._hide_key(reply.content) if error else reply.content
        return Response(content, reply.status_code, _relayed_headers(reply))

    def _add_usage(self, usage: Usage, finished: bool) -> None:
        """Counts a stream's tokens. Many servers give them only if asked, so later requests then ask.

        Asking from the start would hide them from the clients of a server that always gives them.
        """
        self._costs.add_usage(usage)
        self._must_ask_for_usage |= finished and usage.input is None

    def _hide_key(self, error: bytes) -> bytes:
        """Servers quote a key that they refuse. A short one is a mere word."""
        if len(self._key) < MIN_SECRET_LENGTH:
            return error
        return hide_key(error.decode("latin-1"), self._key).encode("latin-1")


class _Stream(StreamingResponse):
    """Relays complete events only, so that an error can follow them if the upstream breaks off."""

    def __init__(
        self,
        reply: httpx.Response,
        costs: Costs,
        hide_key: Callable[[bytes], bytes],
        add_usage: Callable[[Usage, bool], None],
        on_reply: OnReply | None,
        *,
        hides_usage: bool,
    ) -> None:
        """`hides_usage` is for a client that did not ask for it, and so expects a choice in each chunk."""
        self._reply = reply
        self._costs = costs
        self._hide_key = hide_key
        self._add_usage = add_usage
        self._hides_usage = hides_usage
        self._usage = Usage()
        self._on_reply, self._message, self._is_whole = on_reply, StreamedMessage(), False
        self._ended = self._failed = False
        self._events = self._relay()
        super().__init__(self._events, reply.status_code, _relayed_headers(reply))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:  # also when the client has left, so that the model stops writing
            self._add_usage(self._usage, self._ended and not self._failed)
            await self._events.aclose()
            await self._reply.aclose()

    async def _relay(self) -> AsyncGenerator[bytes]:
        rest, cause = b"", "it ended early"
        try:
            async for chunk in self._reply.aiter_bytes():
                *events, rest = _EVENT_END.split(rest + chunk)
                if passed := b"".join(map(self._inspect, events)):
                    await self._hand_over_reply()
                    yield passed
            rest = self._inspect(rest)
            if self._ended:
                await self._hand_over_reply()
                yield rest
                return
        except ProxyError as error:
            yield b"data: " + error.body + b"\n\n"
            return
        except httpx.HTTPError as error:
            cause = type(error).__name__
        self._costs.add(upstream_errors=1)
        broken = ProxyError(502, "upstream_broke", f"the upstream's stream broke off ({cause})")
        yield b"data: " + broken.body + b"\n\n"

    async def _hand_over_reply(self) -> None:
        """Comes before the event that tells the client that the reply is whole."""
        if self._on_reply and self._is_whole and not self._failed:
            on_reply, self._on_reply = self._on_reply, None
            await on_reply(self._message.message())

    def _inspect(self, event: bytes) -> bytes:
        """Returns the event as the client is to get it."""
        for data in event_data(event):
            chunk = json_object(data)
            # Not every server sends [DONE].
            self._ended |= data == STREAM_END or bool(first_object(chunk.get("choices")).get("finish_reason"))
            self._message.add(chunk)
            self._is_whole |= data == STREAM_END or bool(first_choice(chunk).get("finish_reason"))
            if (usage := read_usage(chunk)).input or usage.output:
                self._usage = usage
            if find_error(200, chunk):
                self._costs.add(upstream_errors=1)
                self._ended = self._failed = True
                return self._hide_key(event)
            if self._hides_usage and chunk.get("usage") and not chunk.get("choices"):
                return b""
        return event


def _to_proxy_error(error: httpx.HTTPError) -> ProxyError:
    """Names only the error's type, since its text can quote a header."""
    if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
        return ProxyError(504, "upstream_timeout", "the upstream did not answer in time; see --timeout")
    reason = f"no answer from the upstream ({type(error).__name__}); check --upstream"
    return ProxyError(502, "upstream_unreachable", reason)


def _relayed_headers(reply: httpx.Response) -> Headers:
    passed = (pair for pair in reply.headers.raw if _RELAYED.fullmatch(pair[0]))
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in passed}
