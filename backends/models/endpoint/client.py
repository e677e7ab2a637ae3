"""Sends chat requests with bounded concurrency, retries and a spend cap."""

import random
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Self

import tenacity

from memhorizon.backends.models.endpoint.connection import Connection, TransientError
from memhorizon.backends.models.endpoint.errors import ServerError, hide_secrets
from memhorizon.backends.models.endpoint.prompt_checks import PromptChecks
from memhorizon.backends.models.endpoint.reply import Reply, without_answer
from memhorizon.backends.models.endpoint.request import Draft, Feature, Request, refuses
from memhorizon.backends.models.endpoint.spend_cap import SpendCap
from memhorizon.backends.models.endpoint.text_calls import calls_in_text
from memhorizon.core.meter import Meter
from memhorizon.core.sample import RETRYABLE, Status
from memhorizon.core.suite.endpoint import MIN_SECRET_LENGTH, Endpoint
from memhorizon.core.tools import Call

TOOLS_AS_TEXT = "requests with their tools in the prompt, since the server takes none"
_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=30)
_RATE_BACKOFF = 4  # times as long, so that the default retries outlast a limit by the minute
_MAX_RETRY_AFTER = 600  # a server that asks for more is not waited for
_MAX_FAILURES = 8  # in a row; after these, the server is taken to be down
_MAX_DETAIL = 500
_FINAL_STATUS: dict[str, Status] = {"too_long": "unsupported", "filter": "refused", "unparsed": "unclear"}
# Where the chat template itself opens the thought, a cut one has no marker, and only its words show it.
_THOUGHT_START = re.compile(
    r"\s*((Okay|Ok|Alright), (so|let|the user|I need|we)|Hmm|We (need to|are asked)|Let me think"
    r"|(Here's a t|T)hinking [Pp]rocess|The user (asks|is asking|wants me)|嗯\N{FULLWIDTH COMMA})"
)


