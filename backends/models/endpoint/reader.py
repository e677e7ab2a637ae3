"""The reader for an OpenAI-compatible server. Each question is one request, with the history as its text."""

import copy
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Self

from memhorizon.backends.models.endpoint.choices import choose, starts_with_option
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.remote_session import RemoteSession
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.verbatim import VerbatimSession
from memhorizon.core.context import Context
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Event, VerbatimChat
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.process.turns import Turn
from memhorizon.core.reader import Completion, Messages, Prompt, Reader
from memhorizon.core.reply_format import ReplyFormat
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.text.transcript import Transcript
from memhorizon.core.tools import Tool

_CHAT = "You are the assistant in the transcript that follows. Reply to its last message."
_CLOZE = "The text that follows breaks off in its last line. Reply with only the words that come next."
_CHOICE = "\n\nReply with exactly one of these, and nothing else: "
_CALL = "Reply by calling one of the tools."
_MAX_LOST = 0.1
LOST_REPLIES = "requests of a store that its model refused, or met with reasoning alone"
BY_LOGPROBS = "choices scored by log-probabilities"


class EndpointReader(Reader):
    device = "cpu"  # where its stores' embedders run

    def __init__(self, endpoint: MeteredEndpoint, tokenizer: Tokenizer) -> None:
        self.endpoint, self.tokenizer = endpoint, tokenizer
        self._history = 0
        self._turn: Turn | None = None
        self._store_requests: Counter[str] = Counter()  # completed and lost, over all histories

    def for_history(self, index: int, turn: Turn) -> Self:
        own = copy.copy(self)
        own._history, own._turn = index, turn
        return own

    def open(self, context: Context, window: int, system_prompt: str = "") -> "EndpointSession":
        return EndpointSession(self, context, window, system_prompt)

    def complete(self, prompt: str | Messages, max_tokens: int, *, as_json: bool = False) -> Completion:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [*map(dict, prompt)]
        return self._ask(Request(messages, self._count(messages), max_tokens=max_tokens, as_json=as_json))

    def respond(self, messages: Messages, max_tokens: int, form: ReplyFormat) -> Completion:
        # Some servers leave a schema out of the prompt, and a count above theirs would look like a cut.
        request = Request([*map(dict, messages)], self._count(messages), max_tokens=max_tokens)
        if form.schema:
            return self._ask(replace(request, as_json=True, schema=form.schema, strict=form.strict))
        tools = [_tool_json(tool.name, tool) for tool in form.tools]
        tokens = request.tokens + len(self.tokenizer.encode(json.dumps(tools)))
        choice = "required" if form.must_call else "auto"
        return self._ask(replace(request, tokens=tokens, tools=tools, tool_choice=choice))

    def _count(self, messages: Messages) -> int:
        return sum(len(self.tokenizer.encode(message["content"])) for message in messages)

    def _ask(self, request: Request) -> Completion:
        """Sends a store's request."""
        (reply,) = self.send([request])
        lost = reply.status is not None and not (reply.text or reply.calls)
        if lost and (reply.status != "unclear" or reply.reasoned):  # an empty reply is still one
            self._count_lost_reply(reply)
        else:
            self._store_requests["completed"] += 1
        cut = reply.status == "truncated"
        return Completion(reply.text, reply.tokens, cut=cut, seconds=reply.seconds or 0, calls=reply.calls)

    def _count_lost_reply(self, reply: Reply) -> None:
        """Counts a store's failed request, and fails the job, where the store would pass for a weak one.

        A rare refusal or endless thought is only counted: it would stop every attempt at the job.
        """
        self._store_requests["lost"] += 1
        completed, lost = self._store_requests["completed"], self._store_requests["lost"]
        by_model = reply.status == "refused" or reply.at_limit or reply.reasoned
        by_model &= reply.status not in RETRYABLE
        if not (by_model and completed and lost <= 1 + completed * _MAX_LOST):
            raise ServiceError(f"a store's request was {reply.status}: {reply.detail}")
        self.endpoint.tally(LOST_REPLIES, fault=True)

    def send(self, requests: Sequence[Request]) -> list[Reply]:
        """Sends the requests. Other histories compute until they are answered."""
        chars = sum(len(message["content"]) for request in requests for message in request.messages)
        with self._turn.paused(chars) if self._turn and requests else nullcontext():
            return self.endpoint.send(requests, self._history, self._turn)


