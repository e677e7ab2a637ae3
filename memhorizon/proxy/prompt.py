"""Builds the messages that go upstream, as a run does, and names what memory added to them."""

import functools
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from memhorizon.backends.models.endpoint.chat.from_events import to_messages
from memhorizon.backends.models.endpoint.chat.messages import Message
from memhorizon.backends.models.endpoint.chat.window import WindowTooSmallError, fit_window
from memhorizon.core.episode import Event, Note
from memhorizon.proxy.chat import ChatRequest
from memhorizon.proxy.errors import ProxyError
from memhorizon.proxy.messages import without_time
from memhorizon.proxy.resources import SharedResources
from memhorizon.tasks.runner.services import format_note

NOTES_HEADER, EARLIER_HEADER = "x-memhorizon-notes", "x-memhorizon-earlier-messages"
_MAX_NAMED = 200  # notes, since gateways refuse a header of over 4 KB
_CACHED_COUNTS = 4096
_LABELS = re.compile(r"\s*(\[[^\]\n]*\]\s*)?((user|assistant|tool): )?")  # a note's time and speaker


def note_words(text: str) -> str:
    return _LABELS.sub("", text, count=1).strip()


def note_id(note: Note) -> str:
    """Returns its first message and a hash of its words. A read may shorten its time, so that is left out."""
    source = next((each for each in note.sources if re.fullmatch(r"[0-9]+", each)), "x")
    return f"{source}-{hashlib.sha256(note_words(note.text).encode(errors='replace')).hexdigest()[:8]}"


@dataclass(frozen=True)
class Prompt:
    messages: list[Message]
    headers: dict[str, str]  # for the reply


class PromptBuilder:
    """Serves one conversation or user, whose texts it holds so that it counts each only once."""

    def __init__(self, shared: SharedResources) -> None:
        self._shared = shared
        self.count = functools.lru_cache(_CACHED_COUNTS)(shared.count)

    def build(
        self,
        chat: ChatRequest,
        notes: Sequence[Note],
        earlier: Sequence[Event],
        times: Sequence[datetime | None],
    ) -> Prompt:
        """The user's `earlier` events precede the request's messages, which have these `times`."""
        shared = self._shared
        own = [without_time(each, event) for each, event in zip(chat.history, chat.events, strict=True)]
        history = [*to_messages(earlier, with_calls=bool(chat.body.get("tools"))), *own]
        try:
            fitted = fit_window(
                history,
                [*(event.time for event in earlier), *times],
                [format_note(note.text) for note in notes],
                self.count,
                shared.window,
                system=chat.fixed,
                oldest=0 if shared.context.remembers else len(earlier) + chat.question,
            )
        except WindowTooSmallError as error:
            raise ProxyError(400, "context_length_exceeded", str(error)) from None
        shared.costs.meter.keys_attended = max(shared.costs.meter.keys_attended, fitted.tokens)
        shared.costs.add(requests_trimmed=int(fitted.first_whole > len(earlier)))
        headers = {NOTES_HEADER: ", ".join(map(note_id, notes[-_MAX_NAMED:]))}
        if shown := earlier[fitted.first :]:
            headers[EARLIER_HEADER] = f"{shown[0].id}-{shown[-1].id}"
        return Prompt(fitted.messages, headers)
