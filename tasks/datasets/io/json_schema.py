"""Checks tools' JSON Schemas, and arguments against them."""

import functools
import json
import re
from decimal import Decimal
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from memhorizon.core.errors import InputError, require
from memhorizon.core.tools import Tool


def as_json(value: object) -> str:
    """Returns the value as strict JSON text. The Decimals that a data file gives become floats."""

    def to_float(item: object) -> float:
        require(isinstance(item, Decimal), f"{item} is not JSON; put it in quotes")
        return float(str(item))

    try:
        text = json.dumps(value, ensure_ascii=False, default=to_float, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON: {error}") from None
    return text.encode(errors="replace").decode()  # without lone surrogates


def make_tool(name: str, description: str, parameters: dict[str, Any]) -> Tool:
    """Returns a Tool, if its parameters are a self-contained JSON Schema for an object."""
    tool = Tool(name, description, as_json({"type": "object"} | parameters))
    try:
        _draft(tool).check_schema(tool.schema)
    except SchemaError as error:
        place = "".join(f".{step}" for step in error.path)
        raise InputError(f"parameters{place}: not a JSON Schema: {error.message[:200]}") from None
    require(tool.schema["type"] == "object", "parameters.type: it must be object")
    require(
        not re.search(r'"\$(ref|dynamicRef)": "[^#]', tool.parameters),
        "parameters: a $ref points outside the schema; put what it names under $defs",
    )
    return tool


def schema_error(tool: Tool, arguments: object) -> str | None:
    """Returns why the arguments break the tool's schema, or None. An undeclared argument breaks it."""
    try:
        error = next(_validator(tool).iter_errors(arguments), None)
    except (Unresolvable, RecursionError):
        return "a $ref in the schema names nothing"
    return error and f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message[:200]}"


@functools.lru_cache(maxsize=1024)
def _validator(tool: Tool) -> Any:
    # With a registry of our own, no reference is ever fetched.
    return _draft(tool)({"additionalProperties": False} | tool.schema, registry=Registry())


def _draft(tool: Tool) -> Any:
    """Returns the validator of the draft that `$schema` names. Many MCP servers write draft 7."""
    require(isinstance(tool.schema.get("$schema", ""), str), "parameters.$schema: it should be a URI")
    return validator_for(tool.schema, default=Draft202012Validator)
