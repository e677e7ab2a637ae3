"""Reads LoCoMo's file (Maharana et al.): each record is one long history with many questions."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, create_model

from memhorizon.core.errors import error_context, require
from memhorizon.tasks.datasets.dates.file_dates import ReadTime
from memhorizon.tasks.datasets.dates.ordering import Zones
from memhorizon.tasks.datasets.history import (
    Conversation,
    FileHistory,
    GoldQuestion,
    Message,
    Place,
    Repairs,
    history_cluster,
)
from memhorizon.tasks.datasets.io.fields import (
    AnswerText,
    AnyText,
    Fields,
    Name,
    Text,
    as_list,
    fold,
    validate_record,
)

# Harnesses disagree on which number has which name, so a kind carries both.
_KINDS = {1: "1 multi-hop", 2: "2 temporal", 3: "3 open-domain", 4: "4 single-hop", 5: "5 adversarial"}
CATEGORIES = {kind: number for number, kind in _KINDS.items()}
MULTI_HOP, TEMPORAL, OPEN_DOMAIN, ADVERSARIAL = 1, 2, 3, 5
_MAX_SESSIONS = 2000  # LoCoMo has up to 32
_TURN_ID = re.compile(r"D:?0*(\d+):0*(\d+)")


class Turn(Fields):
    speaker: Name
    dia_id: Name
    text: AnyText | None
    blip_caption: str | None = None

    def to_message(self) -> Message:
        caption = f" [shares {self.blip_caption}]" if self.blip_caption else ""
        return Message(self.speaker, (self.text or "") + caption)


class _Question(Fields):
    question: Text
    answer: AnswerText | None = None
    adversarial_answer: Any = None  # the trap, and never the gold
    evidence: Annotated[list[AnyText], BeforeValidator(as_list)]
    category: int = Field(ge=1, le=5)


class _Record(Fields):
    sample_id: Name
    conversation: dict[str, Any]
    qa: list[_Question]


def read_history(raw: dict[str, Any], repairs: Repairs, read_time: ReadTime) -> FileHistory:
    record = validate_record(_Record, raw)
    with error_context("conversation"):
        conversations, places = _read_sessions(record.conversation, repairs, read_time)
    questions, cluster = [], history_cluster(conversations)
    raw_items = next(value for key, value in raw.items() if fold(key) == "qa")
    for index, (item, raw_item) in enumerate(zip(record.qa, raw_items, strict=True)):
        require(item.answer or item.category == ADVERSARIAL, f"qa[{index}].answer: it is missing; add it")
        repairs["answers given as numbers, read as text"] += not isinstance(raw_item.get("answer") or "", str)
        evidence = {place for entry in item.evidence for place in _find_evidence(entry, places, repairs)}
        questions.append(
            GoldQuestion(
                id=f"{record.sample_id}/{index}",
                kind=_KINDS[item.category],
                text=item.question,
                time=None,
                answer=item.answer,
                abstain=item.answer is None,
                evidence=tuple(sorted(evidence)),
                category=item.category,
                cluster=cluster,
            )
        )
    by_id = {name: [[place]] for name, place in places.items()}
    return FileHistory(tuple(conversations), tuple(questions), by_id)


class AsWritten(NamedTuple):
    sessions: list[tuple[str, list[Turn]]]  # the date and the turns of each, by its number
    traps: list[str | None]  # each question's `adversarial_answer`


def read_as_written(raw: dict[str, Any]) -> AsWritten:
    record = validate_record(_Record, raw)
    names, sessions = _validate_sessions(record.conversation)
    return AsWritten(
        [(str(sessions[f"{name}_date_time"]), sessions[name]) for name in names],
        [None if item.adversarial_answer is None else str(item.adversarial_answer) for item in record.qa],
    )


def _validate_sessions(raw: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """Returns the sessions' names in the order of their numbers, and the conversation's fields."""
    numbers = []
    for key, value in raw.items():
        if match := re.fullmatch(r"session(\d{1,9})", fold(key)):
            numbers.append(match[1])
        else:
            require(not isinstance(value, list), f"{key}: turns belong under a name like session_1")
    names = [f"session_{number}" for number in sorted(numbers, key=int)]
    require(len(names) <= _MAX_SESSIONS, f"it has over {_MAX_SESSIONS:,} sessions; split it")
    fields: dict[str, Any] = dict.fromkeys(names, list[Turn]) | {f"{name}_date_time": Any for name in names}
    return names, dict(validate_record(create_model("Sessions", __base__=Fields, **fields), raw))


def _read_sessions(
    raw: dict[str, Any], repairs: Repairs, read_time: ReadTime
) -> tuple[list[Conversation], dict[str, Place]]:
    """Returns the conversations, oldest first, and the place of each turn's id in them."""
    names, sessions = _validate_sessions(raw)
    dates = sum(fold(key).endswith("datetime") for key in sessions)
    repairs["dates without a conversation, left out"] += dates - len(names)
    times = [read_time(f"{name}_date_time", sessions[f"{name}_date_time"]) for name in names]
    zones = Zones(times, repairs)
    order = zones.oldest_first(times)
    repairs["histories sorted by date"] += order != sorted(order)

    conversations, places = [], {}
    for position, index in enumerate(order):
        name = names[index]
        for number, turn in enumerate(sessions[name]):
            require(turn.dia_id not in places, f'{name}[{number}].dia_id: "{turn.dia_id}" is given twice')
            places[turn.dia_id] = position, number
            turn.count_unread("messages", repairs)
        messages = tuple(turn.to_message() for turn in sessions[name])
        conversations.append(Conversation(zones.naive(times[index]), messages))
    return conversations, places


def _find_evidence(entry: str, places: dict[str, Place], repairs: Repairs) -> list[Place]:
    if entry in places:
        return [places[entry]]
    named = [f"D{session}:{turn}" for session, turn in _TURN_ID.findall(entry)]
    found = [places[name] for name in named if name in places]
    repairs["joined or misspelt evidence ids, mended"] += bool(found)
    repairs["evidence ids that name no turn"] += max(1, len(named)) - len(found)
    return found
