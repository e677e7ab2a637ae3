"""Divides a bundle's histories into waves, each of which is open at once and fits in memory."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from memhorizon.tasks.planning.bundling import shard_of, stream_of
from memhorizon.tasks.runner.job_player import JobPlayer

_MAX_HISTORIES = 1024
_MAX_STORED_TOKENS = 8_000_000  # of the histories that have stores, whose contents are in the host's memory


class History(NamedTuple):
    player: JobPlayer
    number: int


class _Size(NamedTuple):
    keys: int = 0
    stored_tokens: int = 0
    histories: int = 0


# What stays in one wave if it fits, from the largest unit to the smallest. Twins are neighbours.
_UNITS: tuple[Callable[[History], Hashable], ...] = (
    lambda each: (shard_of(each.player.job), each.number // 2),
    lambda each: stream_of(each.player.job),
    lambda each: each.number,
    id,
)


def split_into_waves(players: Sequence[JobPlayer], max_keys: int) -> Iterator[list[History]]:
    """`max_keys` limits the KV caches of a wave. Systems that share a stream share its cache too."""
    limit = _Size(max_keys, _MAX_STORED_TOKENS, _MAX_HISTORIES)
    histories = [History(player, number) for player in players for number in range(player.histories)]
    wave: list[History] = []
    used = _Size()
    for unit in _fitting_units(histories, limit, 0):
        size = _size(unit)
        if wave and not _fits(total := _Size(*map(sum, zip(used, size, strict=True))), limit):
            yield wave
            wave = []
        used = total if wave else size
        wave += unit
    if wave:
        yield wave


def _fitting_units(histories: Sequence[History], limit: _Size, depth: int) -> Iterator[list[History]]:
    units: dict[Hashable, list[History]] = defaultdict(list)
    for history in histories:
        units[_UNITS[depth](history)].append(history)
    for unit in units.values():
        size = _size(unit)
        # One stream's cache is as large for one system as for all that share it.
        is_least = depth == 2 and _fits(size._replace(keys=0), limit)
        if _fits(size, limit) or is_least or len(unit) == 1:
            yield unit
        else:
            yield from _fitting_units(unit, limit, depth + 1)


def _size(histories: Sequence[History]) -> _Size:
    keys, stored = dict[Hashable, int](), 0
    for player, group in groupby(histories, key=lambda each: each.player):
        job, work, numbers = player.job, player.job.shard.work, [each.number for each in group]
        stream, tokens = stream_of(job), work.stream_tokens // max(1, work.histories)
        # The oracle has no window, but it reads only the evidence.
        held = job.budget.window if job.system.oracle else stream.window or tokens
        keys |= {(stream, number): min(tokens, held) for number in numbers}
        stored += tokens * len(numbers) if job.system.stores else 0
    return _Size(sum(keys.values()), stored, len(histories))


def _fits(size: _Size, limit: _Size) -> bool:
    return all(used <= most for used, most in zip(size, limit, strict=True))
