"""Posts one request under the spend cap and the server's limits, and notes what it used."""

import functools
import json
import os
import ssl
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx

from memhorizon.backends.http_proxy import bypass_proxies
from memhorizon.backends.models.endpoint.body import decode_body
from memhorizon.backends.models.endpoint.choices import option_probabilities
from memhorizon.backends.models.endpoint.errors import ServerError, find_error
from memhorizon.backends.models.endpoint.limits.spend_cap import Payer
from memhorizon.backends.models.endpoint.limits.throttle import Slot, Throttle
from memhorizon.backends.models.endpoint.reply import TIMED_OUT, Reply, is_completion, parse_reply
from memhorizon.backends.models.endpoint.request import Draft, Request
from memhorizon.backends.models.endpoint.usage import Bill, Usage, read_usage
from memhorizon.core.run.versions import VERSION
from memhorizon.core.suite.endpoint import Endpoint

ESTIMATED = "replies without usage, whose tokens are estimated"
CAPPED = Reply(status="capped", detail="not sent, since it could pass max_cost")
_TEMPLATE_TOKENS = 64
_GATEWAY_TIMEOUTS = (504, 524)  # the model behind the gateway went on, and is billed
_OVERLOADED = (429, 503, 529)
_TRICKLE_TIMEOUTS = 10  # a reply that keeps arriving is given up on after this many times `timeout`
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class TransientError(Exception):
    """A failure that is retried. In an `outage`, the server is away and has charged nothing."""

    def __init__(self, detail: str | None, *, outage: bool = False) -> None:
        super().__init__(detail)
        self.outage = outage


