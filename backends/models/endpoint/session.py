"""One history on an endpoint. Each question is one request, which carries the part that is in view."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from memhorizon.backends.models.endpoint.chat.from_events import recent_events, safe_name, to_messages
from memhorizon.backends.models.endpoint.chat.messages import Message, append_text
from memhorizon.backends.models.endpoint.chat.window import NOTES_END, NOTES_START, fit_window
from memhorizon.backends.models.endpoint.choices import choose, starts_with_option
from memhorizon.backends.models.endpoint.remote_session import RemoteSession
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.backends.models.endpoint.verbatim import VerbatimSession
from memhorizon.core.context import Context
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Event, SentHistory, VerbatimChat
from memhorizon.core.errors import InputError
from memhorizon.core.reader import Prompt
from memhorizon.core.text.transcript import Transcript
from memhorizon.core.tools import Tool

_CLOZE = "The text that follows breaks off in its last line. Reply with only the words that come next."
_CHOICE = "\n\nReply with exactly one of these, and nothing else: "
_CALL = "Reply by calling one of the tools."
BY_LOGPROBS = "choices scored by log-probabilities"


class EndpointSession(RemoteSession):
    """A conversation is sent as chat messages, and running text as one message that the model continues."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        send: Callable[[Sequence[Request]], list[Reply]],
        tally: Callable[[str], None],
        context: Context,
        window: int,
        system_prompt: str,
    ) -> None:
        super().__init__()
        self._tokenizer, self._send, self._tally = tokenizer, send, tally
        self._count = functools.cache(lambda text: len(tokenizer.encode(text)))
        self._system_prompt = system_prompt
        self._in_view = context.in_view(window)
        self._remembers = context.remembers
        self._transcript = Transcript()
        self._events: list[Event] = []
        self._lines: list[tuple[str, int]] = []  # each event's text and tokens in a transcript
        self.length = self.keys_attended = self.fixed_tokens = 0

    def pin(self, tools: tuple[Tool, ...]) -> None:
        """Does nothing, since each request carries its tools."""

    def observe(self, event: Event) -> None:
        text = self._transcript.add(event)
        tokens = len(self._tokenizer.encode(text))
        self.length += tokens
        if self._remembers:
            self._events.append(event)
            self._lines.append((text, tokens))

    def losses(self, events: Sequence[Event]) -> list[float | None]:
        raise InputError("an endpoint gives no losses")

    def answer(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        asked = []
        for step in steps:
            if isinstance(step, Event):
                self.observe(step)
            else:
                asked.append((step, *self._request(step)))
        answers = []
        for (prompt, _, sent), reply in zip(asked, self._send([each[1] for each in asked]), strict=True):
            self._seconds[prompt] = reply.seconds
            answers.append(replace(self._to_answer(prompt, reply), sent=sent))
        return answers

    def verbatim(self, chat: VerbatimChat) -> VerbatimSession:
        return VerbatimSession(chat, self._tokenizer, self._send, self._in_view, remembers=self._remembers)

    def _request(self, prompt: Prompt) -> tuple[Request, SentHistory | None]:
        """Returns the request, and for a conversation how much of the history it holds."""
        rules = "\n".join(filter(None, [prompt.instructions, _CALL if prompt.tools else ""]))
        if prompt.message:
            system = "\n\n".join(filter(None, [self._system_prompt, rules]))
            messages, used, sent = self._conversation(prompt, prompt.message, system)
        else:
            system, sent = f"{_CLOZE}\n{rules}".strip(), None
            text, used = self._running_text(prompt)
            messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        # The options differ between questions, so they follow the history, which the server can then cache.
        options = [json.dumps(option.strip(), ensure_ascii=False) for option in prompt.options]
        choice = _CHOICE + ", ".join(options) if options else ""
        messages[-1] = append_text(messages[-1], choice)
        tools = [tool_json(name, tool) for name, tool in _by_safe_name(prompt.tools).items()]
        marks = NOTES_START + NOTES_END if prompt.message and prompt.notes else ""
        fixed = self._count(system + marks + choice + (json.dumps(tools) if tools else ""))
        self.fixed_tokens = max(self.fixed_tokens, fixed)
        return Request(messages, fixed + used, tools, aside=prompt.aside, options=prompt.options), sent

    def _conversation(
        self, prompt: Prompt, question: Event, system: str
    ) -> tuple[list[Message], int, SentHistory]:
        events = [*recent_events(reversed(self._events), self._count, self._in_view), question]
        history = to_messages(events, with_calls=bool(prompt.tools))
        times, fixed = (
            [event.time for event in events],
            [{"role": "system", "content": system}] * bool(system),
        )
        fitted = fit_window(history, times, prompt.notes, self._count, self._in_view, system=fixed)
        self.keys_attended = max(self.keys_attended, fitted.tokens)

        def tokens_from(index: int) -> int:
            events_sent = max(0, len(events) - 1 - index)  # apart from the question
            return sum(tokens for _, tokens in self._lines[len(self._lines) - events_sent :])

        return (
            fitted.messages,
            fitted.tokens,
            SentHistory(tokens_from(fitted.first_whole), tokens_from(fitted.first)),
        )

    def _running_text(self, prompt: Prompt) -> tuple[str, int]:
        asked, answer = replace(prompt, notes=()).lengths(self._tokenizer)
        notes = [(note, self._count(note)) for note in prompt.notes]
        text, used = self._fit_text([*self._lines, *notes], asked + answer)
        self.keys_attended = max(self.keys_attended, used + asked + answer)
        return text + prompt.text, used + asked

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
            self._tally(BY_LOGPROBS)
        return answer

    def _fit_text(self, pieces: list[tuple[str, int]], reserved: int) -> tuple[str, int]:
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
    named: dict[str, Tool] = {}
    for tool in tools:
        name = safe_name(tool.name)
        while name in named:
            name += "_"
        named[name] = tool
    return named


def tool_json(name: str, tool: Tool) -> dict[str, Any]:
    function = {"name": name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}
