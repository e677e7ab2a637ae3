"""The format that a store asks of its model's reply: JSON under a schema, or calls to tools."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memhorizon.core.errors import require
from memhorizon.core.tools import Call, Tool

_SCHEMA = "Reply with only JSON under this schema:"
_TOOLS = (
    'To call tools, reply with only {"tool_calls": [{"name": a tool\'s name, "arguments": an object}, ...]}.'
)
_NO_CALL = 'To call none, reply with only {"content": your answer}.'
_CALLS_START = re.compile(r'\s*\{\s*"tool_calls"\s*:\s*\[')
_BETWEEN_CALLS = re.compile(r"[\s,]*")


@dataclass(frozen=True, slots=True)
class ReplyFormat:
    """OpenAI's `response_format` or `tools`. Its methods put both as JSON, for a model without that API."""

    schema: str | None = None  # a JSON Schema
    strict: bool = False  # passed on to an endpoint with the schema
    tools: tuple[Tool, ...] = ()
    must_call: bool = False

    def __post_init__(self) -> None:
        require(bool(self.schema) != bool(self.tools), "a reply's format needs either a schema or tools")

    @property
    def instructions(self) -> str:
        if self.schema:
            return f"{_SCHEMA}\n{self.schema}"
        listed = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in self.tools)
        lines = [json.dumps(tool, ensure_ascii=False) for tool in listed]
        return "\n".join(["Tools:", *lines, _TOOLS] + ([] if self.must_call else [_NO_CALL]))

    def prompt(self, messages: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
        """Returns the messages, with the instructions at the end of the system prompt."""
        first, *rest = map(dict, messages)
        if first["role"] == "system":
            return [first | {"content": f"{first['content']}\n\n{self.instructions}"}, *rest]
        return [{"role": "system", "content": self.instructions}, first, *rest]

    @property
    def reply_schema(self) -> dict[str, Any]:
        """The schema of a whole reply to `prompt`."""
        if self.schema:
            return dict(json.loads(self.schema))
        definitions, calls = {}, []
        for number, tool in enumerate(self.tools):
            place = f"#/$defs/tool{number}"
            definitions[f"tool{number}"] = {"type": "object"} | _moved(tool.schema, place)
            calls.append(_object(name={"const": tool.name}, arguments={"$ref": place}))
        replies = [_object(tool_calls={"type": "array", "items": {"anyOf": calls}, "minItems": 1})]
        if not self.must_call:
            replies.append(_object(content={"type": "string"}))
        return {"anyOf": replies, "$defs": definitions}

    def parse(self, reply: str) -> tuple[str, tuple[Call, ...]]:
        """Returns the text and the calls in a reply to `prompt`. One that was cut keeps its whole calls."""
        if not self.tools:
            return reply, ()
        if calls := tuple(dict.fromkeys(_calls(reply))):
            return "", calls
        with suppress(ValueError, TypeError, KeyError):
            return str(json.loads(reply)["content"]), ()
        return reply, ()


def _calls(reply: str) -> Iterator[Call]:
    gap = _CALLS_START.match(reply)
    with suppress(ValueError, TypeError, KeyError):  # at the end of the list
        while gap:
            call, end = json.JSONDecoder().raw_decode(reply[gap.end() :].lstrip())
            yield Call(call["name"], json.dumps(call["arguments"], ensure_ascii=False))
            reply = reply[gap.end() :].lstrip()[end:]
            gap = _BETWEEN_CALLS.match(reply)


def _object(**properties: object) -> dict[str, Any]:
    fields = {"properties": properties, "required": list(properties), "additionalProperties": False}
    return {"type": "object"} | fields


def _moved(schema: Any, place: str) -> Any:
    """Returns a schema whose references still hold when it is at `place` in another."""
    if isinstance(schema, list):
        return [_moved(item, place) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: _moved(value, place) for key, value in schema.items()}
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        moved["$ref"] = place + reference[1:]
    return moved
