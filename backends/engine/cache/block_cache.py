"""The base of the caches from whose window tokens leave a block at a time.

    | sinks | slots | recent tokens ... | current token |      `window` keys in all

Attention treats the slots as sinks. A pass ends where the window is full, so what leaves it depends neither
on the chunk size nor on any later token.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.core.meter import Unmetered


class Method(tuple[Hashable, ...], Unmetered):
    """Identifies a method with its options. It holds nothing of a history, so it is not charged."""


@dataclass(kw_only=True)
class BlockCache(KVCache):
    """A KV cache whose `sinks` include its `slots`. A subclass drops `block` keys whenever it is full."""

    slots: int
    block: int
    method: Method | None = None  # None if its choices may depend on anything else

    def settings(self) -> Hashable:
        return self.method and (self.method, self.window, self.sinks, self.slots, self.block)

    def max_append(self) -> int:
        return self.capacity - len(self.positions)

    @property
    def capacity(self) -> int:
        return (self.window or 0) - 1  # the window includes the token that is being read

    @property
    def first_slot(self) -> int:
        return self.sinks - self.slots

    @property
    def is_full(self) -> bool:
        return len(self.positions) == self.capacity
