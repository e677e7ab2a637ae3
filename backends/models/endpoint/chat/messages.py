"""Reads and rewrites the text of one chat message. Everything else in it is left unchanged."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

from memhorizon.backends.models.endpoint.body import content_parts
from memhorizon.core.tools import Call

Message: TypeAlias = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")  # the second answers the older `function_call`
ARGUMENTS = {"function": "arguments", "custom": "input"}  # by the kind of call
_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}  # by type
_SPEAKER_FIELDS = ("name", "user", "user_id")


def calls_of(message: Message) -> list[tuple[str, Call]]:
    """Returns the tool calls, each with its id. A `function_call` has none, and is known by its name."""
    given = [(c["id"], c[call_kind(c)], ARGUMENTS[call_kind(c)]) for c in message.get("tool_calls") or ()]
    if not given and (older := message.get("function_call")):
        given = [(older["name"], older, "arguments")]
    return [
        (call_id, Call(to_utf8(call["name"]), to_utf8(_as_text(call[field]))))
        for call_id, call, field in given
    ]


def text_of(message: Message) -> str:
    """Returns who speaks, if the message says so, then its text, any refusal and the tool calls."""
    return compose(message, content_text(message))


def map_text(message: Message, text: Callable[[str], str], arguments: Callable[[str], str]) -> Message:
    """Returns a copy with `text` applied to each text, and `arguments` to each call's JSON."""

    def map_arguments(given: object) -> object:
        changed = arguments(_as_text(given))
        return changed if isinstance(given, str) else json.loads(changed)

    copy: Message = message | {
        name: text(own) for name in ("content", "refusal") if isinstance(own := message.get(name), str)
    }
    if isinstance(content := message.get("content"), list):
        copy["content"] = [p | {field: text(p[field])} if (field := text_field(p)) else p for p in content]
    if older := message.get("function_call"):
        copy["function_call"] = older | {"arguments": map_arguments(older["arguments"])}
    if message.get("tool_calls"):
        copy["tool_calls"] = []
        for call in message["tool_calls"]:
            kind = call_kind(call)
            given = call[kind][ARGUMENTS[kind]]
            changed = map_arguments(given) if kind == "function" else text(given)
            copy["tool_calls"].append(call | {kind: call[kind] | {ARGUMENTS[kind]: changed}})
    return copy


def prepend_text(message: Message, prefix: str) -> Message:
    if isinstance(content := message.get("content") or "", str):
        return message | {"content": prefix + content}
    return message | {"content": [{"type": "text", "text": prefix}, *content]}


def append_text(message: Message, suffix: str) -> Message:
    if isinstance(content := message.get("content") or "", str):
        return message | {"content": content + suffix}
    return message | {"content": [*content, {"type": "text", "text": suffix}]}


def calls_as_text(messages: list[Message]) -> list[Message]:
    """Writes tool calls and their results as text, for a server that takes no tools."""

    def plain(message: Message) -> Message:
        if message["role"] in RESULT_ROLES:
            return {"role": "user", "content": f"tool: {text_of(message)}"}
        return {"role": "assistant", "content": text_of(message)} if calls_of(message) else message

    return [plain(message) for message in messages]


def merge_turns(messages: list[Message]) -> list[Message]:
    """Joins one role's plain messages in a row, since templates want the roles to alternate."""
    merged: list[Message] = []
    for message in messages:
        last = merged[-1] if merged else {}
        if last.get("role") != message["role"] or last.keys() - {"role", "content"}:
            merged.append(message)
            continue
        first, second = last.get("content") or "", message.get("content") or ""
        if isinstance(first, str) and isinstance(second, str):
            merged[-1] = message | {"content": "\n\n".join(filter(None, [first, second]))}
        else:
            merged[-1] = message | {"content": content_parts(first) + content_parts(second)}
    return merged


def content_text(message: Message) -> str:
    content, refusal = message.get("content") or "", message.get("refusal")
    texts = [content] if isinstance(content, str) else [p[field] for p in content if (field := text_field(p))]
    return "\n".join(filter(None, [*texts, refusal if isinstance(refusal, str) else None]))


def compose(message: Message, content: str) -> str:
    text = "\n".join(filter(None, [content, *(call.text for _, call in calls_of(message))]))
    # All speakers share the conversation, so each is named and none is kept from another's notes.
    given = () if message["role"] in RESULT_ROLES else map(message.get, _SPEAKER_FIELDS)
    speaker = ", ".join(dict.fromkeys(str(name) for name in given if name and name != message["role"]))
    return to_utf8(f"{speaker}: {text}" if speaker else text)


def text_field(part: dict[str, Any]) -> str | None:
    return _TEXT_FIELDS.get(str(part.get("type", "text" if "text" in part else None)))


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def call_kind(call: dict[str, Any]) -> str:
    return "custom" if call.get("type") == "custom" else "function"


def to_utf8(text: str) -> str:
    """Replaces lone surrogates, which JSON can hold and no tokenizer takes."""
    return text.encode(errors="replace").decode()