class Client:
    """An OpenAI-compatible client that returns failures as replies, and counts its requests in a meter."""

    def __init__(
        self,
        spec: Endpoint,
        meter: Meter,
        spend_limit: float | None,
        *,
        key: str | None = None,
        any_temperature: bool = False,
    ) -> None:
        """With a `key`, even an empty one, none is read from the environment.

        With `any_temperature`, a model that refuses the endpoint's temperature gets its own default.
        """
        self.spend_cap = SpendCap(spend_limit)
        self.spec = spec
        self._key = spec.key() if key is None else key
        self._key_given = key is not None
        self._any_temperature = any_temperature
        self._connection = Connection(spec, self._key, meter)
        self.tally = self._connection.tally
        self._checks = PromptChecks(self._with_retries)
        self._pool = ThreadPoolExecutor(spec.concurrency)
        self._lock = threading.Lock()
        self._reasoning_check = threading.Lock()
        self._closed = threading.Event()
        self._refused: frozenset[Feature] = frozenset()
        self._took_system_role = False
        self._reasons = False
        self._checked_for_reasoning = False
        self._ended_without_reasoning = False  # the reply of that check
        self._not_before = 0.0
        self._failures = 0
        self._given_up: Reply | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)
        self._connection.close()

    def send(self, requests: Sequence[Request]) -> list[Reply]:
        return list(self._pool.map(self._send, requests))

    def _send(self, request: Request) -> Reply:
        has_native_tools = bool(request.tools) and "tools" not in self._refused
        reply = self._given_up or self._with_reasoning(request)
        if has_native_tools and self._checks.dropped_tools(request, reply):
            with self._lock:
                self._refused |= {"tools"}
            reply = self._with_reasoning(request)
        if self._checks.was_cut(request, reply):
            detail = f"the server read {reply.prompt_tokens:,} of {request.tokens:,} tokens"
            reply = Reply(status="truncated", detail=f"{detail}; raise its context length")
        if request.tools and not (reply.status or reply.calls):
            schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in request.tools}
            reply = replace(reply, calls=calls_in_text(reply.text, schemas))
        reply = self._redact(reply)
        self._connection.count(unanswered=reply.status in RETRYABLE and not request.aside)
        with self._lock:
            self._failures = self._failures + 1 if reply.status == "failed" else 0
            if self._failures >= _MAX_FAILURES and not self._given_up:
                detail = f"not sent, after {_MAX_FAILURES} failures in a row; the last was {reply.detail}"
                self._given_up = Reply(status="failed", detail=detail)
        return reply

    def _with_reasoning(self, request: Request) -> Reply:
        """A limit includes reasoning, so a model that has shown some gets `reasoning_tokens` more."""
        allowance, known = self.spec.reasoning_tokens, self._reasons
        reply = self._with_retries(request, allowance if known else 0)
        cut_in_thought = _ends_in_thought(reply)
        is_kept_if_cut = bool(request.max_tokens)  # a store's text is, and an answer is left out
        if allowance and is_kept_if_cut and reply.cut and not (known or reply.reasoned):
            cut_in_thought |= self._shows_reasoning(request)
            if self._ended_without_reasoning and not self._reasons:
                return reply  # however much its first words sound like a thought
        self._reasons |= reply.reasoned or (reply.at_limit and not reply.text)
        if allowance and not known and reply.at_limit and (reply.reasoned or cut_in_thought):
            longer = self._with_retries(request, allowance)
            self._reasons |= longer.reasoned
            if not self._reasons and longer.status is None:
                return reply  # it was no thought, so the limit stands
            reply = longer
        return without_answer(reply) if allowance and reply.cut and _ends_in_thought(reply) else reply

    def _shows_reasoning(self, request: Request) -> bool:
        """A cut thought may have no marker and no typical words, so one cut reply is left to run on."""
        with self._reasoning_check:
            if not self._checked_for_reasoning:
                longer = self._with_retries(replace(request, aside=True), self.spec.reasoning_tokens)
                self._checked_for_reasoning = longer.status not in RETRYABLE
                self._ended_without_reasoning = longer.status is None and not longer.reasoned
                self._reasons |= longer.reasoned
        return self._reasons

    def _with_retries(self, request: Request, allowance: int = 0) -> Reply:
        limit = (request.max_tokens or self.spec.max_tokens) + allowance
        draft = Draft(request, self.spec, limit, set(self._refused))
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=tenacity.stop_after_attempt(self.spec.retries + 1),
            wait=lambda state: _BACKOFF(state) * random.uniform(0.75, 1),
            sleep=tenacity.sleep_using_event(self._closed),
            reraise=True,
        )
        try:
            for attempt in attempts:
                with attempt:
                    reply = self._attempt(draft, attempt.retry_state)
        except TransientError as error:
            return Reply(status="failed", detail=str(error))
        return reply

    def _attempt(self, draft: Draft, state: tenacity.RetryCallState) -> Reply:
        outcome = self._post(draft, is_retry=state.attempt_number > 1)
        while isinstance(outcome, ServerError):
            if not self._adapt(draft, outcome, is_last=state.attempt_number > self.spec.retries):
                return self._error_reply(draft, outcome, _BACKOFF(state))
            outcome = self._post(draft, is_retry=False)
        if outcome.seconds is not None:  # only a form that the server took is kept for later requests
            self._took_system_role |= draft.uses("system")
            with self._lock:
                self._refused |= draft.refused
            if draft.request.tools and "tools" in draft.refused:
                self.tally(TOOLS_AS_TEXT, fault=True)
        return outcome

    def _post(self, draft: Draft, *, is_retry: bool) -> Reply | ServerError:
        while not self._given_up and not self._closed.is_set() and time.monotonic() < self._not_before:
            self._closed.wait(self._not_before - time.monotonic())
        if self._given_up or self._closed.is_set():
            return self._given_up or Reply(status="failed", detail="the job was stopped")
        outcome = self._connection.post(draft, self.spend_cap, is_retry=is_retry)
        if isinstance(outcome, Reply) and outcome.status == "capped":
            self._given_up = outcome
        if isinstance(outcome, Reply) and outcome.transient:
            raise TransientError(outcome.detail)
        return outcome

    def _adapt(self, draft: Draft, error: ServerError, *, is_last: bool) -> bool:
        if self._any_temperature and refuses(error, "temperature") and draft.drop("temperature"):
            return True
        # Some servers hide a chat template's refusal behind a bare 500.
        unexplained = error.status == 500 and not error.fields and is_last and not self._took_system_role
        return draft.adapt(error) or (unexplained and draft.drop("system"))

    def _error_reply(self, draft: Draft, error: ServerError, backoff: float) -> Reply:
        """Returns the reply for a server's error, or raises if the request should be retried."""
        cause, delay = error.cause, error.delay
        if status := _FINAL_STATUS.get(cause):
            return Reply(status=status, detail=str(error))
        if cause == "key":
            return self._give_up(f"HTTP {error.status or 401}: {self._key_advice()}: {error.message}")
        if draft.uses("temperature") and refuses(error, "temperature"):
            return self._give_up(f"the model refuses this temperature, so set temperature: null. {error}")
        if cause == "quota" or (delay or 0) > _MAX_RETRY_AFTER:
            return self._give_up(str(error))
        if cause == "request":
            return Reply(status="failed", detail=str(error))
        if delay is None and cause == "rate" and not error.says(r"daily|monthly|per (day|month)"):
            delay = min(60, _RATE_BACKOFF * backoff)
        with self._lock:  # it holds for every request
            self._not_before = max(self._not_before, time.monotonic() + (delay or 0))
        raise TransientError(str(error))

    def _give_up(self, detail: str) -> Reply:
        self._given_up = Reply(status="failed", detail=detail)
        return self._given_up

    def _key_advice(self) -> str:
        name, state = self.spec.key_variable, "was refused" if self._key else "is not set"
        if self._key_given:
            return f"the key {state}"
        return f"the key in {name} {state}" if name else "name the key's variable in key_env"

    def _redact(self, reply: Reply) -> Reply:
        """Removes the API key, which servers quote when they refuse it."""

        def hide(text: str) -> str:
            # Local servers take a word such as "ollama" for a key, and an answer may use that word.
            return text.replace(self._key, "[key]") if len(self._key) >= MIN_SECRET_LENGTH else text

        calls = tuple(Call(hide(call.name), hide(call.arguments)) for call in reply.calls)
        detail = hide_secrets((reply.detail or "")[: 4 * _MAX_DETAIL], self._key)[:_MAX_DETAIL]
        detail = detail.encode(errors="replace").decode()
        return replace(reply, text=hide(reply.text), calls=calls, detail=detail or None)


def _ends_in_thought(reply: Reply) -> bool:
    unmarked = not reply.reasoned and _THOUGHT_START.match(reply.text)
    return reply.at_limit and bool(unmarked or not reply.text.strip())
