"""Writes the same conversations in each format of log, for the tests and for `loader.py`."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq


class Turn(NamedTuple):
    role: str  # user or assistant
    text: str
    time: datetime  # with a zone, in whole seconds


class Chat(NamedTuple):
    id: str
    user: str | None
    turns: list[Turn]


Json = dict[str, Any]


def _rows(chats: Iterable[Chat]) -> Iterator[Json]:
    for chat in chats:
        for role, text, time in chat.turns:
            yield {
                "user_id": chat.user,
                "conversation_id": chat.id,
                "timestamp": time,
                "role": role,
                "text": text,
            }


def write_csv(path: Path, chats: Iterable[Chat]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["user_id", "conversation_id", "timestamp", "role", "text"])
        writer.writeheader()
        writer.writerows(_rows(chats))


def write_parquet(path: Path, chats: Iterable[Chat]) -> None:
    texts = dict.fromkeys(("user_id", "conversation_id", "role", "text"), pa.string())
    schema, rows = pa.schema(texts | {"timestamp": pa.timestamp("ns", "UTC")}), _rows(chats)
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(rows, 100_000)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def _chat(chat: Chat) -> Iterator[Json]:
    messages = [
        {"role": role, "content": text, "timestamp": time.isoformat()} for role, text, time in chat.turns
    ]
    yield {"user": chat.user, "messages": messages}


def _sharegpt(chat: Chat) -> Iterator[Json]:
    names = {"user": "human", "assistant": "gpt"}
    turns = [
        {"from": names[role], "value": text, "time": time.timestamp()} for role, text, time in chat.turns
    ]
    yield {"id": chat.id, "user_id": chat.user, "conversations": turns}


def _chatgpt(chat: Chat) -> Iterator[Json]:
    mapping: Json = {"0": {"id": "0", "message": None, "parent": None, "children": []}}
    for number, (role, text, time) in enumerate(chat.turns, 1):
        message = {
            "author": {"role": role, "name": None},
            "create_time": time.timestamp(),
            "content": {"content_type": "text", "parts": [text]},
            "recipient": "all",
        }
        mapping[str(number - 1)]["children"].append(str(number))
        mapping[str(number)] = {
            "id": str(number),
            "message": message,
            "parent": str(number - 1),
            "children": [],
        }
    start, last = chat.turns[0].time.timestamp(), str(len(chat.turns))
    yield {
        "id": chat.id,
        "user_id": chat.user,
        "create_time": start,
        "mapping": mapping,
        "current_node": last,
    }


def _calls(chat: Chat) -> Iterator[tuple[list[Turn], list[Turn], int, int]]:
    """Yields each call's history and reply, and its start and end in nanoseconds."""
    index = 0
    while index < len(chat.turns):
        start = chat.turns[index].time
        asked = index + (chat.turns[index].role == "user")
        reply = [turn for turn in chat.turns[asked : asked + 1] if turn.role == "assistant"]
        index = asked + len(reply)
        times = (int(time.timestamp()) * 10**9 for time in (start, chat.turns[index - 1].time))
        yield chat.turns[:asked], reply, next(times), next(times)


def _messages(turns: list[Turn]) -> list[Json]:
    return [{"role": turn.role, "content": turn.text} for turn in turns]


def _completion(reply: list[Turn]) -> Json | None:
    return {"choices": [{"index": 0, "message": _messages(reply)[0]}]} if reply else None


def _requests(chat: Chat) -> Iterator[Json]:
    for asked, reply, start, end in _calls(chat):
        request = {"user": chat.user, "metadata": {"session_id": chat.id}, "messages": _messages(asked)}
        yield {
            "start_time": start // 10**6,
            "end_time": end // 10**6,
            "request": request,
            "response": _completion(reply),
        }


def _opentelemetry(chat: Chat) -> Iterator[Json]:
    def parts(turns: list[Turn]) -> str:
        return json.dumps(
            [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text, _ in turns]
        )

    spans = []
    for number, (asked, reply, start, end) in enumerate(_calls(chat), 1):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.conversation.id": chat.id,
            "user.id": chat.user,
            "gen_ai.input.messages": parts(asked),
            "gen_ai.output.messages": parts(reply),
        }
        spans.append(
            {
                "traceId": f"{chat.id.encode().hex()[-28:]:0>28}{number:04x}",
                "spanId": f"{number:016x}",
                "name": "chat",
                "startTimeUnixNano": str(start),
                "endTimeUnixNano": str(end),
                "attributes": [
                    {"key": key, "value": {"stringValue": text}} for key, text in attributes.items() if text
                ],
            }
        )
    yield {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": spans}]}]}


def _mlflow(chat: Chat) -> Iterator[Json]:
    metadata = {"mlflow.trace.session": chat.id} | ({"mlflow.trace.user": chat.user} if chat.user else {})
    for asked, reply, start, end in _calls(chat):
        attributes = {
            "mlflow.spanType": "CHAT_MODEL",
            "mlflow.spanInputs": {"messages": _messages(asked)},
            "mlflow.spanOutputs": _completion(reply),
        }
        span = {
            "span_id": "AAAAAAAAAAE=",
            "parent_span_id": None,
            "name": "Completions",
            "start_time_unix_nano": start,
            "end_time_unix_nano": end,
            "attributes": {key: json.dumps(value) for key, value in attributes.items()},
        }
        yield {"info": {"trace_metadata": metadata}, "data": {"spans": [span]}}


def _as_json(records: Callable[[Chat], Iterator[Json]]) -> Callable[[Path, Iterable[Chat]], None]:
    def write(path: Path, chats: Iterable[Chat]) -> None:
        lines = (json.dumps(record, default=str) for chat in chats for record in records(chat))
        with path.open("w", encoding="utf-8") as file:
            if path.suffix == ".jsonl":
                file.writelines(f"{line}\n" for line in lines)
            else:
                file.writelines(f"{',' if number else '['}{line}" for number, line in enumerate(lines))
                file.write("]")

    return write


# By the name of the file.
WRITERS = {
    "chats.csv": write_csv,
    "chats.parquet": write_parquet,
    "rows.jsonl": _as_json(lambda chat: _rows([chat])),
    "chats.jsonl": _as_json(_chat),
    "requests.jsonl": _as_json(_requests),
    "sharegpt.json": _as_json(_sharegpt),
    "conversations.json": _as_json(_chatgpt),
    "otlp.jsonl": _as_json(_opentelemetry),
    "mlflow.jsonl": _as_json(_mlflow),
}
