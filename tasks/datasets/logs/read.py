"""Detects a log's format from its first record, and reads it."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from memhorizon.backends.journal.folder import MARKER
from memhorizon.core.errors import InputError, error_context, require
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.io.fields import fold
from memhorizon.tasks.datasets.io.json_records import read_records
from memhorizon.tasks.datasets.logs.columns import Columns
from memhorizon.tasks.datasets.logs.conversations import Pieces
from memhorizon.tasks.datasets.logs.formats import chat, chatgpt, mlflow, opentelemetry, proxy, table
from memhorizon.tasks.datasets.logs.histories import Histories, LogHistory
from memhorizon.tasks.datasets.logs.pieces import Piece
from memhorizon.tasks.datasets.logs.reading import Reading, Records
from memhorizon.tasks.datasets.logs.records import JSON, find_container, log_records

_TABLE, _PROXY = "table", "proxy"
_NOT_IN_LOGS = {"questions", "qa", "qaid", "turns", "haystacksessions", "hypothesis", "benchmarks"}
_READERS: dict[str, Callable[[Records, Reading], Iterator[Piece]]] = {
    "chat": chat.read_chats,
    "sharegpt": chat.read_sharegpt,
    "chatgpt": chatgpt.read_chatgpt,
    "opentelemetry": opentelemetry.read_opentelemetry,
    "mlflow": mlflow.read_mlflow,
    _PROXY: chat.read_sharegpt,
    _TABLE: table.read_table,
}


@dataclass(frozen=True)
class Logs:
    format: str
    histories: Sequence[LogHistory]  # in an order that depends only on what is said
    repairs: Repairs  # these quote no message
    bad_rows: tuple[str, ...] = ()  # each with its place and the reason, which may quote it
    files: tuple[Path, ...] = ()  # all that were read


def read_logs(path: Path, columns: Mapping[str, str] = {}) -> Logs:
    """Reads a log. `columns` maps any of text, role, conversation, user and time to the file's own names."""
    reading = Reading(columns)
    with error_context(str(path)):
        container, pieces = find_container(path), Pieces(reading)
        files = _files(path, container)
        reading.repairs["other numbered parts of the export, read too"] += len(files) - 1
        with closing(_records(files, container, reading)) as records:
            if (first := next(records, None)) is None:
                reading.count_bad_rows(0)
                raise InputError("it holds no messages")
            with error_context(first[0]):
                name = _PROXY if path.name == MARKER else log_format(first[1]) or _TABLE
            if name == _TABLE:
                table.check_columns(first[1], reading)
            for piece in _READERS[name](chain([first], records), reading):
                pieces.add(piece)
        reading.columns.check_all_found()
        reading.count_bad_rows(pieces.count)
        histories = Histories(pieces.conversations(), reading.repairs)
        require(histories, "it holds no message with a text")
    reading.times.count_mixed_zones()
    if name == _TABLE:
        name = "json messages" if container == JSON else container
    bad_rows = tuple(f"{place}: {reason}" for place, reason in reading.bad_rows)
    return Logs(name, histories, +reading.repairs, bad_rows, tuple(files))


def _files(path: Path, container: str) -> list[Path]:
    """Only ChatGPT splits an export. Beside a log in any other format, a file may be another person's."""
    if len(parts := chatgpt.export_parts(path)) > 1:
        with closing(log_records(path, container, Reading({}))) as records:
            if any(log_format(record) == "chatgpt" for _, record in islice(records, 1)):
                return parts
    return [path]


def _records(files: list[Path], container: str, reading: Reading) -> Generator[tuple[str, dict[str, Any]]]:
    if files[0].name == MARKER:
        yield from proxy.folder_records(files[0])
        return
    if len(files) == 1:
        yield from log_records(files[0], container, reading)
        return
    for path in files:
        with error_context(path.name):
            for place, record in log_records(path, container, reading):
                yield f"{path.name}, {place}", record


def log_format(record: Mapping[str, Any]) -> str | None:
    """Returns the format of a record that holds more than one message."""
    if "role" in map(fold, record):
        return None
    if record.keys() & opentelemetry.SIGNALS.keys():
        return "opentelemetry"
    if "mapping" in record:
        return "chatgpt"
    if mlflow.is_mlflow(record):
        return "mlflow"
    if found := chat.find_messages(chat.find_request(record)):
        return "sharegpt" if fold(found[0]) == "conversations" else "chat"
    return None


def is_log(path: Path) -> bool:
    """Tells a log from a file that has questions, or is a suite, tools, answers or errata."""
    with error_context(str(path)):
        if find_container(path) != JSON:
            return True
    with closing(read_records(path)) as records:
        place, first = next(records)
    if not _NOT_IN_LOGS.isdisjoint(map(fold, first)):
        return False
    with error_context(place):
        name = log_format(first)
    if name == "sharegpt":  # and not a list of conversations that lacks its questions
        messages = (chat.find_messages(chat.find_request(first)) or ("", []))[1]
        return all(isinstance(item, dict) and "role" in Columns({}).find(item) for item in messages[:1])
    return name is not None or {"role", "text"} <= Columns({}).find(first).keys()
