"""The reader for an OpenAI-compatible server. Each question is one request, with the history as its text."""

import json
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from threading import RLock
from typing import Any

from memhorizon.backends.models.endpoint.client import Client
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.context import Context
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Event
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.reader import Completion, Messages, Prompt, Reader
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.text.transcript import Transcript
from memhorizon.core.text.words import whole_value_pattern
from memhorizon.core.tools import Tool

_CHAT = "You are the assistant in the transcript that follows. Reply to its last message."
_CLOZE = "The text that follows breaks off in its last line. Reply with only the words that come next."
_CHOICE = "Reply with exactly one of these, and nothing else: "
_CALL = "Reply by calling one of the tools."
_NEGATED = re.compile(r"(\b(not|never|no longer|rather than|instead of)|n't) (in |at )?[\"'*]*$", re.I)
_ANSWER_MARK = re.compile(r"\banswer(?:\W{0,3}:| is\b:?)\s*(.+)|\\boxed\{(.+)\}|<answer>\s*(.+)", re.I)
_MAX_LOST = 0.1
LOST_REPLIES = "requests of a store that its model refused, or met with reasoning alone"


class EndpointReader(Reader):
    """Runs episodes in threads. Only their requests overlap, so nothing that they share needs a lock."""

    device = "cpu"  # where its stores' embedders run

    def __init__(self, client: Client, tokenizer: Tokenizer, concurrency: int) -> None:
        self.tokenizer = tokenizer
        self.concurrency = concurrency
        self._client = client
        self._lock = RLock()
        self._completed = self._lost = 0  # of the stores' requests

    def episode_lock(self) -> RLock:
        return self._lock

    def open(self, context: Context, window: int) -> "EndpointSession":
        return EndpointSession(self, context, window)

    def complete(self, prompt: str | Messages, max_tokens: int, *, as_json: bool = False) -> Completion:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [*map(dict, prompt)]
        tokens = sum(len(self.tokenizer.encode(message["content"])) for message in messages)
        (reply,) = self.send([Request(messages, tokens, max_tokens=max_tokens, as_json=as_json)])
        lost = reply.status is not None and not reply.text
        if lost and (reply.status != "unclear" or reply.reasoned):  # an empty reply is still one
            self._count_lost_reply(reply)
        else:
            self._completed += 1
        return Completion(reply.text, reply.tokens, cut=reply.status == "truncated")

    def _count_lost_reply(self, reply: Reply) -> None:
        """Counts a store's failed request, and fails the job, where the store would pass for a weak one.

        A rare refusal or endless thought is only counted: it would stop every attempt at the job.
        """
        self._lost += 1
        by_model = reply.status == "refused" or reply.at_limit or reply.reasoned
        by_model &= reply.status not in RETRYABLE
        if not (by_model and self._completed and self._lost <= 1 + self._completed * _MAX_LOST):
            raise ServiceError(f"a store's request was {reply.status}: {reply.detail}")
        self._client.tally(LOST_REPLIES, fault=True)

    def send(self, requests: Sequence[Request]) -> list[Reply]:
        """Sends the requests, and releases the episode's lock until they are answered."""
        with ExitStack() as stack:
            with suppress(RuntimeError):  # a store's own thread does not hold the lock
                self._lock.release()
                stack.callback(self._lock.acquire)
            return self._client.send(requests)


class EndpointSession:
    """One history, kept as text, of which each request carries the part that is in view."""

    def __init__(self, reader: EndpointReader, context: Context, window: int) -> None:
        self._reader = reader
        self._tokenizer = reader.tokenizer
        self._in_view = context.in_view(window)
        self._remembers = context.remembers
        self._transcript = Transcript()
        self._history: list[tuple[str, int]] = []  # each event's text and tokens
        self._seconds: dict[Prompt, float | None] = {}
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
        return [_to_answer(*pair) for pair in zip(prompts, replies, strict=True)]

    def time_answer(self, prompt: Prompt) -> float | None:
        """Returns the time that it took before, since asking again would cost money."""
        return self._seconds.get(prompt)

    def time_tokens(self, count: int) -> list[float]:
        return []

    def device_bytes(self) -> None:
        return None

    def _request(self, prompt: Prompt) -> Request:
        encode = self._tokenizer.encode
        asked, answer = replace(prompt, notes=()).lengths(self._tokenizer)
        notes = [(note, len(encode(note))) for note in prompt.notes]
        text, used = self._fit_window([*self._history, *notes], asked + answer)
        self.keys_attended = max(self.keys_attended, used + asked + answer)

        rules = [_CHAT if prompt.lead else _CLOZE, prompt.instructions, _CALL if prompt.tools else ""]
        if options := [json.dumps(option.strip(), ensure_ascii=False) for option in prompt.options]:
            rules.append(_CHOICE + ", ".join(options))
        system = "\n".join(filter(None, rules))
        tools = [_tool_json(name, tool) for name, tool in _by_safe_name(prompt.tools).items()]
        fixed = len(encode(system + (json.dumps(tools) if tools else "")))
        self.fixed_tokens = max(self.fixed_tokens, fixed)
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text + prompt.text}]
        return Request(messages, fixed + used + asked, tools, aside=prompt.aside)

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


def _to_answer(prompt: Prompt, reply: Reply) -> Answer:
    if reply.status:
        return Answer(None, status=reply.status, detail=reply.detail)
    if reply.calls and prompt.tools:
        call = reply.calls[0]
        if tool := _by_safe_name(prompt.tools).get(call.name):
            call = replace(call, name=tool.name)
        return Answer(call.text, call=call, other_calls=reply.calls[1:])
    return parse_choice(prompt.options, reply.text) if prompt.options else Answer(reply.text)


def parse_choice(options: Sequence[str], text: str) -> Answer:
    """Returns the one option that a reply names. Naming none or several is wrong, and is still scored.

    An explanation may name others, so a marked answer counts first, then a bare line, then the first line.
    """
    plain = text.replace("’", "'")
    first, *rest = plain.strip().splitlines() or [""]
    marked = ["".join(groups) for groups in _ANSWER_MARK.findall(plain)][-1:]
    bare = [line for line in (first, *rest[-1:]) if _is_bare_option(options, line)]
    if len(bare) == 1 and any(_is_bare_option(options, line) for line in rest[:-1]):
        bare = []  # the end of a list
    for part in (*marked, "\n".join(bare), first if len(bare) < 2 else "", plain):
        if len(found := _named_options(options, part)) == 1:
            return Answer(found.pop())
    return Answer(text)


def _is_bare_option(options: Sequence[str], line: str) -> bool:
    def letters(text: str) -> str:
        return re.sub(r"\W", "", text).casefold()

    return bool(letters(line)) and letters(line) in map(letters, options)


def _named_options(options: Sequence[str], text: str) -> set[str]:
    named = set()
    # Longest first, so that "York" is not also found in "New York".
    for option in sorted(options, key=len, reverse=True):
        for spelling in dict.fromkeys([option.strip(), option.strip().replace("don't", "do not")]):
            pattern = whole_value_pattern(spelling)
            if any(not _NEGATED.search(text[: match.start()]) for match in pattern.finditer(text)):
                named.add(option)
            text = pattern.sub(" ", text)
    return named
