"""Gets the reply to one chat request: it retries, and adapts the request to what the server takes."""

import random
import re
import threading
import time
from dataclasses import replace
from functools import partial
from typing import Protocol

import tenacity

from memhorizon.backends.models.endpoint.body import json_object
from memhorizon.backends.models.endpoint.connection import Connection, TransientError
from memhorizon.backends.models.endpoint.errors import ServerError, hide_secrets
from memhorizon.backends.models.endpoint.limits.spend_cap import Payer
from memhorizon.backends.models.endpoint.limits.throttle import StoppedError, Throttle
from memhorizon.backends.models.endpoint.prompt_checks import PromptChecks
from memhorizon.backends.models.endpoint.reply import TIMED_OUT, Reply, without_answer
from memhorizon.backends.models.endpoint.request import Draft, Feature, Request, refuses
from memhorizon.backends.models.endpoint.steps import Steps
from memhorizon.backends.models.endpoint.text_calls import calls_in_text
from memhorizon.backends.models.endpoint.usage import Bill
from memhorizon.core.run.versions import digest
from memhorizon.core.sample import RETRYABLE, Status
from memhorizon.core.suite.endpoint import MIN_SECRET_LENGTH, Endpoint
from memhorizon.core.tools import Call

STOPPED = Reply(status="failed", detail="the run was stopped")
TOOLS_AS_TEXT = "requests with their tools in the prompt, since the server takes none"
SCHEMA_AS_TEXT = "requests with their schema in the prompt, since the server takes none"
_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=30)
_RATE_BACKOFF = 4  # times as long, so that the default retries outlast a limit by the minute
_MAX_RETRY_AFTER = 600  # a server that asks for more is not waited for
_AWAY = (502, 503)  # what a server, or the proxy before it, says while it restarts
_FREE_RETRIES = 3  # beside `retries`, of a request that was refused while the concurrency was being found
_MAX_DETAIL = 500
_FINAL_STATUS: dict[str, Status] = {"too_long": "unsupported", "filter": "refused", "unparsed": "unclear"}
# Where the chat template itself opens the thought, a cut one has no marker, and only its words show it.
_THOUGHT_START = re.compile(
    r"\s*((Okay|Ok|Alright), (so|let|the user|I need|we)|Hmm|We (need to|are asked)|Let me think"
    r"|(Here's a t|T)hinking [Pp]rocess|The user (asks|is asking|wants me)|嗯\N{FULLWIDTH COMMA})"
)


class _Ask(Protocol):
    def __call__(self, request: Request, allowance: int = 0, *, may_time_out: bool = False) -> Reply:
        """Sends a request, with `allowance` more tokens for its reply."""


