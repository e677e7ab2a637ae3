"""What a tool's schema says of each parameter: whether it is free text, and which values it takes."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from memhorizon.core.tools import Tool
from memhorizon.tasks.datasets.io.json_schema import as_json, schema_error

_PROSE = (
    "reason message text body content note comment description summary query question prompt title subject "
    "detail explanation instruction feedback justification thought memo"
)
_CODES = ("A4821", "B7304", "C1596", "D9273", "F6048", "G3517", "H8462", "K2935")
_CITIES = ("Paris", "Tokyo", "Athens", "Rome", "Berlin", "Madrid", "Cairo", "Dublin")
_DATES = tuple(f"2026-0{month}-{10 + 2 * month}" for month in range(1, 9))
# By a string's format, or else by the last word of its name.
_STRINGS: dict[str, Sequence[str]] = {
    "date": _DATES,
    "date-time": [f"{date}T09:00:00Z" for date in _DATES],
    "email": [f"{code.lower()}@example.com" for code in _CODES],
    "uuid": [f"{code[1:] * 2}-0000-4000-8000-{code[1:] * 3}" for code in _CODES],
    **dict.fromkeys(("uri", "url"), tuple(f"https://example.com/{code}" for code in _CODES)),
    **dict.fromkeys(("path", "file", "filename"), tuple(f"/data/{code}.txt" for code in _CODES)),
    **dict.fromkeys(("city", "location", "origin", "destination"), _CITIES),
}


def parameter_names(tool: Tool) -> list[str]:
    return list(tool.schema.get("properties", {}))


def required_names(tool: Tool) -> list[str]:
    return [name for name in parameter_names(tool) if name in tool.schema.get("required", ())]


def is_text(tool: Tool, name: str) -> bool:
    """Returns whether the parameter takes any string."""
    schema = _schema(tool, name)
    return "string" in _types(schema) and not schema.keys() & {"enum", "const", "format", "pattern"}


def is_prose(tool: Tool, name: str) -> bool:
    """Returns whether it takes any string and is named like `reason` or `notes`, which no two word alike."""
    return is_text(tool, name) and _last_word(name).removesuffix("s") in _PROSE.split()


def accepts(tool: Tool, name: str, value: object) -> bool:
    return not schema_error(with_optional(tool, parameter_names(tool)), {name: value})


def with_optional(tool: Tool, names: Collection[str]) -> Tool:
    """Returns the tool with these parameters no longer required."""
    required = [name for name in tool.schema.get("required", ()) if name not in names]
    return replace(tool, parameters=as_json(tool.schema | {"required": required}))


def label(name: str) -> str:
    """Returns "order id" for `order_id` and `orderId`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).lower().split())


def sample_values(tool: Tool, name: str) -> list[Any]:
    """Returns two or more values that fit the parameter and are not its default, or else none."""
    schema = _schema(tool, name)
    for pool in () if is_prose(tool, name) else _pools(schema, name):
        usable = (
            v for v in pool if isinstance(v, str | int | float) and v not in ("", schema.get("default"))
        )
        distinct = {as_json(v).strip('"').casefold(): v for v in usable if accepts(tool, name, v)}
        if len(distinct) >= 2:
            return list(distinct.values())
    return []


def _pools(schema: dict[str, Any], name: str) -> Iterator[Sequence[Any]]:
    """Yields lists of candidates, the most natural first."""
    types = _types(schema)
    yield from (schema[key][:12] for key in ("enum", "examples") if isinstance(schema.get(key), list))
    if "boolean" in types:
        yield True, False
    if types & {"integer", "number"}:
        lowest = int(schema.get("minimum", 0))
        yield from ((12, 24, 37, 45, 58, 63, 76, 89), range(lowest + 1, lowest + 9), (0.2, 0.4, 0.7, 0.9))
    if "string" in types and "format" in schema:
        yield _STRINGS.get(schema["format"], ())
    elif "string" in types:
        yield from (_STRINGS.get(_last_word(name), ()), _CODES, [code[1:] for code in _CODES])


def _schema(tool: Tool, name: str) -> dict[str, Any]:
    """Returns a parameter's schema, without the `anyOf` with null, `allOf` or `$ref` of pydantic and zod."""
    root = tool.schema
    schema = _as_object(root.get("properties", {}).get(name))
    branches = [_as_object(each) for key in ("anyOf", "allOf") for each in schema.get(key, ())]
    branches = [each for each in branches if each.get("type") != "null"]
    schema = branches[0] | schema if len(branches) == 1 else schema
    if found := re.fullmatch(r"#/(\$defs|definitions|properties)/([^/]+)", schema.get("$ref", "")):
        return _as_object(root.get(found[1], {}).get(found[2])) | schema
    return schema


def _as_object(schema: object) -> dict[str, Any]:
    return schema if isinstance(schema, dict) else {}


def _types(schema: dict[str, Any]) -> set[str]:
    given = schema.get("type", [])
    return {given} if isinstance(given, str) else set(given)


def _last_word(name: str) -> str:
    return label(name).rpartition(" ")[2]
