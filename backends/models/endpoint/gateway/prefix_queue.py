"""Orders requests so that those with a common prefix meet the server's prefix cache."""

import hashlib
import heapq
import json
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

from memhorizon.backends.models.endpoint.chat.window import message_line
from memhorizon.backends.models.endpoint.request import Request

T = TypeVar("T")
_SHORTEST = 4096  # characters; about the 1,024 tokens from which hosted APIs cache a prompt
_GROWTH = 4  # from one prefix to the next, so that a request waits for few others
_MAX_REMEMBERED = 4096  # prefixes; a server will have evicted older ones


def prefixes(request: Request) -> list[bytes]:
    """Returns hashes of ever longer starts of the prompt, in the order in which a template writes it."""
    text = json.dumps(request.tools) + "".join(map(message_line, request.messages))
    found, running, start, end = [], hashlib.blake2b(digest_size=12), 0, _SHORTEST
    while end <= len(text):
        running.update(text[start:end].encode(errors="replace"))
        found.append(running.digest())
        start, end = end, end * _GROWTH
    return found


@dataclass(order=True)
class Queued(Generic[T]):
    order: tuple[int, ...]
    item: T = field(compare=False)
    prefixes: list[bytes] = field(compare=False)


class PrefixQueue(Generic[T]):
    """A priority queue, in which a request waits while another is filling the cache with its prefix.

    Sent together, both would be prefilled and billed in full. The waiting ones then go before all others,
    while the server still holds the prefix. The caller holds a lock.
    """

    def __init__(self) -> None:
        self._ready: list[Queued[T]] = []
        self._filling: dict[bytes, Queued[T]] = {}
        self._held: dict[bytes, list[Queued[T]]] = defaultdict(list)
        self._cached: dict[bytes, None] = {}  # the oldest first
        self._numbers = count()

    def push(self, item: T, rank: int, prefixes: list[bytes]) -> None:
        heapq.heappush(self._ready, Queued((1, rank, next(self._numbers)), item, prefixes))

    def pop(self) -> Queued[T] | None:
        """Returns the next request to send, which must later be given to `done`."""
        while self._ready:
            queued = heapq.heappop(self._ready)
            if busy := next((prefix for prefix in queued.prefixes if prefix in self._filling), None):
                self._held[busy].append(queued)
                continue
            self._filling |= {prefix: queued for prefix in queued.prefixes if prefix not in self._cached}
            return queued
        return None

    def done(self, queued: Queued[T]) -> None:
        """Releases those that waited, even if it failed, or they would each wait out an outage in turn."""
        for prefix in queued.prefixes:
            self._cached.pop(prefix, None)
            self._cached[prefix] = None
            if self._filling.get(prefix) is queued:
                del self._filling[prefix]
                for held in self._held.pop(prefix, ()):
                    held.order = (0, *held.order[1:])
                    heapq.heappush(self._ready, held)
        while len(self._cached) > _MAX_REMEMBERED:
            del self._cached[next(iter(self._cached))]
