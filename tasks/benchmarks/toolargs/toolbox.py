"""Reads the tools that tasks are generated for: the built-in ones, or a user's own."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from memhorizon.core.errors import error_context, require, require_known
from memhorizon.core.text.words import mentions
from memhorizon.core.tools import Tool
from memhorizon.tasks.benchmarks.toolargs import parameters
from memhorizon.tasks.benchmarks.toolargs.schema_wordings import schema_wordings
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.io.documents import check_template, find_document, read_document
from memhorizon.tasks.datasets.io.fields import Text, count_named, count_unread, validate_record
from memhorizon.tasks.datasets.io.json_schema import as_json, schema_error
from memhorizon.tasks.datasets.io.tool_lists import read_tool_entries, read_tools, tool_entries

Kind: TypeAlias = Literal["direct", "inferred", "default", "several", "conflict"]

BUILT_IN = {
    "held_out": Path(__file__).with_name("held_out.yaml"),
    "development": Path(__file__).with_name("tools.yaml"),
}
_NEVER_ASKED = "tools that are offered but never asked for"


class Argument(BaseModel, extra="forbid"):
    """The wordings in which the user states, changes and is asked for one argument."""

    say: Text
    change: Text | None = None
    other: Text | None = None  # `say` of somebody else, if that is in the first person
    ask: Text | None = None
    lead: str = ""
    values: Any

    @property
    def table(self) -> dict[str, Any]:
        """A mapping from the user's words to the argument's value."""
        if isinstance(self.values, dict):
            return {str(words): value for words, value in self.values.items()}
        return {value if isinstance(value, str) else as_json(value): value for value in self.values}


class _Wordings(BaseModel, extra="forbid"):
    request: Text
    paraphrase: Text | None = None
    key: Text | None = None
    remember: dict[str, Argument] = Field(min_length=1)
    given: dict[str, Any] = {}
    free: list[Text] = []


@dataclass(frozen=True)
class ToolTemplate:
    """A tool, with the wordings from which its tasks are generated. Without any, it is only offered."""

    tool: Tool
    requests: dict[str, str] = field(default_factory=dict)  # by condition
    key: str | None = None  # the argument that takes the person's name
    given: dict[str, Any] = field(default_factory=dict)  # the arguments that the request states
    free: tuple[str, ...] = ()  # the arguments that are not compared
    first_person: bool = False
    stated: dict[str, Argument] = field(default_factory=dict)
    defaulted: dict[str, Argument] = field(default_factory=dict)  # those with a default in the schema

    @property
    def kinds(self) -> list[Kind]:
        stated = list(self.stated.values())
        kinds: list[Kind] = ["default"] if self.defaulted else []
        if len(stated) > 1:
            kinds.append("several")
        elif stated:
            kinds.append("inferred" if isinstance(stated[0].values, dict) else "direct")
        if any(argument.change for argument in stated):
            kinds.append("conflict")
        return kinds


def read_toolbox(
    path: Path, repairs: Repairs | None = None, files: set[Path] | None = None
) -> list[ToolTemplate]:
    """Returns a template for each tool, and adds to `files` the one that `definitions` names.

    If no tool in the file has wordings, each gets them from its schema.
    """
    repairs, defined = Counter() if repairs is None else repairs, {}
    with error_context(str(path)):
        document = read_document(path)
        if isinstance(document, dict) and (name := document.pop("definitions", None)):
            with error_context(f"definitions: {name}"):
                source = find_document(str(name), path.parent)
                defined = {tool.name: tool for tool in read_tools(read_document(source), repairs)}
            (set() if files is None else files).add(source)
        entries = read_tool_entries(tool_entries(document, repairs), repairs)
        worded = {i for i, (_, rest) in entries.items() if rest.keys() & _Wordings.model_fields.keys()}
        templates = {name: ToolTemplate(tool) for name, tool in defined.items()}
        for index, (tool, rest) in entries.items():
            with error_context(f"tools[{index}]"):
                if defined and not tool.schema.get("properties"):
                    require_known("tool in definitions named", [tool.name], defined)
                    tool = defined[tool.name]
                if index in worded:
                    templates[tool.name] = _template(tool, validate_record(_Wordings, rest))
                    _count_given_away(templates[tool.name], repairs)
                    continue
                count_unread(rest, "tools", repairs)
                if not worded and (wordings := schema_wordings(tool)):
                    templates[tool.name] = _template(tool, _Wordings(**wordings))
                else:
                    count_named(f'{_NEVER_ASKED}: "{tool.name[:60]}"', repairs)
                    templates[tool.name] = ToolTemplate(tool)
    return list(templates.values())


def read_offered_tools(path: Path, repairs: Repairs, files: set[Path] | None = None) -> tuple[Tool, ...]:
    """Returns the tools alone, for a data file's questions, which may ask for any of them."""
    found: Repairs = Counter()
    tools = tuple(template.tool for template in read_toolbox(path, found, files))
    repairs.update({text: count for text, count in found.items() if not text.startswith(_NEVER_ASKED)})
    return tools


