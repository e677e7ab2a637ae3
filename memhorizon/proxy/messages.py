"""Checks a client's chat message, and reads it as an event."""

from datetime import datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from memhorizon.backends.models.endpoint.chat import messages as wire
from memhorizon.backends.models.endpoint.chat.messages import RESULT_ROLES, SYSTEM_ROLES, Message
from memhorizon.core.episode import Event
from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.proxy.errors import expect

_ROLES = (*SYSTEM_ROLES, "user", "assistant", *RESULT_ROLES)
_TIME_FIELDS = ("timestamp", "time", "created_at")
_TIME = TypeAdapter(datetime)  # ISO 8601, or seconds or milliseconds since 1970


def validate(message: Any, place: str) -> None:
    """Rejects what this module could not read. The upstream validates the rest."""
    expect(isinstance(message, dict), f"{place} is not an object")
    expect(message.get("role") in _ROLES, f"{place}.role must be one of {', '.join(_ROLES)}")
    content, calls = message.get("content"), message.get("tool_calls") or []
    expect(isinstance(content, str | list | None), f"{place}.content must be text or a list of parts")
    for index, part in enumerate(content if isinstance(content, list) else ()):
        expect(isinstance(part, dict), f"{place}.content[{index}] is not an object")
        readable = not (field := wire.text_field(part)) or isinstance(part.get(field), str)
        expect(readable, f"{place}.content[{index}] has no text")
    expect(isinstance(calls, list), f"{place}.tool_calls is not a list")
    expect(not calls or message["role"] == "assistant", f"{place} has tool_calls, and is not an assistant's")
    for index, call in enumerate(calls):
        expect(isinstance(call, dict), f"{place}.tool_calls[{index}] is not an object")
        kind = wire.call_kind(call)
        inner = call[kind] if isinstance(call.get(kind), dict) else {}
        needed = f"id, {kind}.name and {kind}.{wire.ARGUMENTS[kind]}"
        expect(
            isinstance(call.get("id"), str) and _is_call(inner, wire.ARGUMENTS[kind]),
            f"{place}.tool_calls[{index}] needs {needed}, each as text",
        )
    older = message.get("function_call")
    expect(
        not older or _is_call(older, "arguments"), f"{place}.function_call needs name and arguments as text"
    )


def to_event(message: Message, index: int, tool: str | None) -> Event:
    """Returns a message as the stores get it. A reply's reasoning is no part of what was said."""
    role, content = "tool" if message["role"] in RESULT_ROLES else message["role"], wire.content_text(message)
    text, time = wire.compose(message, strip_reasoning(content) if role == "assistant" else content), None
    if written := next(filter(None, map(message.get, _TIME_FIELDS)), None):
        try:
            time = _TIME.validate_python(written)
        except ValidationError:  # the model can still read it
            text = f"[{wire.to_utf8(str(written))}] {text}"
    calls = tuple(call for _, call in wire.calls_of(message))
    return Event(text, str(index), role, time, calls=calls, tool=tool)


def names_time(message: Message) -> bool:
    """Returns whether it has a field for its time, even a null one."""
    return any(name in message for name in _TIME_FIELDS)


def without_time(message: Message, event: Event) -> Message:
    """No API takes these fields, so a time goes into the text. One that could not be read stays."""
    return {
        name: value
        for name, value in message.items()
        if name not in _TIME_FIELDS or (value and not event.time)
    }


def media_of(message: Message) -> list[dict[str, Any]]:
    """Returns the parts, such as images, that the stores do not get."""
    parts = content if isinstance(content := message.get("content"), list) else []
    return [part for part in parts if not wire.text_field(part) and not is_reasoning_part(part)]


def is_reasoning_part(part: dict[str, Any]) -> bool:
    return any(word in str(part.get("type")) for word in ("thinking", "reasoning"))


def _is_call(call: object, field: str) -> bool:
    """Some servers give arguments as an object, and their clients send them back so."""
    allowed = (str, dict) if field == "arguments" else (str,)
    return (
        isinstance(call, dict) and isinstance(call.get("name"), str) and isinstance(call.get(field), allowed)
    )