class Client:
    """An OpenAI-compatible client that returns failures as replies. Any number of threads may use it."""

    def __init__(
        self,
        spec: Endpoint,
        throttle: Throttle | None = None,
        *,
        patience: float = 0,
        key: str | None = None,
        any_temperature: bool = False,
    ) -> None:
        """A server that has answered before, and is now away, is waited for `patience` seconds.

        With a `key`, even an empty one, none is read from the environment.
        With `any_temperature`, a model that refuses the endpoint's temperature gets its own default.
        """
        self.spec = spec
        self._throttle = throttle or Throttle([spec])
        self._patience = patience
        self._key = spec.key() if key is None else key
        self._key_given = key is not None
        self._secrets = [self._key, *spec.secret_headers().values()]
        self._any_temperature = any_temperature
        self._connection = Connection(spec, self._key, self._throttle)
        self._checks = PromptChecks()
        self._lock = threading.Lock()
        self._reasoning_check = threading.Lock()
        self._refused: frozenset[Feature] = frozenset()
        self._took_system_role = False
        self._took_logprobs = False
        self._reasons = False
        self._checked_for_reasoning = False
        self._ended_without_reasoning = False  # the reply of that check
        self._has_answered = False
        self._away_since: float | None = None
        self._given_up: Reply | None = None

    def close(self) -> None:
        self._throttle.close()
        self._connection.close()

    def send(self, request: Request, payer: Payer, steps: Steps | None = None) -> tuple[Reply, Bill]:
        taken = steps or Steps()

        def ask(request: Request, allowance: int = 0, *, may_time_out: bool = False) -> Reply:
            name = digest(vars(request), allowance, sorted(self._refused & {"tools", "json_object"}))
            send = partial(self._with_retries, payer, request=request, allowance=allowance)
            return taken.take(name, lambda bill: self._redact(send(bill)), may_time_out=may_time_out)

        has_native_tools = bool(request.tools) and "tools" not in self._refused
        has_bare_json = request.as_json and not self._refused & {"json_object", "response_format"}
        has_bare_json &= not request.schema
        reply = self._with_reasoning(request, ask)
        if has_bare_json and reply.from_llama_cpp and not reply.status and not json_object(reply.text):
            with self._lock:  # llama.cpp enforces JSON only with a schema, which others refuse there
                self._refused |= {"json_object"}
            reply = self._with_reasoning(request, ask)
        if has_native_tools and self._checks.dropped_tools(request, reply, ask):
            with self._lock:
                self._refused |= {"tools"}
            reply = self._with_reasoning(request, ask)
        if not taken.unanswered and self._checks.was_cut(request, reply, ask):
            taken.answered.clear()  # a later check could not be compared with it, if the context has changed
            detail = f"the server read {reply.prompt_tokens:,} of {request.tokens:,} tokens"
            reply = Reply(
                status="truncated", detail=f"{detail}; raise its context length", needs_context=True
            )
        if request.tools and not (reply.status or reply.calls):
            schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in request.tools}
            reply = replace(reply, calls=calls_in_text(reply.text, schemas))
        return taken.unanswered or reply, taken.bill

    def _with_reasoning(self, request: Request, ask: _Ask) -> Reply:
        """A limit includes reasoning, so a model that has shown some gets `reasoning_tokens` more."""
        allowance, known = self.spec.reasoning_tokens, self._reasons
        reply = ask(request, allowance if known else 0)
        cut_in_thought = _ends_in_thought(reply)
        is_kept_if_cut = bool(request.max_tokens)  # a store's text is, and an answer is left out
        if allowance and is_kept_if_cut and reply.cut and not (known or reply.reasoned):
            cut_in_thought |= self._shows_reasoning(request, ask)
            if self._ended_without_reasoning and not self._reasons:
                return reply  # however much its first words sound like a thought
        self._reasons |= reply.reasoned or (reply.at_limit and not (reply.text or reply.calls))
        if allowance and not known and reply.at_limit and (reply.reasoned or cut_in_thought):
            longer = ask(request, allowance)
            self._reasons |= longer.reasoned
            if not self._reasons and longer.status is None:
                return reply  # it was no thought, so the limit stands
            reply = longer
        return without_answer(reply) if allowance and reply.cut and _ends_in_thought(reply) else reply

    def _shows_reasoning(self, request: Request, ask: _Ask) -> bool:
        """A cut thought may have no marker and no typical words, so one cut reply is left to run on."""
        with self._reasoning_check:
            if not self._checked_for_reasoning:
                longer = ask(replace(request, aside=True), self.spec.reasoning_tokens, may_time_out=True)
                # A model that runs on until the time-out has shown no end of a thought.
                self._checked_for_reasoning = longer.status not in RETRYABLE or longer.detail == TIMED_OUT
                self._ended_without_reasoning = longer.status is None and not longer.reasoned
                self._reasons |= longer.reasoned
        return self._reasons

    def _with_retries(self, payer: Payer, bill: Bill, request: Request, allowance: int = 0) -> Reply:
        limit = (request.max_tokens or self.spec.max_tokens) + allowance
        draft = Draft(request, self.spec, limit, set(self._refused))
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=self._has_tried_enough,
            wait=lambda state: _BACKOFF(state) * random.uniform(0.75, 1),
            sleep=tenacity.sleep_using_event(self._throttle.closed),
            reraise=True,
        )
        try:
            for attempt in attempts:
                with attempt:
                    reply = self._attempt(draft, payer, bill, attempt.retry_state)
        except TransientError as error:
            return Reply(status="failed", detail=str(error))
        except StoppedError:
            return STOPPED
        return reply

    def _has_tried_enough(self, state: tenacity.RetryCallState) -> bool:
        failure = state.outcome and state.outcome.exception()
        if getattr(failure, "outage", False) and self._has_answered and self.spec.retries:
            since = self._away_since = self._away_since or time.monotonic()
            # The second bound is for a request that fails while others are answered.
            if max(time.monotonic() - since, state.seconds_since_start or 0) < self._patience:
                return False
        return state.attempt_number > self.spec.retries

    def _attempt(self, draft: Draft, payer: Payer, bill: Bill, state: tenacity.RetryCallState) -> Reply:
        outcome = self._post(draft, payer, bill, is_retry=state.attempt_number > 1)
        free_retries = _FREE_RETRIES
        while isinstance(outcome, ServerError):
            if outcome.by_our_load and free_retries and (outcome.delay or 0) <= _MAX_RETRY_AFTER:
                free_retries -= 1
                self._throttle.pause(outcome.delay or 0)
            elif not self._adapt(draft, outcome, is_last=state.attempt_number > self.spec.retries):
                return self._error_reply(draft, outcome, _BACKOFF(state))
            outcome = self._post(draft, payer, bill, is_retry=outcome.by_our_load)
        if outcome.seconds is not None:  # only a form that the server took is kept for later requests
            self._has_answered, self._away_since = True, None
            self._took_system_role |= draft.uses("system")
            self._took_logprobs |= draft.uses("logprobs")
            with self._lock:
                self._refused |= draft.refused
            if draft.request.schema and draft.refused & {"json_schema", "response_format"}:
                bill.tallies[SCHEMA_AS_TEXT] += 1
            if draft.request.tools and "tools" in draft.refused:
                bill.faults[TOOLS_AS_TEXT] += 1
        return outcome

    def _post(self, draft: Draft, payer: Payer, bill: Bill, *, is_retry: bool) -> Reply | ServerError:
        outcome = self._given_up or self._connection.post(draft, payer, bill, is_retry=is_retry)
        if isinstance(outcome, Reply) and outcome.transient:
            raise TransientError(outcome.detail)
        return outcome

    def _adapt(self, draft: Draft, error: ServerError, *, is_last: bool) -> bool:
        if self._any_temperature and refuses(error, "temperature") and draft.drop("temperature"):
            return True
        if draft.adapt(error):
            return True
        # Some servers do not say what they object to, or hide a chat template's refusal behind a bare 500.
        unexplained = error.status == 500 and not error.fields and is_last
        may_be_logprobs = (
            error.cause == "request" and error.status != 404 and not refuses(error, "temperature")
        )
        if (unexplained or may_be_logprobs) and not self._took_logprobs and draft.drop("logprobs"):
            return True
        if dropped := unexplained and not self._took_system_role and draft.drop("system"):
            draft.refused -= {"logprobs"} - self._refused  # so they may not have been the cause
        return dropped

    def _error_reply(self, draft: Draft, error: ServerError, backoff: float) -> Reply:
        """Returns the reply for a server's error, or raises if the request should be retried."""
        cause, delay = error.cause, error.delay
        if status := _FINAL_STATUS.get(cause):
            return Reply(status=status, detail=str(error), needs_context=cause == "too_long")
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
        self._throttle.pause(delay or 0)
        raise TransientError(str(error), outage=error.status in _AWAY)

    def _give_up(self, detail: str) -> Reply:
        self._given_up = Reply(status="failed", detail=detail)
        return self._given_up

    def _key_advice(self) -> str:
        name, state = self.spec.key_variable, "was refused" if self._key else "is not set"
        if self._key_given:
            return f"the key {state}"
        return f"the key in {name} {state}" if name else "name the key's variable in key_env"

    def _redact(self, reply: Reply) -> Reply:
        """Removes the API key and secret headers, which servers quote when they refuse them."""

        def hide(text: str) -> str:
            # Local servers take a word such as "ollama" for a key, and an answer may use that word.
            for secret in self._secrets:
                text = text.replace(secret, "[key]") if len(secret) >= MIN_SECRET_LENGTH else text
            return text

        calls = tuple(Call(hide(call.name), hide(call.arguments)) for call in reply.calls)
        detail = hide_secrets((reply.detail or "")[: 4 * _MAX_DETAIL], *self._secrets)[:_MAX_DETAIL]
        detail = detail.encode(errors="replace").decode()
        return replace(reply, text=hide(reply.text), calls=calls, detail=detail or None)


def _ends_in_thought(reply: Reply) -> bool:
    unmarked = not reply.reasoned and _THOUGHT_START.match(reply.text)
    return reply.at_limit and not reply.calls and bool(unmarked or not reply.text.strip())