def _template(tool: Tool, entry: _Wordings) -> ToolTemplate:
    properties = tool.schema.get("properties", {})
    named = [*filter(None, [entry.key]), *entry.remember, *entry.given, *entry.free]
    require_known("parameter", named, properties)
    for name, count in Counter(named).items():
        require(count == 1, f'"{name}" is under two of key, remember, given and free; keep one')
    first_person = not (entry.key or any(_names_key(each.say) for each in entry.remember.values()))
    person = [] if first_person and not _names_key(entry.request) else ["key"]
    requests = {"plain": entry.request} | ({"paraphrase": entry.paraphrase} if entry.paraphrase else {})
    for condition, request in requests.items():
        check_template("request" if condition == "plain" else condition, request, person)
    example = entry.given | ({entry.key: "Mara"} if entry.key else {})
    for name, argument in entry.remember.items():
        with error_context(f"remember.{name}"):
            _check_argument(argument, person)
        example[name] = next(iter(argument.table.values()))

    free = (*entry.free, *_free_text(tool, named))
    template = ToolTemplate(tool, requests, entry.key, entry.given, free, first_person=not person)
    for name, argument in entry.remember.items():
        for value in argument.table.values():
            problem = schema_error(parameters.with_optional(tool, free), example | {name: value})
            advice = "; name it under remember, given or free" if "required prop" in (problem or "") else ""
            require(not problem, f"a right call would break the schema: {problem}{advice}")
        if isinstance(properties[name], dict) and "default" in properties[name]:
            require(
                properties[name]["default"] not in argument.table.values(),
                f"remember.{name}.values: one is the default, which needs no memory; remove it",
            )
            require(person or argument.other, f"remember.{name}.other: one twin needs it; add it")
            template.defaulted[name] = argument
        else:
            template.stated[name] = argument
    return template


def _count_given_away(template: ToolTemplate, repairs: Repairs) -> None:
    requests = " ".join(template.requests.values()).format(key="")
    for argument in (*template.stated.values(), *template.defaulted.values()):
        for words in argument.table:
            if mentions(requests, words):
                value = f'"{words[:40]}" for "{template.tool.name[:60]}"'
                count_named(f"values that need no memory, as a request states them: {value}", repairs)


def _free_text(tool: Tool, named: list[str]) -> list[str]:
    """Returns the unnamed parameters in which the reader must write some text or a null, or may add prose."""
    required = parameters.required_names(tool)

    def is_free(name: str) -> bool:
        if name in required:
            return parameters.is_text(tool, name) or parameters.accepts(tool, name, None)
        return parameters.is_prose(tool, name)

    return [name for name in parameters.parameter_names(tool) if name not in named and is_free(name)]


def _names_key(text: str) -> bool:
    return "{key}" in text.replace("{{", "")


def _check_argument(argument: Argument, person: list[str]) -> None:
    """`person` is ["key"] where the wordings name somebody, and is empty in the first person."""
    check_template("say", argument.say, [*person, "value"])
    check_template("change", argument.change or argument.say, [*person, "value"])
    if argument.other:
        check_template("other", argument.other, ["key", "value"])
    if argument.ask:
        check_template("ask", argument.ask, person)
    check_template("lead", argument.lead, [], person)
    values = argument.values
    require(isinstance(values, list | dict), "values: give a list, or a mapping from words to arguments")
    distinct = {as_json(value).casefold() for value in argument.table.values()}
    require(
        len(distinct) == len(values) >= 2, "values: give two or more, all different, so that twins differ"
    )
