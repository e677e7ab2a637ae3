"""A memory, the rules that make one critical, and changes of capacity."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import ByteSize, ConfigDict, PositiveFloat, PositiveInt, with_config

from memhorizon.backends.footprint import payload_bytes
from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.common.text import split_chunks
from memhorizon.core.errors import require
from memhorizon.core.suite.options import Share
from memhorizon.core.text.sentences import split_sentences
from memhorizon.core.text.words import normalize

_MAX_CHARS = 240  # a longer sentence becomes several memories


@dataclass(slots=True)
class Item:
    """A stored sentence."""

    text: str
    source: str
    event_number: int
    role: str | None = None
    time: datetime | None = None
    user: str | None = None
    rules: tuple[int, ...] = ()  # those that it matched before any compression
    topic: int | None = None  # for finding conflicts

    @property
    def record(self) -> Record:
        return Record(self.text, (self.source,), self.role, self.time if self.role else None, self.user)

    @property
    def size(self) -> int:
        """An upper bound of the metered bytes, which count a shared string once."""
        texts = f"{self.text}{self.source}{self.role or ''}{self.user or ''}"
        numbers = 1 + (self.time is not None) + len(self.rules)
        return len(texts.encode(errors="replace")) + 8 * numbers + payload_bytes(self.topic)


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Resize:
    """The capacity for the writes that come after so many events."""

    after: PositiveInt
    capacity: ByteSize


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Rule:
    """A memory that contains this text is kept: always, with a probability, or for a time."""

    contains: str
    probability: Share = 1.0  # the least share of all such memories that is kept
    events: PositiveInt | None = None
    days: PositiveFloat | None = None

    def __post_init__(self) -> None:
        require(self.contains.strip(), "contains is empty; give the text that marks a memory")
        timed = self.events or self.days
        require(self.hard or not timed, f"{self}: a rule has a probability or a time limit, not both")

    def __str__(self) -> str:
        words = [repr(self.contains)] if self.hard else [repr(self.contains), f"p={self.probability}"]
        limits = ((self.events, "events"), (self.days, "days"))
        return " ".join(words + [f"{limit} {unit}" for limit, unit in limits if limit])

    @property
    def hard(self) -> bool:
        return self.probability == 1

    def matches(self, text: str) -> bool:
        return " ".join(normalize(self.contains).split()) in " ".join(normalize(text).split())

    def applies(self, item: Item, events: int, now: datetime | None) -> bool:
        """Returns whether the item is within the time limits. Without dates, no day ever passes."""
        days = (now - item.time).total_seconds() / 86400 if now and item.time else 0
        age = events - item.event_number
        return age <= (self.events or math.inf) and days <= (self.days or math.inf)


def split_with_rules(text: str, rules: Sequence[Rule]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yields each chunk with the rules that match its sentence. A match across sentences marks them all."""
    sentences = split_sentences(text)
    matching = [(i, rule) for i, rule in enumerate(rules) if rule.matches(text)]
    spanning = {i for i, rule in matching if not any(map(rule.matches, sentences))}
    for sentence in sentences:
        indices = tuple(i for i, rule in matching if i in spanning or rule.matches(sentence))
        for chunk in split_chunks(sentence, _MAX_CHARS):
            yield chunk, indices
