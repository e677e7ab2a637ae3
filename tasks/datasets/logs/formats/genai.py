"""Reads a model call's messages, in each form that OpenTelemetry's GenAI conventions have had."""

import re
from collections.abc import Mapping
from typing import Any

from memhorizon.tasks.datasets.io.fields import as_list
from memhorizon.tasks.datasets.logs.pieces import Entry
from memhorizon.tasks.datasets.logs.reading import Reading, nested, read_id

INPUT, OUTPUT, SYSTEM = "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"
CHOICE = "gen_ai.choice"
# Up to version 1.36 of the conventions, each message is an event.
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_IDS = {
    "conversation": (
        *("gen_ai.conversation.id", "mlflow.trace.session", "session.id"),
        "traceloop.association.properties.session_id",
    ),
    "user": (
        *("user.id", "mlflow.trace.user", "enduser.id", "enduser.pseudo.id", "user.hash"),
        "traceloop.association.properties.user_id",
    ),
}
_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,9})\.(?:tool_calls\.(\d{1,9})\.)?(\w+)")
_MEDIA_PARTS = ("blob", "uri", "file", "file_data")
_CHOICES = "replies after the first of several choices, left out"


def find_id(ours: str, reading: Reading, *attributes: Mapping[str, Any]) -> str | None:
    """Returns the conversation or the user, from the first set of attributes that names it."""
    if ours in reading.columns.named:
        return read_id(ours, reading.columns.value(ours, *attributes))
    for own in attributes:
        for name in _IDS[ours]:
            if own.get(name) not in (None, ""):
                return read_id(name, own[name])
    return None


def read_attributes(
    place: str, attributes: Mapping[str, Any], reading: Reading
) -> tuple[list[Entry], list[Entry]]:
    """Returns what was sent to the model and what it replied. Both are empty if no content was recorded."""
    if INPUT in attributes or OUTPUT in attributes:
        asked, choices = (as_list(nested(name, attributes.get(name))) for name in (INPUT, OUTPUT))
        if system := attributes.get(SYSTEM):
            asked = [{"role": "system", "parts": as_list(nested(SYSTEM, system))}, *asked]
    elif "gen_ai.prompt.0.role" in attributes or "gen_ai.completion.0.role" in attributes:
        asked, choices = _indexed_messages(attributes)
    else:
        return [], []
    if attributes.get("gen_ai.operation.name") != "invoke_agent" and len(choices) > 1:
        reading.repairs[_CHOICES] += len(choices) - 1
        choices = choices[:1]
    return read_messages(place, INPUT, asked, reading), read_messages(place, OUTPUT, choices, reading)


def read_event(place: str, name: str, body: Mapping[str, Any], reading: Reading) -> list[Entry]:
    """Reads an event that is one message or one choice."""
    if name == CHOICE:
        if body.get("index") not in (None, 0, "0"):
            reading.repairs[_CHOICES] += 1
            return []
        inner = nested("message", body.get("message"))
        body = inner if isinstance(inner, dict) else {"content": inner}
    message = {
        "role": body.get("role") or MESSAGE_EVENTS.get(name, "assistant"),
        "content": body.get("content"),
    }
    if calls := body.get("tool_calls"):
        message["tool_calls"] = nested("tool_calls", calls)
    if message["role"] == "tool":
        message["tool_call_id"] = body.get("id")
    return reading.message(place, message)


def read_messages(place: str, field: str, messages: list[Any], reading: Reading) -> list[Entry]:
    return reading.messages(place, field, list(map(_as_chat_message, messages)))


def _as_chat_message(message: Any) -> Any:
    if not isinstance(message, dict) or not isinstance(parts := message.get("parts"), list):
        return message
    if len(parts) == 1 and isinstance(parts[0], dict) and parts[0].get("type") == "text":
        return {"role": message.get("role"), "content": parts[0].get("content")}
    return {"role": message.get("role"), "content": list(map(_as_chat_part, parts))}


def _as_chat_part(part: Any) -> Any:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind == "text":
        return {"type": "text", "text": part.get("content")}
    if kind in ("tool_call_response", "server_tool_call_response"):
        return part | {"type": "tool_result"}
    if kind in _MEDIA_PARTS:
        return {
            "type": part.get("modality") if part.get("modality") in ("image", "audio", "video") else "file"
        }
    return part


def _indexed_messages(attributes: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """Returns the messages that OpenLLMetry spreads over attributes such as gen_ai.prompt.0.content."""
    sides: dict[str, dict[int, dict[str, Any]]] = {"prompt": {}, "completion": {}}
    for key, value in attributes.items():
        if (match := _INDEXED.fullmatch(key)) and match[4] != "finish_reason":
            fields = sides[match[1]].setdefault(int(match[2]), {"content": None})
            if match[3]:
                calls = fields.setdefault("tool calls", {})
                fields = calls.setdefault(match[3], {})
            fields[match[4]] = value
    for message in (message for side in sides.values() for message in side.values()):
        if calls := message.pop("tool calls", None):
            message["tool_calls"] = list(calls.values())
    asked, choices = ([side[index] for index in sorted(side)] for side in sides.values())
    return asked, choices
