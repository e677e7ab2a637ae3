"""Compares a tool call with the gold one."""

import json
import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from memhorizon.core.text.words import normalize
from memhorizon.core.tools import Call, Tool
from memhorizon.tasks.datasets.io.json_schema import schema_error
from memhorizon.tasks.scoring.overlap import bleu1, f1

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Comparison(NamedTuple):
    metrics: dict[str, float]
    wrong: set[str]  # the arguments that are missing, extra or different


def compare(
    call: Call | None,
    gold: Call,
    tool: Tool,
    offered: Sequence[Tool],
    stale: str | None = None,
    free: Sequence[str] = (),
) -> Comparison:
    """Scores a call. With no call or the wrong tool, no argument counts. `stale` holds any older values.

    A `free` argument earns nothing and may have any value, but one that is required must be there.
    """
    arguments = call.values if call else None
    called = next((other for other in offered if call and other.name == call.name), None)
    readable = called == tool and isinstance(arguments, dict)
    schemas = tool.schema.get("properties", {})

    def slots(values: Any) -> dict[str, Hashable]:
        """Returns the arguments in a comparable form, without those that are null or free."""
        compared = {name: v for name, v in values.items() if v is not None and name not in free}
        return {name: _canonical(v, schemas.get(name)) for name, v in compared.items()}

    wanted, given = slots(json.loads(gold.arguments)), slots(arguments if readable else {})
    # Leaving an argument out and giving its default are the same call.
    defaults = {name: schema.get("default") for name, schema in schemas.items() if isinstance(schema, dict)}
    for name, default in slots(defaults).items():
        if readable and name in wanted:
            given.setdefault(name, default)
        elif given.get(name) == default:
            del given[name]
    wrong = {name for name in wanted.keys() | given.keys() if wanted.get(name) != given.get(name)}
    wrong |= set(free).intersection(tool.schema.get("required", ())) - set(arguments or ())
    tokens = _tokens(tuple(given.values())), _tokens(tuple(wanted.values()))
    valid = called is not None and isinstance(arguments, dict) and not schema_error(called, arguments)
    metrics = {
        "tool_name": float(called == tool),
        "slot_f1": f1(list(given.items()), list(wanted.items())) if readable else 0.0,
        "value_f1": f1(*tokens) if readable else 0.0,
        "bleu1": bleu1(*tokens) if readable else 0.0,
        "whole_call": float(readable and not wrong),
        "schema_validity": float(valid),
    }
    if stale:
        older = slots(json.loads(stale))
        metrics["stale_rate"] = float(any(given.get(name) == old for name, old in older.items()))
    return Comparison(metrics, wrong)


def _canonical(value: Any, schema: Any) -> Hashable:
    """Returns a value as its schema's type reads it: "12345" is the integer 12345, and "1.5" is never 15."""
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, dict):
        parts = schema.get("properties", {})
        given = {name: part for name, part in value.items() if part is not None}
        return frozenset((name, _canonical(part, parts.get(name))) for name, part in given.items())
    if isinstance(value, list):
        return tuple(_canonical(part, schema.get("items")) for part in value)
    text = " ".join(normalize(value if isinstance(value, str) else json.dumps(value)).split())
    types = schema.get("type", [])
    untyped_number = "string" not in types and not isinstance(value, str)
    if ("integer" in types or "number" in types or untyped_number) and _NUMBER.fullmatch(text):
        return text.rstrip("0").rstrip(".") if "." in text else format(Decimal(text), "f")
    return text


def _tokens(value: Any) -> list[str]:
    """Splits a canonical value into words. Punctuation inside an amount or an id stays."""
    if isinstance(value, frozenset):
        value = tuple(part for _, part in value)
    if isinstance(value, tuple):
        return [token for part in value for token in _tokens(part)]
    return [word for piece in value.split() if (word := piece.rstrip(",;:!?").strip("\"'()"))]
