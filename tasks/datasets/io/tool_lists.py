"""Reads tools as OpenAI's chat and Responses APIs, Anthropic's API and an MCP server list them."""

from collections.abc import Mapping
from typing import Any, ClassVar

from memhorizon.core.errors import InputError, error_context, require
from memhorizon.core.tools import Tool
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.io.fields import Fields, Text, count_named, count_unread, fold, validate_record
from memhorizon.tasks.datasets.io.json_schema import make_tool

MAX_TOOLS = 1000
_SCHEMA_FIELDS = ("parameters", "input_schema")
# What these APIs say of a tool beside its name, description and arguments.
_OTHER_FIELDS = (
    "type strict title annotations icons execution _meta output_schema cache_control input_examples "
    "defer_loading allowed_callers"
)


class _Definition(Fields):
    synonyms: ClassVar = {"parameters": _SCHEMA_FIELDS}

    name: Text
    description: str = ""
    parameters: dict[str, Any] = {}  # noqa: RUF012


def starts_tool_list(record: Mapping[str, Any]) -> bool:
    """Returns whether a JSON file's first object is a tool, or holds a list of them and no questions."""
    names = set(map(fold, record))
    is_tool = "name" in names and not names.isdisjoint(map(fold, (*_SCHEMA_FIELDS, "description")))
    is_typed = isinstance(record.get("function"), dict) or ("type" in names and names <= {"type", "name"})
    return "questions" not in names and (is_tool or is_typed or bool(names & {"tools", "jsonrpc"}))


def tool_entries(document: Any, repairs: Repairs) -> list[Any]:
    """Returns the entries of an array, of a request's or a result's `tools`, or of a JSON-RPC response."""
    if isinstance(document, dict) and isinstance(document.get("result"), dict):
        document = document["result"]
    if isinstance(document, dict):
        require(
            not document.get("nextCursor"),
            "nextCursor: this is one page of the server's tools; add the other pages' tools, and remove it",
        )
        count_unread({k: v for k, v in document.items() if k not in ("tools", "_meta")}, "lists", repairs)
        document = document.get("tools")
    if not isinstance(document, list) or not document:
        raise InputError("it lists no tools; give an array of them, or an object with that array as tools")
    require(len(document) <= MAX_TOOLS, f"it lists {len(document):,} tools, and the limit is {MAX_TOOLS:,}")
    return document


def read_tool_entries(entries: list[Any], repairs: Repairs) -> dict[int, tuple[Tool, dict[str, Any]]]:
    """Returns, by index, each function with those of its fields that no API defines."""
    found: dict[int, tuple[Tool, dict[str, Any]]] = {}
    names: set[str] = set()
    for index, entry in enumerate(entries):
        with error_context(f"tools[{index}]"):
            require(isinstance(entry, dict), "it should be an object with a name and parameters")
            if not _is_function(entry):
                count_named(
                    f'tools of the type "{str(entry["type"])[:40]}", left out as no functions', repairs
                )
                continue
            tool, _ = found[index] = _read_function(entry)
            require(tool.name not in names, f"{tool.name} is given twice; remove one")
            names.add(tool.name)
    require(found, "none of the tools is a function")
    return found


def read_tools(document: Any, repairs: Repairs) -> tuple[Tool, ...]:
    found = read_tool_entries(tool_entries(document, repairs), repairs).values()
    for _, rest in found:
        count_unread(rest, "tools", repairs)
    return tuple(tool for tool, _ in found)


def _is_function(entry: dict[str, Any]) -> bool:
    """A provider's own tool, such as its web search, has another type and no schema."""
    has_schema = not {fold(str(key)) for key in entry}.isdisjoint(map(fold, (*_SCHEMA_FIELDS, "function")))
    return has_schema or entry.get("type") in (None, "function")


def _read_function(entry: dict[str, Any]) -> tuple[Tool, dict[str, Any]]:
    if isinstance(entry.get("function"), dict):
        entry = {key: value for key, value in entry.items() if key != "function"} | entry["function"]
    require(all(isinstance(key, str) for key in entry), "a field's name is not text; put it in quotes")
    definition, known = validate_record(_Definition, entry), set(map(fold, _OTHER_FIELDS.split()))
    rest = {key: value for key, value in (definition.model_extra or {}).items() if fold(key) not in known}
    return make_tool(definition.name, definition.description, definition.parameters), rest
