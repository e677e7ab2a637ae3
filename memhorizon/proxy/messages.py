"""Reads and rewrites the text of one chat message. Everything else in it is left unchanged."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError

from memhorizon.core.episode import Event
from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.core.tools import Call
from memhorizon.proxy.errors import expect

Message: TypeAlias = dict[str, Any]

FIXED_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")  # the second answers the older `function_call`
_ROLES = (*FIXED_ROLES, "user", "assistant", *RESULT_ROLES)
_ARGUMENTS = {"function": "arguments", "custom": "input"}  # by the kind of call
_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}  # by type
_SPEAKER_FIELDS = ("name", "user", "user_id")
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
        readable = not (field := _text_field(part)) or isinstance(part.get(field), str)
        expect(readable, f"{place}.content[{index}] has no text")
    expect(isinstance(calls, list), f"{place}.tool_calls is not a list")
    expect(not calls or message["role"] == "assistant", f"{place} has tool_calls, and is not an assistant's")
    for index, call in enumerate(calls):
        expect(isinstance(call, dict), f"{place}.tool_calls[{index}] is not an object")
        kind = _kind(call)
        inner = call[kind] if isinstance(call.get(kind), dict) else {}
        expect(
            isinstance(call.get("id"), str) and _is_call(inner, _ARGUMENTS[kind]),
            f"{place}.tool_calls[{index}] needs id, {kind}.name and {kind}.{_ARGUMENTS[kind]}, each as text",
        )
    older = message.get("function_call")
    expect(
        not older or _is_call(older, "arguments"), f"{place}.function_call needs name and arguments as text"
    )


def calls_of(message: Message) -> list[tuple[str, Call]]:
    """Returns the tool calls, each with its id. A `function_call` has none, and is known by its name."""
    given = [(c["id"], c[_kind(c)], _ARGUMENTS[_kind(c)]) for c in message.get("tool_calls") or ()]
    if not given and (older := message.get("function_call")):
        given = [(older["name"], older, "arguments")]
    return [
        (call_id, Call(_to_utf8(call["name"]), _to_utf8(_as_text(call[field]))))
        for call_id, call, field in given
    ]


def text_of(message: Message) -> str:
    """Returns who speaks, if the message says so, then its text, any refusal and the tool calls."""
    return _compose(message, _content_text(message))


def to_event(message: Message, index: int, tool: str | None) -> Event:
    """Returns a message as the stores get it. A reply's reasoning is no part of what was said."""
    role, content = "tool" if message["role"] in RESULT_ROLES else message["role"], _content_text(message)
    text, time = _compose(message, strip_reasoning(content) if role == "assistant" else content), None
    if written := next(filter(None, map(message.get, _TIME_FIELDS)), None):
        try:
            time = _TIME.validate_python(written)
        except ValidationError:  # the model can still read it
            text = f"[{_to_utf8(str(written))}] {text}"
    calls = tuple(call for _, call in calls_of(message))
    return Event(text, str(index), role, time, calls=calls, tool=tool)


def count_media(message: Message) -> int:
    """Counts the parts, such as images, that the stores do not get."""
    parts = content if isinstance(content := message.get("content"), list) else []
    return sum(not _text_field(part) and "thinking" not in str(part.get("type")) for part in parts)


def map_text(message: Message, text: Callable[[str], str], arguments: Callable[[str], str]) -> Message:
    """Returns a copy with `text` applied to each text, and `arguments` to each call's JSON."""

    def map_arguments(given: object) -> object:
        changed = arguments(_as_text(given))
        return changed if isinstance(given, str) else json.loads(changed)

    copy: Message = message | {
        name: text(own) for name in ("content", "refusal") if isinstance(own := message.get(name), str)
    }
    if isinstance(content := message.get("content"), list):
        copy["content"] = [p | {field: text(p[field])} if (field := _text_field(p)) else p for p in content]
    if older := message.get("function_call"):
        copy["function_call"] = older | {"arguments": map_arguments(older["arguments"])}
    if message.get("tool_calls"):
        copy["tool_calls"] = []
        for call in message["tool_calls"]:
            kind = _kind(call)
            given = call[kind][_ARGUMENTS[kind]]
            changed = map_arguments(given) if kind == "function" else text(given)
            copy["tool_calls"].append(call | {kind: call[kind] | {_ARGUMENTS[kind]: changed}})
    return copy


def prepend_text(message: Message, prefix: str) -> Message:
    if isinstance(content := message.get("content") or "", str):
        return message | {"content": prefix + content}
    return message | {"content": [{"type": "text", "text": prefix}, *content]}


def _content_text(message: Message) -> str:
    content, refusal = message.get("content") or "", message.get("refusal")
    texts = (
        [content] if isinstance(content, str) else [p[field] for p in content if (field := _text_field(p))]
    )
    return "\n".join(filter(None, [*texts, refusal if isinstance(refusal, str) else None]))


def _compose(message: Message, content: str) -> str:
    text = "\n".join(filter(None, [content, *(call.text for _, call in calls_of(message))]))
    # All speakers share the conversation, so each is named and none is kept from another's notes.
    given = () if message["role"] in RESULT_ROLES else map(message.get, _SPEAKER_FIELDS)
    speaker = ", ".join(dict.fromkeys(str(name) for name in given if name and name != message["role"]))
    return _to_utf8(f"{speaker}: {text}" if speaker else text)


def _text_field(part: dict[str, Any]) -> str | None:
    return _TEXT_FIELDS.get(str(part.get("type", "text" if "text" in part else None)))


def _is_call(call: object, field: str) -> bool:
    """Some servers give arguments as an object, and their clients send them back so."""
    allowed = (str, dict) if field == "arguments" else (str,)
    return (
        isinstance(call, dict) and isinstance(call.get("name"), str) and isinstance(call.get(field), allowed)
    )


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _kind(call: dict[str, Any]) -> str:
    return "custom" if call.get("type") == "custom" else "function"


def _to_utf8(text: str) -> str:
    """Replaces lone surrogates, which JSON can hold and no tokenizer takes."""
    return text.encode(errors="replace").decode()
