"""Tells a data file's format from its fields, and reads it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from memhorizon.core.errors import InputError, at, require
from memhorizon.core.paths import existing
from memhorizon.tasks.data import locomo, longmemeval
from memhorizon.tasks.data.fields import AnyText, Text, checked
from memhorizon.tasks.data.history import History, Repairs
from memhorizon.tasks.data.records import records

HYPOTHESES = "hypotheses"
_READERS = {"longmemeval": longmemeval.read_history, "locomo": locomo.read_history}
# Any one of these marks the format, so that a record which lacks another gets an error that names it.
_MARKS = {
    "longmemeval": ("haystack_sessions", "haystack_dates", "haystack_session_ids"),
    "locomo": ("qa", "conversation"),
    HYPOTHESES: ("hypothesis",),
}


class _Hypothesis(BaseModel):
    question_id: Text
    hypothesis: AnyText | None


def data_file(name: str | Path) -> Path:
    path = existing(str(name))
    if path is None:
        raise InputError(f"there is no file {name}; check the path")
    require(not path.is_dir(), f"{name} is a folder; name a file")
    return path


def format_of(path: Path) -> str:
    with closing(records(path)) as stream:
        place, first = next(stream)
    for name, marks in _MARKS.items():
        if first.keys() & marks:
            return name
    known = ", ".join(f"{marks[0]} ({name})" for name, marks in _MARKS.items())
    raise InputError(f"{place}: it is in no known format; expected one of the fields {known}")


def histories(path: Path, repairs: Repairs | None = None) -> Iterator[History]:
    """One at a time. Quirks that were mended are counted in `repairs`."""
    name = format_of(path)
    require(name in _READERS, f"{path} holds {name}; name a LongMemEval or LoCoMo file here")
    seen: dict[str, int] = {}
    for number, (place, record) in enumerate(records(path), 1):
        with at(place):
            history = _READERS[name](record, Counter() if repairs is None else repairs)
            for question in history.questions:
                _claim(seen, question.id, number)
        yield history


def hypotheses(path: Path) -> Iterator[tuple[str, str, str | None]]:
    """The place, the question's id and the answer. None stands for an answer that was never made."""
    seen: dict[str, int] = {}
    for number, (place, record) in enumerate(records(path), 1):
        with at(place):
            row = checked(_Hypothesis, record)
            _claim(seen, row.question_id, number)
        yield place, row.question_id, row.hypothesis


def _claim(seen: dict[str, int], question: str, number: int) -> None:
    first = seen.setdefault(question, number)
    require(first == number, f'the question "{question}" is in record {first} too; remove one')
