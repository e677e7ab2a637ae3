"""Conversations and the questions asked about them, whichever file they came from."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

# How often each quirk of a file was mended, by its description.
Repairs: TypeAlias = Counter[str]


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    text: str


@dataclass(frozen=True)
class Conversation:
    time: datetime
    messages: tuple[Message, ...]


@dataclass(frozen=True)
class GoldQuestion:
    """Evidence is given by position, because the ids in a file can give the answer away."""

    id: str
    kind: str
    text: str
    time: datetime | None
    answer: str | None
    abstain: bool = False  # the right answer is that it cannot be known
    rubric: bool = False  # `answer` describes a good reply, so only a model can judge one
    off_by_one: bool = False  # a count of days, weeks or months may be one off
    evidence: tuple[tuple[int, int], ...] = ()  # conversation and message


@dataclass(frozen=True)
class History:
    conversations: tuple[Conversation, ...]  # oldest first
    questions: tuple[GoldQuestion, ...]


def oldest_first(times: list[datetime], repairs: Repairs) -> list[int]:
    """The order in which to take a history's conversations. Those of one time keep theirs."""
    order = sorted(range(len(times)), key=times.__getitem__)
    if order != sorted(order):
        repairs["histories sorted by date"] += 1
    return order
