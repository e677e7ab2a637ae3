"""Measures a log's histories, so that a user sees which distances their own traffic reaches."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from memhorizon.tasks.datasets.logs.histories import LogHistory

CHARACTERS_PER_TOKEN = 4  # an estimate for English, since no model is named
_PERCENTILES = {"shortest": 0, "median": 50, "90th percentile": 90, "99th percentile": 99, "longest": 100}
_SHORTEST_DISTANCE = 256


@dataclass
class Lengths:
    """The lists have an item for each history, in ascending order."""

    tokens: list[int] = field(default_factory=list)
    messages: list[int] = field(default_factory=list)
    conversations: int = 0
    users: int = 0
    earliest: datetime | None = None
    latest: datetime | None = None


def measure_lengths(histories: Iterable[LogHistory]) -> Lengths:
    lengths = Lengths()
    for history in histories:
        messages = [message for each in history.conversations for message in each.messages]
        lengths.tokens.append(-(-sum(len(message.text) for message in messages) // CHARACTERS_PER_TOKEN))
        lengths.messages.append(len(messages))
        lengths.conversations += len(history.conversations)
        lengths.users += history.user is not None
        ends = (time for each in history.conversations for time in (each.time, each.messages[-1].time))
        if times := [time for time in (lengths.earliest, lengths.latest, *ends) if time]:
            lengths.earliest, lengths.latest = min(times), max(times)
    lengths.tokens.sort()
    lengths.messages.sort()
    return lengths


def percentiles(ascending: Sequence[int]) -> dict[str, int]:
    """Returns nearest-rank percentiles, each of which is some history's own length."""
    ranks = {name: -(-percent * len(ascending) // 100) for name, percent in _PERCENTILES.items()}
    return {name: ascending[max(rank, 1) - 1] for name, rank in ranks.items()}


def count_reaching(ascending: Sequence[int]) -> dict[str, int]:
    """Returns how many histories are at least as long as each power of two, up to the first that none is."""
    counts: dict[str, int] = {}
    distance = _SHORTEST_DISTANCE
    while not counts or distance <= 2 * ascending[-1]:
        counts[str(distance)] = len(ascending) - bisect_left(ascending, distance)
        distance *= 2
    return counts
