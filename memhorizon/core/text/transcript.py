"""Formats events and questions as plain text, and as messages for a chat template.

Whatever counts a conversation's tokens goes through here, so that planning, tracing and the reader agree.
"""

import re
from dataclasses import dataclass
from datetime import datetime

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Event, Question
from memhorizon.core.reader import ChatMessage, Prompt, chat_format_of

# Listed here because strftime follows the user's locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_FOOTER = re.compile(r"(?<=[^:\s])(\n\[(\d\d? [A-Z]|to )[^\]\n]*\]?)+\s*\Z")
REPLY = "assistant:"  # what a reply starts with in plain text


def format_time(time: datetime) -> str:
    clock = f" {_DAYS[time.weekday()]} {time.hour:02}:{time.minute:02}" if time.hour or time.minute else ""
    return f"[{time.day} {MONTHS[time.month - 1]} {time.year}{clock}]"


def format_day(time: datetime) -> str:
    return f"{_DAYS[time.weekday()]} {time.day} {MONTHS[time.month - 1]} {time.year}"


def speaker(event: Event) -> str:
    """Returns the event's role, with its user if it has one: "user (Ann)" or "assistant (to Ann)"."""
    if event.user in (None, event.role):
        return event.role or ""
    return f"{event.role} ({'to ' if event.role in ('assistant', 'system', 'tool') else ''}{event.user})"


@dataclass(frozen=True, slots=True)
class FormattedEvent:
    """An event as the reader gets it. Running text has no `message`."""

    text: str
    message: ChatMessage | None = None

    def tokens(self, tokenizer: Tokenizer) -> list[int]:
        if self.message and (chat := chat_format_of(tokenizer)):
            return chat.encode(self.message)
        return tokenizer.encode(self.text)


class Transcript:
    """Formats one history's events in order, with the time and a reply's user wherever they change."""

    def __init__(self) -> None:
        self._time = ""
        self._user: str | None = None
        self._after_call = False

    def add(self, event: Event) -> str:
        """Adds an event, and returns it as plain text."""
        return self.entry(event).text

    def entry(self, event: Event) -> FormattedEvent:
        """Adds an event, and returns it in both forms."""
        if event.role is None:
            self._after_call = False
            return FormattedEvent(event.text)
        time = format_time(event.time) if event.time else ""
        heading = f"{time}\n" if time and time != self._time else ""
        implied = event.role in ("assistant", "tool") and event.user == self._user
        label = event.role if implied else speaker(event)
        message = self._message(event, heading, label)
        self._time, self._user = time, event.user
        self._after_call = bool(message.calls) or message.role == "tool"
        return FormattedEvent(f"{heading}{label}: {event.text}\n", message)

    def _message(self, event: Event, heading: str, label: str) -> ChatMessage:
        if event.role == "assistant":
            # These follow a reply, or a model would start its own with them and use up its tokens.
            notes = heading.strip(), "" if label == event.role else f"[to {event.user}]"
            footer = "".join(f"\n{note}" for note in notes if note)
            if event.calls and (words := without_calls(event)) is not None:
                return ChatMessage("assistant", (words + footer).strip(), event.calls)
            return ChatMessage("assistant", event.text + footer)
        if label == "tool" and self._after_call:
            return ChatMessage("tool", heading + event.text, tool=event.tool)
        if label == "system":
            return ChatMessage("system", heading + event.text)
        # Templates know no other speakers, so they are named inside a user's message.
        return ChatMessage("user", heading + (event.text if label == "user" else f"{label}: {event.text}"))


def without_calls(event: Event) -> str | None:
    """Returns what a message says besides its calls, or None if its text words them in a way of its own."""
    text = event.text
    for call in event.calls:
        written = next((form for form in (call.text, call.signature) if form in text), None)
        if written is None or call.values is None:
            return None
        text = text.replace(written, "", 1)
    return text.strip()


def strip_footer(reply: str) -> str:
    """Removes the time or the user that a model copied from the end of earlier replies."""
    return _FOOTER.sub("", reply)


def build_prompt(question: Question, notes: tuple[str, ...] = ()) -> Prompt:
    """Builds the reader's prompt for a question, leaving out its gold fields."""
    if (wording := question.wording) is not None:
        return Prompt(notes, wording, max_tokens=question.max_tokens, lead=REPLY, content=wording)
    text, lead, content, message = question.text, "", None, None
    if question.role is not None:
        message = Event(text, role=question.role, time=question.time, user=question.user)
        entry = Transcript().entry(message)
        text, content = entry.text, entry.message.content if entry.message else None
        lead = f"{REPLY} {question.lead}".rstrip()
    limits = question.options, question.max_tokens
    return Prompt(
        notes, text, *limits, lead, question.instructions, question.tools, content=content, message=message
    )
