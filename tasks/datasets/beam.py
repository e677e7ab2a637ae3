"""Reads BEAM's folders (Tavakoli et al.): each holds one long chat, and questions on ten abilities."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from memhorizon.core.errors import error_context, require, require_known
from memhorizon.core.text.transcript import MONTHS
from memhorizon.tasks.datasets.history import (
    Conversation,
    GoldQuestion,
    History,
    Message,
    Place,
    Repairs,
    history_cluster,
)
from memhorizon.tasks.datasets.io.fields import AnyText, Fields, Name, Text, fold, validate_record
from memhorizon.tasks.datasets.io.json_records import read_records

FORMAT = "beam"
CHAT, QUESTIONS = "chat.json", "probing_questions/probing_questions.json"
ABSTENTION, EVENT_ORDERING = "abstention", "event_ordering"
ABILITIES = (
    *(ABSTENTION, "contradiction_resolution", EVENT_ORDERING, "information_extraction"),
    *("instruction_following", "knowledge_update", "multi_session_reasoning", "preference_following"),
    *("summarization", "temporal_reasoning"),
)


class _Message(Fields):
    role: Annotated[Literal["user", "assistant", "system"], BeforeValidator(lambda role: fold(str(role)))]
    content: AnyText
    id: Name | None = None
    time_anchor: str | None = None


class _Batch(Fields):
    turns: list[list[_Message]]
    time_anchor: str | None = None


class _Question(Fields):
    question: Text
    rubric: list[Text] = Field(min_length=1)
    source_chat_ids: Any = None  # a list, or a mapping of lists


_ABILITY_FIELDS: dict[str, Any] = dict.fromkeys(ABILITIES, (list[_Question], []))
_Questions = create_model("Questions", __base__=Fields, **_ABILITY_FIELDS)


def is_beam(path: Path) -> bool:
    return path.is_dir() and ((path / CHAT).is_file() or any(path.glob(f"*/{CHAT}")))


def chat_folders(path: Path) -> list[Path]:
    """Returns the folder itself if it holds a chat, and else those in it, in the order of their numbers."""
    require(is_beam(path), f"{path} holds no {CHAT}; name a size's folder, such as chats/100K, or one in it")
    if (path / CHAT).is_file():
        return [path]
    folders = [each for each in path.iterdir() if each.name.isdigit() or (each / CHAT).is_file()]
    return sorted(folders, key=lambda folder: (len(folder.name), folder.name))


def read_histories(path: Path, repairs: Repairs) -> Iterator[History]:
    return (read_history(folder, repairs) for folder in chat_folders(path))


def read_history(folder: Path, repairs: Repairs) -> History:
    """Returns a chat, with a conversation for each batch. A gold answer is its rubric, as a JSON list."""
    conversations, places = [], dict[str, list[Place]]()
    for number, batch in enumerate(_read_batches(folder / CHAT)):
        messages = [message for turn in batch.turns for message in turn]
        for index, message in enumerate(messages):
            places.setdefault((message.id or "").removesuffix(".0"), []).append((number, index))
        anchor = batch.time_anchor or next(filter(None, (each.time_anchor for each in messages)), None)
        time = _read_date(anchor or "")
        repairs["batches with no readable time_anchor, left undated"] += time is None
        conversations.append(Conversation(time, tuple(Message(m.role, m.content) for m in messages)))

    (place, raw), *rest = read_records(folder / QUESTIONS)
    with error_context(place):
        require(not rest, "expected one object, with a list of questions for each ability")
        by_ability = validate_record(_Questions, raw)
        require_known("ability", by_ability.model_extra or (), ABILITIES)
    cluster = history_cluster(conversations)
    questions = tuple(
        GoldQuestion(
            id=f"{folder.resolve().name}/{ability}/{index}",
            kind=ability,
            text=item.question,
            time=None,
            answer=json.dumps(item.rubric, ensure_ascii=False),
            abstain=ability == ABSTENTION,
            rubric=ability != ABSTENTION,
            evidence=_find_evidence(item.source_chat_ids, places, repairs),
            cluster=cluster,
        )
        for ability in ABILITIES
        for index, item in enumerate(getattr(by_ability, ability))
    )
    return History(tuple(conversations), questions)


def _read_batches(path: Path) -> Iterator[_Batch]:
    """Yields the batches. A chat of 10M tokens has them in plans, each an object with one list."""
    for place, record in read_records(path):
        plan = next(iter(record.values())) if len(record) == 1 and "turns" not in map(fold, record) else None
        with error_context(place):
            batches = [validate_record(_Batch, raw) for raw in (plan if isinstance(plan, list) else [record])]
        yield from batches


def _read_date(text: str) -> datetime | None:
    """Reads a date like March-15-2024."""
    with suppress(ValueError):
        month, day, year = text.strip().split("-")
        return datetime(int(year), MONTHS.index(month.capitalize()) + 1, int(day))
    return None


def _find_evidence(ids: object, places: dict[str, list[Place]], repairs: Repairs) -> tuple[Place, ...]:
    found = [places.get(name, []) for name in _flatten(ids)]
    repairs["evidence ids that name no turn, or several"] += sum(len(each) != 1 for each in found)
    return tuple(sorted({each[0] for each in found if len(each) == 1}))


def _flatten(ids: object) -> Iterator[str]:
    if isinstance(ids, dict | list):
        for item in ids.values() if isinstance(ids, dict) else ids:
            yield from _flatten(item)
    elif ids not in (None, ""):
        yield str(ids).strip().removesuffix(".0")  # as pandas writes a whole number
