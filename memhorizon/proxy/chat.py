"""Parses a chat request into a fixed prompt and a history of events."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import Any, NoReturn

from memhorizon.backends.models.endpoint.chat.messages import (
    RESULT_ROLES,
    SYSTEM_ROLES,
    Message,
    calls_of,
    text_of,
    to_utf8,
)
from memhorizon.core.episode import Event
from memhorizon.core.store import Query
from memhorizon.proxy.errors import ProxyError, expect
from memhorizon.proxy.messages import to_event, validate

_USER_FIELDS = ("user", "safety_identifier")
_MAX_NAME = 1000  # characters


@dataclass(frozen=True)
class ChatRequest:
    body: dict[str, Any]
    fixed: list[Message]  # the leading system messages
    # These four have an entry for each message after the fixed ones.
    history: list[Message]
    events: list[Event]
    written_times: list[datetime | None]  # with their zones, which those of the events lack
    hashes: list[bytes]  # of the caller's credentials and of the request up to that message

    def is_spoken(self, index: int) -> bool:
        """Returns whether a message is part of the conversation, and not the application's instructions."""
        return self.history[index]["role"] not in SYSTEM_ROLES

    @cached_property
    def spoken(self) -> list[int]:
        return [*filter(self.is_spoken, range(len(self.history)))]

    @property
    def question(self) -> int:
        """The index of the last spoken message. A final one of the assistant's is only a prefill."""
        has_prefill = len(self.spoken) > 1 and self.events[-1].role == "assistant"
        return self.spoken[-2 if has_prefill else -1]

    @property
    def prefill(self) -> int | None:
        return None if self.question == self.spoken[-1] else self.spoken[-1]

    @property
    def instructions(self) -> list[str]:
        return [text_of(each) for each in (*self.fixed, *self.history) if each["role"] in SYSTEM_ROLES]


def query_of(question: Event) -> Query:
    return Query(question.text, question.time, role=question.role)


def user_of(body: dict[str, Any]) -> str | None:
    return next(filter(None, (user_name(body.get(name)) for name in _USER_FIELDS)), None)


def user_name(given: object) -> str | None:
    """A blank name is none, or all who leave it blank would share a memory."""
    expect(type(given) in (str, int, type(None)), "a user's name must be text")
    name = "" if given is None else str(given)
    expect(
        len(name) <= _MAX_NAME and name == to_utf8(name),
        f"a user's name is over {_MAX_NAME:,} characters, or not Unicode",
    )
    return name if name.strip() else None


def parse_json(content: bytes) -> dict[str, Any]:
    try:
        body: dict[str, Any] = json.loads(content, parse_constant=_reject_constant)
    except (ValueError, RecursionError) as error:
        raise ProxyError(400, "invalid_json", f"the body is not JSON: {error}") from None
    expect(isinstance(body, dict), "the body is not a JSON object")
    return body


def parse_request(content: bytes, credentials: str) -> ChatRequest:
    body = parse_json(content)
    model = body.get("model")
    expect(isinstance(model, str) and model.strip(), "model is missing; name the upstream's model")
    return read_request(body, credentials)


def read_request(body: dict[str, Any], credentials: str, *, is_import: bool = False) -> ChatRequest:
    """An import may hold a tool's result without its call, which has been deleted."""
    messages: Any = body.get("messages")
    expect(isinstance(messages, list) and messages, "messages must be a list of one message or more")
    for index, message in enumerate(messages):
        validate(message, f"messages[{index}]")

    fixed = list(takewhile(lambda message: message["role"] in SYSTEM_ROLES, messages))
    history = messages[len(fixed) :]
    written = _to_events(history, len(fixed), is_import=is_import)
    events = _in_one_time_zone(written)
    named = map(body.get, ("model", *_USER_FIELDS, "tools", "functions"))
    hashes = [_hash(b"", credentials, *named, [*map(text_of, fixed)])]
    for event in events:
        calls = [(call.name, call.arguments) for call in event.calls]
        hashes.append(_hash(hashes[-1], event.role, event.text, str(event.time), event.tool, calls))
    return ChatRequest(body, fixed, history, events, [event.time for event in written], hashes[1:])


def _to_events(history: list[Message], offset: int, *, is_import: bool) -> list[Event]:
    events = []
    tools: dict[str, str] = {}  # by a call's id; some servers use one again, and then the newest is meant
    for index, message in enumerate(history):
        tool = None
        field = "tool_call_id" if message["role"] == "tool" else "name"
        if message["role"] in RESULT_ROLES and (field in message or not is_import):
            known = isinstance(message.get(field), str) and message[field] in tools
            expect(known, f"messages[{offset + index}].{field} is not that of an earlier tool call")
            tool = tools[message[field]]
        tools |= {call_id: call.name for call_id, call in calls_of(message)}
        events.append(to_event(message, index, tool))
    return events


def _in_one_time_zone(events: list[Event]) -> list[Event]:
    """Gives the times as the first zone's clock shows them, so that they keep their order."""
    offsets = (event.time.utcoffset() for event in events if event.time)
    first = next((offset for offset in offsets if offset is not None), timedelta())
    return [replace(event, time=local_time(event.time, first)) if event.time else event for event in events]


def local_time(time: datetime, offset: timedelta) -> datetime:
    """Returns it on the clock of that zone. An hour's difference is summer time, which the clock follows."""
    written, own = time.replace(tzinfo=None), time.utcoffset()
    if own is not None and abs(offset - own) > timedelta(hours=1):
        with suppress(OverflowError):  # Go writes the year 1 for no time
            return written + (offset - own)
    return written


def _hash(before: bytes, *values: object) -> bytes:
    return hashlib.sha256(before + json.dumps(values, sort_keys=True).encode()).digest()


def _reject_constant(word: str) -> NoReturn:
    raise ValueError(f"it holds {word}")