class EndpointSession(RemoteSession):
    """One history, kept as text, of which each request carries the part that is in view."""

    def __init__(self, reader: EndpointReader, context: Context, window: int, system_prompt: str) -> None:
        super().__init__()
        self._reader = reader
        self._system_prompt = system_prompt
        self._tokenizer = reader.tokenizer
        self._in_view = context.in_view(window)
        self._remembers = context.remembers
        self._transcript = Transcript()
        self._history: list[tuple[str, int]] = []  # each event's text and tokens
        self.length = self.keys_attended = self.fixed_tokens = 0

    def pin(self, tools: tuple[Tool, ...]) -> None:
        """Does nothing, since each request carries its tools."""

    def observe(self, event: Event) -> None:
        text = self._transcript.add(event)
        tokens = len(self._tokenizer.encode(text))
        self.length += tokens
        if self._remembers:
            self._history.append((text, tokens))

    def losses(self, events: Sequence[Event]) -> list[float | None]:
        raise InputError("an endpoint gives no losses")

    def answer(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        prompts, requests = [], []
        for step in steps:
            if isinstance(step, Event):
                self.observe(step)
            else:
                prompts.append(step)
                requests.append(self._request(step))
        replies = self._reader.send(requests)
        self._seconds |= {prompt: reply.seconds for prompt, reply in zip(prompts, replies, strict=True)}
        return [self._to_answer(*pair) for pair in zip(prompts, replies, strict=True)]

    def verbatim(self, chat: VerbatimChat) -> VerbatimSession:
        send = self._reader.send
        return VerbatimSession(chat, self._tokenizer, send, self._in_view, remembers=self._remembers)

    def _request(self, prompt: Prompt) -> Request:
        encode = self._tokenizer.encode
        asked, answer = replace(prompt, notes=()).lengths(self._tokenizer)
        notes = [(note, len(encode(note))) for note in prompt.notes]
        text, used = self._fit_window([*self._history, *notes], asked + answer)
        self.keys_attended = max(self.keys_attended, used + asked + answer)

        rules = [_CHAT if prompt.lead else _CLOZE, prompt.instructions, _CALL if prompt.tools else ""]
        system = "\n".join(filter(None, rules))
        if self._system_prompt and prompt.lead:
            system = f"{self._system_prompt}\n\n{system}"
        # The options differ between questions, so they follow the history, which the server can then cache.
        options = [json.dumps(option.strip(), ensure_ascii=False) for option in prompt.options]
        choice = _CHOICE + ", ".join(options) if options else ""
        tools = [_tool_json(name, tool) for name, tool in _by_safe_name(prompt.tools).items()]
        fixed = len(encode(system + choice + (json.dumps(tools) if tools else "")))
        self.fixed_tokens = max(self.fixed_tokens, fixed)
        user = text + prompt.text + choice
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return Request(messages, fixed + used + asked, tools, aside=prompt.aside, options=prompt.options)

    def _to_answer(self, prompt: Prompt, reply: Reply) -> Answer:
        if reply.status and not (reply.cut and reply.probabilities):
            return Answer(None, status=reply.status, detail=reply.detail)
        if reply.calls and prompt.tools:
            call = reply.calls[0]
            if tool := _by_safe_name(prompt.tools).get(call.name):
                call = replace(call, name=tool.name)
            return Answer(call.text, call=call, other_calls=reply.calls[1:])
        if not prompt.options:
            return Answer(reply.text)
        answer, by_logprobs = choose(prompt.options, reply.text, reply.probabilities)
        if reply.status and not (
            by_logprobs and starts_with_option(prompt.options, reply.text)
        ):  # an explanation that was cut might have ended otherwise
            return Answer(None, status=reply.status, detail=reply.detail)
        if by_logprobs and not prompt.aside:
            self._reader.endpoint.tally(BY_LOGPROBS)
        return answer

    def _fit_window(self, pieces: list[tuple[str, int]], reserved: int) -> tuple[str, int]:
        """Returns as much of the end of the pieces as fits in the window, and its tokens."""
        texts, used = [], 0
        for text, tokens in reversed(pieces):
            if self._in_view is not None and tokens > (room := self._in_view - reserved - used):
                if room > 0:  # the cut may fall inside a character
                    tail = self._tokenizer.encode(text)[-room:]
                    texts.append(self._tokenizer.decode(tail).lstrip("\ufffd"))
                    used += room
                break
            texts.append(text)
            used += tokens
        return "".join(reversed(texts)), used


def _by_safe_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    """Returns the tools under names without spaces or dots, which these APIs refuse."""
    named: dict[str, Tool] = {}
    for tool in tools:
        name = re.sub(r"[^\w-]", "_", tool.name, flags=re.ASCII)[:60]
        while name in named:
            name += "_"
        named[name] = tool
    return named


def _tool_json(name: str, tool: Tool) -> dict[str, Any]:
    function = {"name": name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}
