"""Detects a data file's format from its fields, and chooses its reader."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets import conversations, locomo, longmemeval
from memhorizon.tasks.datasets.dates.file_dates import DatedRecords
from memhorizon.tasks.datasets.errata import Errata
from memhorizon.tasks.datasets.history import FileHistory, Repairs
from memhorizon.tasks.datasets.io.fields import fold
from memhorizon.tasks.datasets.io.json_records import QuestionIds, read_records

HYPOTHESES, ERRATA = "hypotheses", "errata"
TASKS, TURNS = "mem2actbench", "mem2actbench histories"
_READERS = {
    "longmemeval": longmemeval.read_history,
    "locomo": locomo.read_history,
    "conversations": conversations.read_history,
}
# Any one of these identifies the format, so that a record which lacks another gets an error that names it.
_FIELDS = {
    "longmemeval": ("haystack_sessions", "haystack_dates", "haystack_session_ids"),
    "locomo": ("qa", "conversation"),
    "conversations": ("conversations", "questions"),
    TASKS: ("target_tool_schema", "qa_id"),
    TURNS: ("turns",),
    HYPOTHESES: ("hypothesis",),
    ERRATA: ("exclude", "golden_answer", "question_id"),
}


def detect_format(path: Path) -> str:
    """Returns the name of the format that the file's first record is in."""
    with closing(read_records(path)) as stream:
        place, first = next(stream)
    for name, fields in _FIELDS.items():
        if set(map(fold, first)).intersection(map(fold, fields)):
            return name
    known = ", ".join(f"{fields[0]} ({name})" for name, fields in _FIELDS.items())
    raise InputError(
        f"{place}: it is in no known format; expected one of the fields {known}, "
        "or for a log, messages, or a role and a text"
    )


def history_parser(path: Path) -> DatedRecords[FileHistory]:
    name = detect_format(path)
    require(name in _READERS, f"{path} holds {name}; name a LongMemEval, LoCoMo or conversations file here")
    return DatedRecords(path, _READERS[name])


def read_histories(
    path: Path, repairs: Repairs | None = None, errata: Errata | None = None
) -> Iterator[FileHistory]:
    """Yields a file's histories one at a time, and counts in `repairs` the quirks that it corrects."""
    parser, ids = history_parser(path), QuestionIds()
    repairs, errata = Counter() if repairs is None else repairs, Errata() if errata is None else errata
    for place, record in read_records(path):
        history = parser.parse(place, record, repairs)
        questions = *history.questions, *(each.question for each in history.calls)
        ids.add_record(place, (question.id for question in questions))
        yield errata.apply(history)
    errata.check_all_used()
