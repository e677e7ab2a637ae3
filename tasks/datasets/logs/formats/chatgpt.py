"""Reads conversations.json from ChatGPT's export."""

import re
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.io.fields import as_list
from memhorizon.tasks.datasets.logs.pieces import Entry, Kind, Piece
from memhorizon.tasks.datasets.logs.reading import Reading, Records, as_object, plain_entry, read_id
from memhorizon.tasks.datasets.messages.tree import current_branch

_CONTEXT = ("user_editable_context", "model_editable_context")  # custom instructions, and ChatGPT's memory
_ACCOUNT = "account"  # an export is one person's, and does not name them
_THINKING_TOOL = "a8km123"  # the author of o1's summaries of its reasoning
# Private-use characters that mark a citation of a search result, and the passage that it supports.
_MARKS = re.compile(r"\ue200\w+(?:\ue202(?:turn|L)\d[\w-]*)+\ue201|[\ue203\ue204]")


def export_parts(path: Path) -> list[Path]:
    """Returns the file with the other parts of a large export, which are numbered from 000 without a gap."""
    numbered = (path.with_name(f"conversations-{number:03}.json") for number in count())
    parts = list(takewhile(Path.is_file, numbered))
    return parts if path in parts else [path]


def read_chatgpt(records: Records, reading: Reading) -> Iterator[Piece]:
    for place, record in records:
        try:
            piece = _read_conversation(place, record, reading)
        except InputError as error:
            reading.reject(place, error)
        else:
            yield piece


def _read_conversation(place: str, record: dict[str, Any], reading: Reading) -> Piece:
    mapping = as_object("mapping", record.get("mapping"))
    entries: list[Entry] = []
    for index, message in enumerate(current_branch(mapping, record.get("current_node"), reading.repairs)):
        try:
            require(isinstance(message, dict), "it should be an object with an author and content")
            when = reading.times.read(place, message.get("create_time"))
            entries += [
                Entry(*said[:4], when, None, index) for said in _read_message(place, message, reading)
            ]
        except InputError as error:
            raise InputError(f"message {index + 1}: {error}") from None
    start = reading.times.read(place, reading.columns.value("time", record))
    has_user = "user" in reading.columns.find(record)
    user = read_id("user", reading.columns.value("user", record)) if has_user else _ACCOUNT
    return Piece(Kind.WHOLE, entries, None, user, start)


def _read_message(place: str, message: dict[str, Any], reading: Reading) -> list[Entry]:
    author, content = as_object("author", message.get("author")), as_object("content", message.get("content"))
    metadata, role = as_object("metadata", message.get("metadata")), author.get("role")
    if metadata.get("is_visually_hidden_from_conversation") or content.get("content_type") in _CONTEXT:
        reading.repairs["messages that ChatGPT hides from the user, left out"] += 1
        return []
    parts = as_list(next((content[key] for key in ("parts", "text", "result") if key in content), content))
    if author.get("name") == _THINKING_TOOL:
        reading.repairs["pieces of a model's reasoning, left out"] += 1
        return []
    if role == "assistant":
        parts = [_MARKS.sub("", part) if isinstance(part, str) else part for part in parts]
    if role == "assistant" and (tool := message.get("recipient")) not in (None, "all"):
        call = {"name": tool, "arguments": "\n".join(map(str, parts))}
        return reading.any_message(place, {"role": role, "tool_calls": [call]})
    if files := metadata.get("attachments"):
        reading.repairs["attached files, which the export does not hold"] += len(as_list(files))
    if len(parts) == 1 and (plain := plain_entry(role, parts[0])):
        return [Entry(*plain)]
    entries = reading.any_message(place, {"role": "user" if role == "tool" else role, "content": parts or ""})
    if role == "tool":  # its parts are text and images, and not the JSON that an API's tool returns
        return [
            Entry("tool", entry.text, (), read_id("author.name", author.get("name"))) for entry in entries
        ]
    return entries
