"""The store. How it finds conflicts and compresses is our own, since the paper leaves both open."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import ByteSize, Field

from memhorizon.backends.footprint import payload_bytes
from memhorizon.backends.stores.common import ranking
from memhorizon.backends.stores.common.conflicts import (
    MODELS,
    Statement,
    find_outdated,
    find_topics,
    is_compound,
)
from memhorizon.backends.stores.common.options import Count
from memhorizon.backends.stores.common.records import Record, first_sources, fit_notes
from memhorizon.backends.stores.common.text import compress_text, content_words
from memhorizon.backends.stores.retention import policies
from memhorizon.backends.stores.retention.features import features
from memhorizon.backends.stores.retention.rules import Item, Resize, Rule, split_with_rules
from memhorizon.backends.stores.retention.selection import Action, Candidate, Quota, feasible, select
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.options import check_unused
from memhorizon.core.suite.registry import store
from memhorizon.core.text.sentences import is_question
from memhorizon.core.training.weights import Trainable

HARD_DROPPED = "hard-critical memories dropped for lack of room"
QUOTA_MISSED = "selections that missed a rule's probability"
CONFLICT_KEPT = "conflicts kept, since the older memory is critical"

_ASKED_BYTES = 96  # of past questions' words
_COUNTER_BYTES = 24  # `_free`, `_events` and `_now`, which an empty store has not set
_LARGE_STORE = 200  # memories; above this, eviction frees 2% more, so that not every write evicts
_LOG_CHARS = 80


@store("retention")
@dataclass
class Retention(Store, Trainable):
    """Eviction by value: keeps the best sentences that fit in `capacity`, under rules for critical ones."""

    recipe: ClassVar[str] = "retention"

    policy: Literal["recency", "mixed", "learned", "constrained"] = "mixed"
    capacity: ByteSize | None = None  # external_bytes, unless this is less
    critical: Annotated[tuple[Rule, ...], Field(max_length=1000)] = ()
    compress: bool = True
    conflicts: Literal["keep_newest", "ignore"] = "keep_newest"
    importance: Annotated[float, Field(ge=0, le=100)] = 0.5  # a read ranks by relevance x importance to this
    k: Count = 4
    weights: str | None = None
    resize: Annotated[tuple[Resize, ...], Field(max_length=1000)] = ()  # changes of capacity in mid-stream

    _items: list[Item] = field(default_factory=list, init=False)  # oldest first
    _free: int = field(default=0, init=False)
    _events: int = field(default=0, init=False)
    _now: datetime | None = field(default=None, init=False)
    _asked: str = field(default="", init=False)
    _matched: list[int] = field(default_factory=list, init=False)  # for each rule, dropped memories included

    def __post_init__(self) -> None:
        if not self.needs_weights:
            check_unused(self, ["weights"], "are for a learned policy; set policy to learned or constrained")
        times = [each.after for each in self.resize]
        require(times == sorted(set(times)), f"resize: after is {times}; each must be above the one before")
        self._matched = [0] * len(self.critical)

    @property
    def needs_weights(self) -> bool:
        return self.policy in ("learned", "constrained")

    def check(self, budget: Budget) -> None:
        capacities = self.capacity, *(each.capacity for each in self.resize)
        limit, empty = min(_limit(capacity, budget) for capacity in capacities), self._overhead
        require(limit >= empty, f"its capacity is {limit:,} bytes, and it takes {empty} empty; raise it")

    def check_weights(self) -> None:
        require(
            self.policy != "constrained" or f"{policies.ACTOR}out" in self.learned.tensors,
            "these weights hold no constrained policy; set policy to learned, or train them again",
        )

    def embedding_models(self) -> Sequence[str]:
        return MODELS if self.conflicts == "keep_newest" else ()

    def open(self, services: Services) -> None:
        super().open(services)
        self._free = self._capacity(0) - self._overhead
        services.tally("violations", 0)

    def write(self, event: Event) -> None:
        self._events, self._now = self._events + 1, event.time or self._now
        self._free += self._capacity(self._events) - self._capacity(self._events - 1)
        new = [
            Item(text, event.id, self._events, event.role, event.time, event.user, rules)
            for text, rules in split_with_rules(event.text, self.critical)
        ]
        if self.conflicts == "keep_newest":
            topics = find_topics([item.text for item in new], event.role, self.services)
            for item, topic in zip(new, topics, strict=True):
                item.topic = topic
                self._drop_outdated(item)
        for item in new:
            if is_question(item.text) and event.role != "assistant":
                words = " ".join([self._asked, *content_words(item.text)]).encode(errors="replace")
                self._asked = words[-_ASKED_BYTES:].decode(errors="ignore")
            for index in item.rules:
                self._matched[index] += 1
            self._insert(item)
        if self._free < 0:
            self._make_room()
        for item in self._items[-len(new) :]:
            if item.event_number == self._events:
                self._log("keep", item, "it is critical" if self._is_hard(item) else "there is room for it")

    def forget(self, event_id: str) -> None:
        for item in [item for item in self._items if item.source == event_id]:
            self._remove(item, "the user deleted it")

    def fork(self) -> Self:
        return self

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        return fit_notes(self._search(query)[: self.k], query, max_tokens, self.services)

    def contents(self) -> list[Note]:
        return [item.record.note() for item in self._items]

    def rank(self, query: Query, count: int) -> list[str]:
        others = [item.record for item in reversed(self._items) if query.may_see(item.user)]
        return first_sources(self._search(query) + others, count)

    def candidates(self, items: Sequence[Item], room: int) -> list[Candidate]:
        candidates = []
        for item, value in zip(items, self._values(items, room), strict=True):
            size, saved = item.size, _utf8_size(item.text) - _utf8_size(compress_text(item.text))
            compressed_size = size - saved if self.compress and saved else None
            candidates.append(Candidate(float(value), size, compressed_size, self._is_hard(item)))
        return candidates

    def _drop_outdated(self, new: Item) -> None:
        if new.topic is None:
            return
        earlier = (
            (number, Statement(old.text, old.topic))
            for number, old in enumerate(self._items)
            if old.topic is not None and (old.role, old.user) == (new.role, new.user)
        )
        numbers = find_outdated(Statement(new.text, new.topic), earlier, self.services)
        for old in [self._items[number] for number in numbers if not is_compound(self._items[number].text)]:
            if self._active_rules(old):
                self._log_violation(CONFLICT_KEPT, old.text)
            else:
                self._remove(old, f"it conflicts with a newer memory: {new.text[:_LOG_CHARS]}")

    def _make_room(self) -> None:
        items = self._items
        room = self._free + sum(item.size for item in items)
        candidates = self.candidates(items, room)
        soft_rules = {index: rule for index, rule in enumerate(self.critical) if not rule.hard}
        quotas = []
        for index, rule in soft_rules.items():
            members = [i for i, item in enumerate(items) if index in item.rules]
            quotas.append(Quota(members, math.ceil(round(rule.probability * self._matched[index], 9))))
        actions = select(candidates, quotas, room - room // 50) if len(items) > _LARGE_STORE else []
        if not actions or not feasible(candidates, quotas, actions):
            actions = select(candidates, quotas, room)
        self._items, self._free = [], room
        for item, candidate, action in zip(items, candidates, actions, strict=True):
            if action != Action.KEEP:
                density = candidate.value / candidate.size
                self._log(action.name.lower(), item, f"no room at {density:.3g} a byte")
            if action == Action.COMPRESS:
                item.text = compress_text(item.text)
            if action != Action.DROP:
                self._insert(item)
            elif candidate.hard:
                self._log_violation(HARD_DROPPED, item.text)
        for rule, quota in zip(soft_rules.values(), quotas, strict=True):
            if not quota.met(actions):
                self._log_violation(QUOTA_MISSED, str(rule))

    def _search(self, query: Query) -> list[Record]:
        items = [item for item in self._items if query.may_see(item.user)]
        pairs = zip(items, self._importance(features(items, self._events, self._asked)), strict=True)
        weights = [(1 if self._is_hard(item) else own) ** self.importance for item, own in pairs]
        texts = [f"{item.role or ''} {item.text}" for item in items]
        scores = ranking.bm25_scores(query.text, texts) * weights
        return [items[index].record for index in ranking.rank_nonzero(scores)]

    def _importance(self, rows: ranking.Scores) -> ranking.Scores:
        if self.needs_weights:
            return policies.predict(rows, self.learned.tensors)
        return rows[:, 0] if self.policy == "recency" else policies.mixed(rows)

    def _values(self, items: Sequence[Item], room: int) -> ranking.Scores:
        """Returns the values. The knapsack ranks by value per byte, so a priority is multiplied by size."""
        rows, sizes = features(items, self._events, self._asked), np.array([item.size for item in items])
        importance = self._importance(rows)
        if self.policy == "constrained":
            states = policies.observe(rows, importance, sizes, room)
            return np.multiply(policies.priority(self.learned.tensors, states), sizes)
        return np.multiply(importance, sizes) if self.policy == "recency" else importance

    def _is_hard(self, item: Item) -> bool:
        return any(rule.hard for rule in self._active_rules(item))

    def _active_rules(self, item: Item) -> list[Rule]:
        rules = (self.critical[index] for index in item.rules)
        return [rule for rule in rules if rule.applies(item, self._events, self._now)]

    def _insert(self, item: Item) -> None:
        self._items.append(item)
        self._free -= item.size

    def _remove(self, item: Item, reason: str) -> None:
        """Drops a deleted or outdated memory, which then no longer counts towards a rule's probability."""
        self._items = [other for other in self._items if other is not item]
        self._free += item.size
        for index in item.rules:
            self._matched[index] -= 1
        self._log("drop", item, reason)

    def _log(self, action: str, item: Item, reason: str) -> None:
        self.services.log(action, item.text[:_LOG_CHARS], reason)
        self.services.tally(action)

    def _log_violation(self, kind: str, text: str) -> None:
        self.services.log("violation", text, kind)
        self.services.tally("violations")
        self.services.tally(kind, fault=True)

    def _capacity(self, events: int) -> int:
        """Returns the bytes that the store may hold once so many events are written."""
        changes = (each.capacity for each in reversed(self.resize) if each.after < events)
        return _limit(next(changes, self.capacity), self.services.budget)

    @property
    def _overhead(self) -> int:
        """The most bytes that the store needs besides its memories. Valid only while it is empty."""
        return payload_bytes(self) + _ASKED_BYTES + _COUNTER_BYTES


def _utf8_size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _limit(capacity: int | None, budget: Budget) -> int:
    return min(size for size in (capacity, budget.external_bytes, sys.maxsize) if size is not None)
