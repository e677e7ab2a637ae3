"""The edges of the graph, the times at which they held, and walks along them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TypeAlias

from memhorizon.backends.stores.common.periods import Period, format_day
from memhorizon.backends.stores.common.text import content_words

Entity: TypeAlias = str  # a name's normalized words, so "The Louvre" and "louvre" are one entity
_MAX_NAME_WORDS = 8
_REPEATS_SHOWN = 2


def entity(name: str) -> Entity:
    return " ".join(content_words(name)) or name


def wording_of(fact: str) -> str:
    """Leaves out only case and articles, since a tense, a sign or a symbol can make it another fact."""
    return " ".join(word for word in fact.casefold().split() if word not in ("a", "an", "the"))


def possible_names(text: str) -> set[Entity]:
    """Returns each run of the text's words, as the entity that it would name."""
    words = content_words(text)
    spans = ((start, start + size) for start in range(len(words)) for size in range(1, _MAX_NAME_WORDS + 1))
    return {" ".join(words[start:end]) for start, end in spans}


@dataclass(eq=False)
class Edge:
    subject: Entity
    object: Entity
    wording: str  # as `wording_of` gives it
    since: date | None  # None if nobody said when it began
    until: date | None
    learnt: date | None
    superseded_by: "Edge | None" = None
    repeated: list[date] = field(default_factory=list)  # the later days on which it was said

    @property
    def start(self) -> date | None:
        return self.since or self.learnt

    @property
    def end(self) -> date | None:
        superseded = self.superseded_by.start if self.superseded_by else None
        return min((day for day in (self.until, superseded) if day), default=None)

    def is_open(self, day: date | None) -> bool:
        """Whether nothing has superseded it, and any end that was stated is after this day."""
        return not self.superseded_by and (not self.until or bool(day and self.until > day))

    def holds(self, now: datetime | None) -> bool:
        """An update that is dated after `now` has not yet ended it, and does not hold itself."""
        if self.since and now and self.since > now.date():
            return False
        if self.end and now:
            return self.end > now.date()
        return not (self.until or self.superseded_by)

    def held_during(self, period: Period) -> bool:
        if self.superseded_by and not self.end:
            return False
        return (self.since or date.min) < period.end and (self.end or date.max) > period.start

    def validity(self) -> str:
        """Words its times for a note, whose own stamp is the day on which it was learnt."""
        bounds = [f"since {format_day(self.since)}"] if self.since and self.since != self.learnt else []
        if self.end:
            bounds.append(f"until {format_day(self.end)}")
        elif self.superseded_by:
            bounds.append("no longer")
        bounds += [f"said again on {format_day(day)}" for day in self.repeated[-_REPEATS_SHOWN:]]
        return f" ({', '.join(bounds)})" if bounds else ""


def shortest_paths(edges: Mapping[int, Edge], starts: Iterable[Entity], hops: int) -> dict[int, list[int]]:
    """Returns, for each edge within so many hops, the edges that lead to it and then itself.

    An edge can be walked in either direction.
    """
    touching = defaultdict(list)
    for index, edge in edges.items():
        touching[edge.subject].append(index)
        touching[edge.object].append(index)
    to_entity: dict[Entity, list[int]] = {name: [] for name in sorted(starts) if name in touching}
    frontier, paths = list(to_entity), dict[int, list[int]]()
    for _ in range(hops):
        found = [(name, index) for name in frontier for index in touching[name]]
        frontier = []
        for name, index in found:
            paths.setdefault(index, [*to_entity[name], index])
            for other in (edges[index].subject, edges[index].object):
                if other not in to_entity:
                    to_entity[other] = paths[index]
                    frontier.append(other)
    return paths
