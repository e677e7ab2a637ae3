"""Reads MemoryAgentBench's conflict task (Hu et al.): each record has numbered facts, and questions."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from memhorizon.core.errors import InputError, error_context, first_line, require
from memhorizon.tasks.datasets.history import Conversation, GoldQuestion, History, Message, Repairs
from memhorizon.tasks.datasets.io.fields import Fields, Name, Text, as_list, fold, validate_record
from memhorizon.tasks.datasets.io.json_records import read_records

FORMAT = "factconsolidation"
_ID = re.compile(rf"{FORMAT}_(\w+)_no\d+")
_COLUMNS = {"context", "questions", "answers"}
_PARQUET_MAGIC = b"PAR1"


class _Metadata(Fields):
    qa_pair_ids: list[Name]


class _Record(Fields):
    context: Text
    questions: list[Text]
    answers: list[Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1)]]
    metadata: _Metadata


@dataclass(frozen=True)
class Facts(History):
    """One conversation, with a message for each line of the context."""

    accepted: dict[str, tuple[str, ...]]  # the right answers, by the question's id


def is_factconsolidation(path: Path) -> bool:
    """Returns whether a file has MemoryAgentBench's columns. Its other tasks have the same ones."""
    try:
        with closing(read_rows(path)) as rows:
            return any(set(map(fold, row)) >= _COLUMNS for _, row in [next(rows)])
    except (InputError, StopIteration):
        return False


def read_rows(path: Path) -> Generator[tuple[str, dict[str, Any]]]:
    """Yields each record after its place, from the hub's Parquet file or from JSON or JSON Lines."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            is_parquet = file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
        if not is_parquet:
            yield from read_records(path)
            return
        with parquet.ParquetFile(path) as table:
            for number, batch in enumerate(table.iter_batches(batch_size=1), 1):
                yield f"{path}: record {number}", batch.to_pylist()[0]
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot read it: {first_line(error)}") from None


def read_histories(path: Path, repairs: Repairs) -> Iterator[Facts]:
    return (read_facts(place, row, repairs) for place, row in read_rows(path))


def read_facts(place: str, row: dict[str, Any], repairs: Repairs) -> Facts:
    with error_context(place):
        record = validate_record(_Record, row)
        record.count_unread("records", repairs)
        ids = record.metadata.qa_pair_ids
        for name, column in (("answers", record.answers), ("metadata.qa_pair_ids", ids)):
            sizes = f"it has {len(column)} entries, and questions {len(record.questions)}"
            require(len(column) == len(record.questions), f"{name}: {sizes}; give one for each")
        # Each question is about facts of its own, so it is a cluster of its own.
        questions = tuple(
            GoldQuestion(name, _subset(name), text, None, answers[0])
            for name, text, answers in zip(ids, record.questions, record.answers, strict=True)
        )
    lines = [line.strip() for line in record.context.split("\n")]
    facts = Conversation(None, tuple(Message("user", line) for line in lines if line))
    return Facts((facts,), questions, dict(zip(ids, map(tuple, record.answers), strict=True)))


def _subset(name: str) -> str:
    if not (match := _ID.fullmatch(name)):
        raise InputError(
            f'metadata.qa_pair_ids: "{name[:60]}" is not like {FORMAT}_sh_6k_no0; of MemoryAgentBench, '
            "only the split Conflict_Resolution can be run"
        )
    return match[1]
