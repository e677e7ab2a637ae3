"""Reads records that hold a list of messages: a chat API's requests, whole conversations, and ShareGPT."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.io.fields import as_list, count_unread, fold, is_empty
from memhorizon.tasks.datasets.logs.columns import Columns
from memhorizon.tasks.datasets.logs.pieces import Entry, Kind, Piece
from memhorizon.tasks.datasets.logs.reading import Reading, Records, nested, read_id

_PARTS = {
    "messages": ("messages", "conversations", "conversation", "chatmessages", "contents", "turns", "input"),
    "request": ("request", "requestbody", "body"),
    "response": ("response", "responsebody", "completion", "output"),
    "system": ("system", "systeminstruction", "systemprompt", "instructions"),
    "metadata": ("metadata",),
    "end": ("endtime", "endedat", "completedat"),
}
_NOT_TEXT = ("id", "model", "dateorder")  # too usual to be worth a count


@functools.lru_cache(maxsize=1024)
def _layout(keys: tuple[str, ...]) -> dict[str, list[str]]:
    return {
        part: [key for name in names for key in keys if fold(key) == name] for part, names in _PARTS.items()
    }


def _part(fields: Mapping[str, Any], part: str) -> Any:
    return next((fields[key] for key in _layout(tuple(fields))[part] if not is_empty(fields[key])), None)


def find_messages(fields: Mapping[str, Any]) -> tuple[str, list[Any]] | None:
    """Returns the name of the field that lists the messages, and the list."""
    for key in _layout(tuple(fields))["messages"]:
        if isinstance(value := fields[key], str) and fold(key) == "input":  # the Responses API's short form
            return key, [{"role": "user", "content": value}]
        if isinstance(value := nested(key, value), list):
            return key, value
    return None


def find_request(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the request's body, which may be the record itself."""
    for _ in range(2):
        if isinstance(inner := nested("request", _part(record, "request")), dict):
            record = inner
    return record


def read_chats(records: Records, reading: Reading, kind: Kind = Kind.REQUEST) -> Iterator[Piece]:
    for place, record in records:
        try:
            piece = _read_record(place, record, reading, kind)
        except InputError as error:
            reading.reject(place, error)
        else:
            yield piece


def read_sharegpt(records: Records, reading: Reading) -> Iterator[Piece]:
    return read_chats(records, reading, Kind.WHOLE)


def read_request(place: str, request: Mapping[str, Any], reading: Reading) -> list[Entry]:
    """Returns a request's messages, after its system prompt if that is kept beside them."""
    if (found := find_messages(request)) is None:
        raise InputError("messages: it is missing; add it")
    entries = reading.messages(place, *found)
    if (system := _part(request, "system")) is None:
        return entries
    return reading.message(place, {"role": "system", "content": system}) + entries


def read_response(place: str, response: Any, reading: Reading) -> list[Entry]:
    """Returns the messages of a response from OpenAI's chat or Responses API, Anthropic or Gemini."""
    if isinstance(response, str):
        return reading.message(place, {"role": "assistant", "content": response})
    if isinstance(response, dict):
        if choices := as_list(response.get("choices") or response.get("candidates")):
            require(isinstance(choices[0], dict), "response.choices: it should be a list of objects")
            reading.repairs["replies after the first of several choices, left out"] += len(choices) - 1
            response = choices[0].get("message") or choices[0].get("content")
        elif isinstance(inner := response.get("body") or response.get("message"), dict):
            return read_response(place, inner, reading)
        elif "output" in response:
            return read_response(place, response["output"] or [], reading)
        elif response.get("error"):
            reading.repairs["requests that failed, kept without a reply"] += 1
            return []
    return reading.messages(place, "response", as_list(response))


def _read_record(place: str, record: dict[str, Any], reading: Reading, kind: Kind) -> Piece:
    reading.declare_date_order(record)
    request, columns = find_request(record), reading.columns
    objects = [record] if request is record else [record, request]
    objects += [
        inner for each in objects if isinstance(inner := nested("metadata", _part(each, "metadata")), dict)
    ]
    entries, replies = read_request(place, request, reading), None
    start = reading.times.read(place, columns.value("time", *objects))
    if (response := _part(record, "response")) is not None:
        if isinstance(response, str) and response.startswith('{"'):
            response = _as_response(response)
        created = (
            response.get("created") or response.get("created_at") if isinstance(response, dict) else None
        )
        start = reading.times.read(place, created) if start is None else start
        end = reading.times.read(place, _part(record, "end"))
        replies = [Entry(*entry[:4], end) for entry in read_response(place, response, reading)]
    conversation = columns.value("conversation", *objects)
    if isinstance(conversation, str) and conversation.startswith("["):  # the messages, in a table's cell
        conversation = None
    count_unread({key: record[key] for key in _unread(tuple(record), columns)}, "records", reading.repairs)
    user = read_id("user", columns.value("user", *objects))
    return Piece(kind, entries, read_id("conversation", conversation), user, start, replies)


def _as_response(text: str) -> Any:
    """Returns an API's response that is logged as JSON text. Any other JSON is what the model said."""
    value = nested("response", text)
    return value if value.keys() & {"choices", "candidates", "output", "role", "error"} else text


@functools.lru_cache(maxsize=1024)
def _unread(keys: tuple[str, ...], columns: Columns) -> list[str]:
    found = columns.find(keys)
    read = {found.get(ours) for ours in ("conversation", "user", "time")}
    read.update(key for own in _layout(keys).values() for key in own)
    return [key for key in keys if key not in read and fold(key) not in _NOT_TEXT]
