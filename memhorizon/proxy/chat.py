"""Parses a chat request into a fixed prompt and a history of events."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import accumulate, takewhile
from typing import Any, NoReturn

from memhorizon.core.episode import Event
from memhorizon.proxy.errors import ProxyError, expect
from memhorizon.proxy.messages import (
    FIXED_ROLES,
    RESULT_ROLES,
    Message,
    calls_of,
    text_of,
    to_event,
    validate,
)


@dataclass(frozen=True)
class ChatRequest:
    body: dict[str, Any]
    fixed: list[Message]  # the leading system messages
    # These three have an entry for each message after the fixed ones.
    history: list[Message]
    events: list[Event]
    hashes: list[bytes]  # of the caller's credentials and of the request up to that message
    starts: list[int]  # where the history can begin without separating a tool result from its call

    @property
    def query_start(self) -> int:
        """The index after the last reply. A final assistant message is a prefill, and not a reply."""
        replies = (index for index, event in enumerate(self.events[:-1]) if event.role == "assistant")
        return max(replies, default=-1) + 1

    def with_history(self, history: list[Message]) -> dict[str, Any]:
        return self.body | {"messages": [*self.fixed, *history]}


def parse_request(content: bytes, credentials: str) -> ChatRequest:
    try:
        body = json.loads(content, parse_constant=_reject_constant)
    except (ValueError, RecursionError) as error:
        raise ProxyError(400, "invalid_json", f"the body is not JSON: {error}") from None
    expect(isinstance(body, dict), "the body is not a JSON object")
    model, messages = body.get("model"), body.get("messages")
    expect(isinstance(model, str) and model.strip(), "model is missing; name the upstream's model")
    expect(isinstance(messages, list) and messages, "messages must be a list of one message or more")
    for index, message in enumerate(messages):
        validate(message, f"messages[{index}]")

    fixed = list(takewhile(lambda message: message["role"] in FIXED_ROLES, messages))
    history = messages[len(fixed) :]
    events, callers = _to_events(history, len(fixed))
    named = map(body.get, ("user", "safety_identifier", "tools", "functions"))
    hashes = [_hash(b"", credentials, model, *named, [*map(text_of, fixed)])]
    for event in events:
        calls = [(call.name, call.arguments) for call in event.calls]
        hashes.append(_hash(hashes[-1], event.role, event.text, str(event.time), event.tool, calls))
    # For each message, the earliest call that it or a later one answers.
    earliest = reversed(list(accumulate(reversed(callers), min)))
    starts = [index for index, needed in enumerate(earliest) if needed == index]
    return ChatRequest(body, fixed, history, events, hashes[1:], starts)


def _to_events(history: list[Message], offset: int) -> tuple[list[Event], list[int]]:
    """Returns the events, and for each the index of the call that it answers, or else its own."""
    events, callers = [], []
    by_id: dict[str, tuple[int, str]] = {}  # some servers use an id again, and then the newest is meant
    for index, message in enumerate(history):
        caller, tool = index, None
        if message["role"] in RESULT_ROLES:
            field = "tool_call_id" if message["role"] == "tool" else "name"
            known = isinstance(message.get(field), str) and message[field] in by_id
            expect(known, f"messages[{offset + index}].{field} is not that of an earlier tool call")
            caller, tool = by_id[message[field]]
        by_id |= {call_id: (index, call.name) for call_id, call in calls_of(message)}
        events.append(to_event(message, index, tool))
        callers.append(caller)
    return _in_one_time_zone(events), callers


def _in_one_time_zone(events: list[Event]) -> list[Event]:
    """Gives the times as the first zone's clock shows them, so that they keep their order."""
    offsets = (event.time.utcoffset() for event in events if event.time)
    first = next((offset for offset in offsets if offset is not None), timedelta())
    return [replace(event, time=_local(event.time, first)) if event.time else event for event in events]


def _local(time: datetime, offset: timedelta) -> datetime:
    """An hour's difference is summer time, which the clock follows."""
    written, own = time.replace(tzinfo=None), time.utcoffset()
    if own is not None and abs(offset - own) > timedelta(hours=1):
        with suppress(OverflowError):  # Go writes the year 1 for no time
            return written + (offset - own)
    return written


def _hash(before: bytes, *values: object) -> bytes:
    return hashlib.sha256(before + json.dumps(values, sort_keys=True).encode()).digest()


def _reject_constant(word: str) -> NoReturn:
    raise ValueError(f"it holds {word}")