class Connection:
    def __init__(self, spec: Endpoint, key: str, throttle: Throttle) -> None:
        bypass_proxies()
        self._spec, self._throttle = spec, throttle
        self._headers = httpx.Headers({"Content-Type": "application/json", "Accept": "application/json"})
        self._headers.update({"User-Agent": f"memhorizon/{VERSION}"})
        if key or not spec.header_env:
            self._headers["Authorization"] = f"Bearer {key or 'none'}"
        if urlsplit(spec.url).hostname == "api.openai.com":
            self._headers.update({name: os.environ[v] for name, v in _OPENAI_HEADERS.items() if os.getenv(v)})
        self._headers.update((spec.headers or {}) | spec.secret_headers())
        # One client for each request in flight, since httpx scans its whole pool on every request.
        self._idle: deque[httpx.Client] = deque()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def post(self, draft: Draft, payer: Payer, bill: Bill, *, is_retry: bool) -> Reply | ServerError:
        spec, sent = self._spec, draft.body()
        # No tokenizer makes more tokens than bytes.
        size = len(json.dumps([sent["messages"], sent.get("tools", [])])) + _TEMPLATE_TOKENS
        max_cost, reasoning_cost = spec.cost(size, draft.limit), spec.cost(0, spec.reasoning_tokens)
        with payer.cap.reserve(payer.limit, max_cost, reasoning_cost) as covered:
            if not covered:
                return CAPPED
            with self._throttle.slot(draft.request.tokens + _TEMPLATE_TOKENS + draft.limit) as slot:
                cost = reserved = max_cost + payer.cap.overrun  # it may be billed even without a reply
                overrun, seconds, is_billed = 0.0, None, False
                payer.record("sent", {"reserved": reserved})
                bill.counts.update(requests=1, retries=int(is_retry))
                try:
                    start = time.perf_counter()
                    response = self._fetch(sent)
                    seconds = time.perf_counter() - start
                    body, error = _read_response(response, draft.limit)
                    usage = read_usage(body)
                    reply = parse_reply(body, usage, draft.limit)
                    reply = replace(reply, seconds=seconds, load=slot.load, limit=draft.limit)
                    if is_billed := is_completion(body) or bool(usage.input):
                        cost = self._add_usage(bill, draft.request, usage, reply, slot)
                        overrun = max(cost - max_cost, reasoning_cost * usage.reasoning_apart)
                    elif error and error.status not in _GATEWAY_TIMEOUTS and error.cause != "unparsed":
                        cost = 0.0
                    if error:
                        return self._note_overload(error, slot)
                    if not is_completion(body):
                        quoted = " ".join(response.text.split())[:2000] or "it is empty"
                        raise TransientError(f"the reply is not a chat completion; check url: {quoted}")
                    return replace(
                        reply, probabilities=option_probabilities(draft.request.options, body, reply.text)
                    )
                except httpx.RequestError as failure:
                    cause = type(failure).__name__  # its text can quote a header
                    cost = 0.0 if cause.startswith("Connect") else cost
                    if isinstance(failure, httpx.TimeoutException):
                        self._throttle.timed_out(slot)
                        raise TransientError(TIMED_OUT, outage=cause.startswith("Connect")) from None
                    detail = f"no connection ({cause}); check url"
                    raise TransientError(detail, outage=cause.startswith("Connect")) from None
                finally:
                    payer.cap.charge(payer.job, cost, overrun, from_reply=is_billed)
                    ended = {"reserved": reserved, "cost": cost, "overrun": max(0.0, overrun)}
                    payer.record("ended", ended | {"seconds": seconds, "load": slot.load})

    def _note_overload(self, error: ServerError, slot: Slot) -> ServerError:
        if error.status in _GATEWAY_TIMEOUTS:
            self._throttle.timed_out(slot)
        elif error.status in _OVERLOADED and error.cause in ("rate", "transient"):
            return replace(error, by_our_load=self._throttle.refused())
        return error

    def _fetch(self, body: dict[str, Any]) -> httpx.Response:
        spec = self._spec
        client = None
        with suppress(IndexError):
            client = self._idle.pop()
        # A redirect to another host drops the key, but would keep any other header.
        client = client or httpx.Client(
            headers=self._headers, timeout=spec.timeout, verify=_tls(), follow_redirects=not spec.header_env
        )
        deadline, pieces = time.monotonic() + _TRICKLE_TIMEOUTS * spec.timeout, []
        try:
            url, content = f"{spec.url.rstrip('/')}/chat/completions", json.dumps(body).encode()
            with client.stream("POST", url, content=content) as response:
                for piece in response.iter_bytes():
                    pieces.append(piece)
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        finally:
            self._idle.append(client)
        headers = {name: value for name, value in response.headers.items() if name != "content-encoding"}
        return httpx.Response(response.status_code, headers=headers, content=b"".join(pieces))

    def _add_usage(self, bill: Bill, request: Request, usage: Usage, reply: Reply, slot: Slot) -> float:
        """Returns the cost."""
        read, cached, prefix = usage.input or request.tokens, usage.cached, "aside_" if request.aside else ""
        bill.counts.update({f"{prefix}input_tokens": read, f"{prefix}output_tokens": reply.tokens})
        if cached is not None:
            bill.counts.update({f"{prefix}cached_input_tokens": cached})
        if usage.input is None or usage.output is None:
            bill.tallies[ESTIMATED] += 1
        self._throttle.answered(slot, reply.seconds or 0, read, cached or 0, reply.tokens)
        return self._spec.cost(read, reply.tokens, cached or 0)


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _read_response(response: httpx.Response, limit: int) -> tuple[dict[str, Any], ServerError | None]:
    """Returns the body and its error. Some servers report a reply as an error, though it is billed."""
    body = decode_body(response.content)
    error = find_error(response.status_code, body, response.text, response.headers)
    if error and (written := error.fields.get("failed_generation")):  # Groq could not parse it
        return {"choices": [{"message": {"content": written}, "finish_reason": "stop"}]}, None
    if error and error.says("could not finish the message because max_tokens"):  # OpenAI, after reasoning
        choice = {"message": {"content": ""}, "finish_reason": "length"}
        return {"choices": [choice], "usage": {"completion_tokens": limit}}, None
    return body, error
