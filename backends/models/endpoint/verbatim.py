"""A history on an endpoint whose requests are a benchmark's own, word for word."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from memhorizon.backends.models.endpoint.remote_session import RemoteSession
from memhorizon.backends.models.endpoint.reply import Reply
from memhorizon.backends.models.endpoint.request import Request
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Event, VerbatimChat
from memhorizon.core.errors import InputError
from memhorizon.core.reader import Prompt
from memhorizon.core.tools import Tool

_CLOSED = "only questions can follow a VerbatimHistory"


class QuestionRequest(Request):
    """A question with a limit of its own, which otherwise only a store's request has."""


class VerbatimSession(RemoteSession):
    """Sends the chat with each question, without the start of its history if that is out of view."""

    def __init__(
        self,
        chat: VerbatimChat,
        tokenizer: Tokenizer,
        send: Callable[[Sequence[Request]], list[Reply]],
        in_view: int | None,
        *,
        remembers: bool,
    ) -> None:
        super().__init__()
        self._tokenizer, self._send, self._in_view = tokenizer, send, in_view
        self._history = tokenizer.encode(chat.history)
        self._turn_lengths = [len(tokenizer.encode(text)) for _, text in chat.turns]
        self.length = len(self._history) + sum(self._turn_lengths)
        self.fixed_tokens = len(tokenizer.encode(chat.system + chat.opening))
        self.keys_attended = 0
        self._chat = chat
        if not remembers:
            self._chat, self._history, self._turn_lengths = chat.without_history(), [], []

    def answer(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        prompts = [step for step in steps if isinstance(step, Prompt)]
        if len(prompts) < len(steps):
            raise InputError(_CLOSED)
        replies = self._send([self._request(prompt) for prompt in prompts])
        self._seconds |= {prompt: reply.seconds for prompt, reply in zip(prompts, replies, strict=True)}
        return [
            Answer(None, status=reply.status, detail=reply.detail)
            if (text := text_as_sent(reply)) is None
            else Answer(text, cut=reply.cut, limit=reply.limit)
            for reply in replies
        ]

    def pin(self, tools: tuple[Tool, ...]) -> None:
        raise InputError(_CLOSED)

    def observe(self, event: Event) -> None:
        raise InputError(_CLOSED)

    def losses(self, events: Sequence[Event]) -> list[float | None]:
        raise InputError(_CLOSED)

    def verbatim(self, chat: VerbatimChat) -> "VerbatimSession":
        raise InputError(_CLOSED)

    def _request(self, prompt: Prompt) -> Request:
        asked, answer = prompt.lengths(self._tokenizer)
        room = self.length if self._in_view is None else max(0, self._in_view - asked - answer)
        chat, used = self._last(room)
        self.keys_attended = max(self.keys_attended, used + asked + answer)
        messages = chat.messages("".join(prompt.notes) + prompt.text)
        tokens = self.fixed_tokens + used + asked
        return QuestionRequest(messages, tokens, max_tokens=prompt.max_tokens, aside=prompt.aside)

    def _last(self, room: int) -> tuple[VerbatimChat, int]:
        """Returns the chat with as much of its history's end as fits in `room`, and that part's tokens."""
        chat, used = self._chat, len(self._history)
        if used > room:  # the cut may fall inside a character
            tail = self._tokenizer.decode(self._history[used - room :]).lstrip("\ufffd")
            return replace(chat, turns=(), history=tail), room
        first = len(chat.turns)
        while first and used + self._turn_lengths[first - 1] <= room:
            first -= 1
            used += self._turn_lengths[first]
        if 0 < first < len(chat.turns) and chat.turns[first][0] == "assistant":  # a user starts a chat
            used -= self._turn_lengths[first]
            first += 1
        return replace(chat, turns=chat.turns[first:]), used


def text_as_sent(reply: Reply) -> str | None:
    """Returns the text that a plain script would score, which includes an empty reply and a cut one."""
    is_empty = reply.status == "unclear" and reply.seconds is not None and not reply.reasoned
    is_cut = reply.cut and reply.at_limit
    return reply.text if reply.status is None or is_empty or is_cut else None
