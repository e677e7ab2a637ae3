"""Reads Mem2ActBench's two files (arXiv 2601.19935): tasks, and the histories that they cite by id."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from memhorizon.core.errors import error_context, require
from memhorizon.core.sample import SOURCES_MISSING
from memhorizon.core.tools import Call
from memhorizon.tasks.datasets.dates.file_dates import DatedRecords, ReadTime
from memhorizon.tasks.datasets.formats import TASKS, TURNS, detect_format
from memhorizon.tasks.datasets.history import (
    REPLY_ROLES,
    Aside,
    Conversation,
    Place,
    Repairs,
    TaskHistory,
    ToolTask,
    history_cluster,
)
from memhorizon.tasks.datasets.io.fields import (
    AnyText,
    Fields,
    Name,
    Names,
    Text,
    clean_name,
    validate_record,
)
from memhorizon.tasks.datasets.io.json_records import parse_records, read_records
from memhorizon.tasks.datasets.io.json_schema import as_json, make_tool, schema_error
from memhorizon.tasks.datasets.messages.log import Log, SortedHistory, read_logs

TASKS_FILE, TURNS_FILE = "qa_dataset.jsonl", "toolmem_conversation.jsonl"
_JSON_TYPES = {name: name for name in ("object", "array", "string", "integer", "number", "boolean", "null")}
_JSON_TYPES |= {"dict": "object", "list": "array", "tuple": "array", "str": "string", "int": "integer"}
_JSON_TYPES |= {"float": "number", "bool": "boolean"}


class _Session(Fields):
    turns: list[Any]


class _Step(Fields):
    source_id: Name
    source_text: AnyText | None = None


class _Gold(Fields):
    name: Text
    arguments: dict[str, Any]
    grounding_info: dict[str, Any] | None = None


class _Schema(Fields):
    name: Text
    description: AnyText | None = None
    parameters: dict[str, Any]


class _Level(Fields):
    level_name: Name = "unlabelled"


class _Task(Fields):
    qa_id: Name
    query: Text
    source_conversation_ids: Names
    evolution_chain: list[_Step] = []  # noqa: RUF012
    tool_call: _Gold
    target_tool_schema: _Schema
    complexity_metadata: _Level = _Level()


@dataclass(frozen=True)
class Sessions:
    """The histories' file: its conversations, and the places of each source id's turns in them."""

    conversations: tuple[Conversation, ...] = ()
    sources: dict[str, list[Place]] = field(default_factory=dict)


def find_turns_file(path: Path) -> Path | None:
    """Returns the histories' file in the folder of the tasks' file, if there is one."""
    stem = TURNS_FILE.removesuffix(".jsonl")
    suffixes = ".jsonl", ".jsonl.gz", ".json", ".json.gz", ""
    candidates = (path.with_name(stem + suffix) for suffix in suffixes)
    return next(filter(Path.is_file, candidates), None)


def read_sessions(path: Path, repairs: Repairs) -> Sessions:
    _require_format(path, TURNS, TURNS_FILE)
    conversations: list[Conversation] = []
    sources = defaultdict(list)
    parser = DatedRecords(path, _read_session)
    for number, (place, record) in enumerate(read_records(path)):
        session = parser.parse(place, record, repairs)
        for (_, index), entry in session.places():
            sources[clean_name(str("" if entry.mark is None else entry.mark))].append((number, index))
        conversations += session.conversations
    return Sessions(tuple(conversations), dict(sources))


def read_tasks(path: Path, sessions: Sessions, repairs: Repairs) -> Iterator[tuple[ToolTask, list[int]]]:
    """Yields each task, with the indices of the conversations that hold its sources."""
    _require_format(path, TASKS, TASKS_FILE)
    return parse_records(path, lambda raw: _read_task(raw, sessions, repairs), lambda parsed: [parsed[0].id])


def own_history(task: ToolTask, indices: list[int], sessions: Sessions) -> TaskHistory:
    """Returns the task with only these conversations as its history."""
    task = replace(task, evidence=tuple((indices.index(index), turn) for index, turn in task.evidence))
    return TaskHistory(tuple(sessions.conversations[index] for index in indices), (task,))


def _require_format(path: Path, expected: str, usual_name: str) -> None:
    found = detect_format(path)
    require(found == expected, f"{path} holds {found}; name Mem2ActBench's {usual_name} here")


def _read_session(raw: dict[str, Any], repairs: Repairs, read_time: ReadTime) -> SortedHistory:
    log = Log("turns", validate_record(_Session, raw).turns)
    return read_logs([log], repairs, read_time, mark="source_id")


def _read_task(raw: dict[str, Any], sessions: Sessions, repairs: Repairs) -> tuple[ToolTask, list[int]]:
    row = validate_record(_Task, raw)
    repairs["tool names given as numbers, read as text"] += isinstance(
        raw.get("tool_call", {}).get("name"), int
    )
    target, gold = row.target_tool_schema, row.tool_call
    require(gold.name == target.name, f'tool_call.name: "{gold.name}" is not the tool in target_tool_schema')
    with error_context("target_tool_schema"):
        tool = make_tool(target.name, target.description or "", _repair_schema(target.parameters, repairs))
    call = Call(tool.name, as_json(gold.arguments))
    problem = schema_error(tool, json.loads(call.arguments))
    repairs["gold calls that break their own schema, kept"] += bool(problem)

    evidence: set[Place] = set()
    holders: set[int] = set()
    quoted: list[str] = []
    kind = row.complexity_metadata.level_name
    for source in dict.fromkeys(row.source_conversation_ids):
        quotes = [s.source_text for s in row.evolution_chain if s.source_id == source and s.source_text]
        if places := sessions.sources.get(source):
            holders |= {index for index, _ in places}
            evidence |= _find_evidence(places, quotes, sessions)
        else:
            quoted += quotes
            if sessions.conversations:  # without the histories' file, no source counts as missing
                kind = SOURCES_MISSING
                repairs["source ids that name no turn"] += 1

    grounding = gold.grounding_info or {}
    asides = tuple(
        Aside(name, f'{row.query} Do not do it yet: just tell me the "{name}" to use.', str(value))
        for name, value in gold.arguments.items()
        if not isinstance(value, dict | list | None)
        and not (isinstance(grounding.get(name), dict) and grounding[name].get("type") == "default")
    )
    cluster = history_cluster([sessions.conversations[index] for index in holders])
    task = ToolTask(
        row.qa_id, kind, row.query, tool, call, tuple(sorted(evidence)), asides, (), tuple(quoted), cluster
    )
    return task, sorted(holders)


def _find_evidence(places: list[Place], quotes: list[str], sessions: Sessions) -> set[Place]:
    """Returns the first turn with each quote. If one is not found, all the user's turns are added."""
    turns = {place: sessions.conversations[place[0]].messages[place[1]] for place in places}
    matches = [next((place for place in turns if quote in turns[place].text), None) for quote in quotes]
    evidence = {place for place in matches if place}
    if not matches or None in matches:
        evidence |= {place for place in turns if turns[place].role not in REPLY_ROLES}
    return evidence


def _repair_schema(schema: Any, repairs: Repairs) -> Any:
    """Returns the schema with JSON's names for Python's types, and without what cannot be corrected."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if isinstance(kind := schema.get("type"), str) and _JSON_TYPES.get(kind) != kind:
        if json_type := _JSON_TYPES.get(re.split(r"\W", kind.lower())[0]):
            schema["type"] = json_type
            repairs["types such as dict and int, read as JSON's"] += 1
        else:
            del schema["type"]
            repairs["unknown types, read as any"] += 1
    if not isinstance(schema.get("required", []), list):
        repairs["required that is not a list, left out"] += schema.pop("required") is not None
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: _repair_schema(part, repairs) for name, part in properties.items()}
    if "items" in schema:
        schema["items"] = _repair_schema(schema["items"], repairs)
    return schema
