"""Arranges requests in a tree by their common tokens, so that those are read once.

Requests share a branch if they start from the same keys, and their caches would keep the same ones. Until its
window is full a cache evicts nothing, so there every window and number of sinks shares with every other.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.probe_tree import common_prefix_length
from memhorizon.core.engine import Probe, Request, Tokens


class PlacedProbe(NamedTuple):
    fork: int  # the number of its request's tokens before it
    request: Request[KVCache]
    number: int  # among that request's probes
    probe: Probe


class _Member:
    """A request on its way through the tree."""

    def __init__(self, request: Request[KVCache]) -> None:
        self.request, state = request, request.state
        self.tokens = list(request.tokens)
        self.probes = deque(
            PlacedProbe(len(self.tokens) - probe.from_end, request, number, probe)
            for number, probe in enumerate(request.probes)
        )
        self.settings: Hashable = state.settings() or id(request)
        self._dense_until = 0  # so many of its tokens come out as in a cache without a window
        if _has_every_key(state) and state.window is None:
            self._dense_until = sys.maxsize
        elif _has_every_key(state):
            first_fork = self.probes[0].fork if self.probes else sys.maxsize  # a probe may fill the window
            self._dense_until = min((state.window or 0) - 1 - state.length, first_fork)

    def settings_at(self, position: int) -> Hashable:
        """Returns the settings that it needs from here on, or None while those of `dense` will do."""
        return None if position < self._dense_until else self.settings

    def next_change(self, position: int) -> int:
        return self._dense_until if position < self._dense_until else sys.maxsize

    def convert(self, cache: KVCache) -> KVCache:
        """Returns a fork of the cache, with this request's own window and sinks."""
        fork = cache.fork()
        fork.window, fork.sinks = self.request.state.window, self.request.state.sinks
        return fork


@dataclass(frozen=True)
class Chunk:
    """What one pass reads of a branch: tokens from `start` on, and probes that fork among them."""

    start: int
    tokens: Tokens
    probes: list[PlacedProbe]

    @property
    def forked_probes(self) -> list[Probe]:
        end = self.start + len(self.tokens)
        return [replace(each.probe, from_end=end - each.fork) for each in self.probes]


class Branch:
    """A run of tokens that some requests have in common, with their probes along it."""

    def __init__(self, parent: KVCache, members: Sequence[_Member], start: int) -> None:
        self._members, self._position = members, start
        self._tokens = members[0].tokens
        # The first and the last in order have the least in common.
        rests = [member.tokens[start:] for member in members]
        first, last = min(rests), max(rests)
        self._end = start + (len(first) if first == last else common_prefix_length(first, last))
        if are_alike := len({member.settings for member in members}) == 1:
            self.cache = members[0].convert(parent)
        else:  # they share only for as long as they evict nothing
            self.cache = replace(parent.fork(), window=None, sinks=0)
            self._end = min(self._end, *(member.next_change(start) for member in members))
        probes = []
        for member in members:
            is_own = are_alike or member.request.state.window is None
            while is_own and member.probes and member.probes[0].fork <= self._end:
                probes.append(member.probes.popleft())
        self._probes = deque(sorted(probes, key=lambda each: each.fork))
        self.longest_reply = max((each.probe.limit for each in probes if each.probe.decoder), default=0)

    @property
    def requests(self) -> list[Request[KVCache]]:
        return [member.request for member in self._members]

    @property
    def is_done(self) -> bool:
        return self._position == self._end and not self._probes

    @property
    def tokens_left(self) -> int:
        return self._end - self._position

    def next_chunk(self, room: int, max_decoders: int, *, is_alone: bool) -> Chunk:
        """Takes up to `room` tokens with their probes. A longer probe is taken only into an empty pass.

        A cache may change after `max_append` tokens, so a probe there waits for the next pass.
        """
        start = end = self._position
        stop, whole = start + self.cache.max_append(), room
        taken: list[PlacedProbe] = []
        seen: set[Hashable] = set()  # an equal probe adds no token
        while room > 0 and max_decoders > 0:
            fork = self._probes[0].fork if self._probes else self._end
            step = min(fork - end, room, stop - end)
            end, room = end + step, room - step
            if not self._probes or end < fork or end == stop:
                break
            probe = self._probes[0].probe
            if (key := (fork, probe.prompt, probe.options)) not in seen:
                size = len(probe.prompt) + sum(len(option) - 1 for option in probe.options)
                if size > room and not (is_alone and room == whole):
                    break
                seen.add(key)
                room, max_decoders = room - size, max_decoders - (probe.decoder is not None)
            taken.append(self._probes.popleft())
        self._position = end
        return Chunk(start, self._tokens[start:end], taken)

    def finish(self) -> Iterator["Branch"]:
        """Gives the requests that end here their state, and yields the branches of the others."""
        end = self._end
        following: dict[Hashable, list[_Member]] = defaultdict(list)
        for member in self._members:
            if end < len(member.tokens):
                following[member.settings_at(end), member.tokens[end]].append(member)
            elif member.probes:
                following[member.settings, None].append(member)
            elif member.request.keeps_state:
                member.request.state.become(member.convert(self.cache))
        return (Branch(self.cache, members, end) for members in following.values())


def root_branches(requests: Sequence[Request[KVCache]]) -> list[Branch]:
    by_start: dict[Hashable, list[_Member]] = defaultdict(list)
    for member in map(_Member, requests):
        state = member.request.state
        by_start[state.content, state.length, state.prompt_tokens, member.settings_at(0)].append(member)
    return [Branch(members[0].request.state, members, 0) for members in by_start.values()]


def _has_every_key(cache: KVCache) -> bool:
    return type(cache) is KVCache and len(cache.positions) == cache.length and not cache.prompt_tokens
