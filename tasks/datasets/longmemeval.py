"""Reads LongMemEval's files (Wu et al.): each record is one question with a history of its own."""

from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.dates.file_dates import ReadTime
from memhorizon.tasks.datasets.history import FileHistory, GoldQuestion, Repairs, history_cluster
from memhorizon.tasks.datasets.io.fields import AnswerText, Fields, Name, Names, Text, fold, validate_record
from memhorizon.tasks.datasets.messages.log import Log, read_logs

PREFERENCE = "single-session-preference"
TYPES = (
    *("single-session-user", "single-session-assistant", PREFERENCE),
    *("multi-session", "temporal-reasoning", "knowledge-update"),
)
_FLAG = TypeAdapter(bool)


class _Record(Fields):
    question_id: Name
    question_type: Name
    question: Text
    answer: AnswerText
    question_date: Any
    haystack_dates: list[Any]
    haystack_session_ids: list[Name]
    haystack_sessions: list[list[Any]]
    answer_session_ids: Names


def read_history(raw: dict[str, Any], repairs: Repairs, read_time: ReadTime) -> FileHistory:
    record = validate_record(_Record, raw)
    record.count_unread("records", repairs)
    sessions, ids = record.haystack_sessions, record.haystack_session_ids
    for name, column in (("haystack_dates", record.haystack_dates), ("haystack_session_ids", ids)):
        require(
            len(column) == len(sessions),
            f"{name}: it has {len(column)} entries, and haystack_sessions {len(sessions)}; give one for each",
        )
    asked_at = read_time("question_date", record.question_date)
    logs = [
        Log(f"haystack_sessions[{index}]", session, read_time(f"haystack_dates[{index}]", date))
        for index, (session, date) in enumerate(zip(sessions, record.haystack_dates, strict=True))
    ]
    # Evidence can be dated after its question, so nothing is left out for its time.
    ordered = read_logs(logs, repairs, read_time, mark="has_answer", asked_at=[asked_at])
    repairs["answers given as numbers, read as text"] += not isinstance(raw.get("answer", ""), str)
    repairs["conversations with a repeated id, kept apart"] += len(ids) - len(set(ids))
    repairs["evidence ids that name no conversation"] += len(set(record.answer_session_ids) - set(ids))

    abstain = record.question_id.endswith("_abs")
    question = GoldQuestion(
        id=record.question_id,
        kind=record.question_type,
        text=record.question,
        time=ordered.asked_at[0],
        answer=record.answer,
        abstain=abstain,
        rubric=record.question_type == PREFERENCE and not abstain,
        off_by_one=record.question_type == "temporal-reasoning",
        evidence=tuple(place for place, entry in ordered.places() if entry.mark and _has_answer(entry.mark)),
        cluster=history_cluster(ordered.conversations),
    )
    return FileHistory(ordered.conversations, (question,), ordered.places_by_id())


class AsWritten(NamedTuple):
    question_date: str
    sessions: list[tuple[str, list[Any]]]  # the date and the turns of each, in the file's order


def read_as_written(raw: dict[str, Any]) -> AsWritten:
    """Returns a record's dates and turns as the file has them, but without `has_answer`."""
    record = validate_record(_Record, raw)
    sessions = [
        (str(date), [_unlabelled(turn) for turn in turns])
        for date, turns in zip(record.haystack_dates, record.haystack_sessions, strict=True)
    ]
    return AsWritten(str(record.question_date), sessions)


def _unlabelled(turn: object) -> object:
    if not isinstance(turn, dict):
        return turn
    return {name: value for name, value in turn.items() if fold(name) != fold("has_answer")}


def _has_answer(value: object) -> bool:
    try:
        return _FLAG.validate_python(value)
    except ValidationError:
        raise InputError(f"has_answer: {str(value)[:40]!r} is not true or false") from None
