"""The KV cache, and the eviction of keys that leave its sliding window (`KVCache.evict`).

`slot_cache.py` extends it to save some of those keys in slots, chosen by a policy that subclasses
`Eviction` in backends/contexts/slot_policy.py. Other subclasses are in engine/compression/.
"""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.core.engine import Tokens


@dataclass
class KVCache:
    """Each layer's keys and values. Tensors are replaced and never written to, so a fork shares them."""

    window: int | None  # the most keys that a query sees, its own included. None evicts nothing.
    sinks: int
    length: int = 0  # tokens so far, the evicted ones included
    prompt_tokens: int = 0  # keys of a fixed prompt, which widen the window
    positions: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))  # [keys]
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # [1, kv heads, keys, dim] each
    content: object = None  # replaced whenever tokens are added, so only forks share one

    def evict(self, positions: Tensor) -> slice | Tensor:
        """Keeps the sinks and the newest of the keys at `positions`, and returns their index for `update`."""
        if self.window is None:
            self.positions = positions
            return slice(len(positions))
        recent = self.window - self.sinks + self.prompt_tokens
        keep = (positions < self.sinks) | (self.length - positions < recent)
        self.positions = positions[keep]
        return keep.nonzero().flatten()

    def update(
        self, layer: int, key: Tensor, value: Tensor, keep: slice | Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the cached keys and values followed by the new ones, and caches those at `keep`."""
        past_key, past_value = self.layers.get(layer, (key[:, :, :0], value[:, :, :0]))
        key, value = torch.cat([past_key, key], dim=2), torch.cat([past_value, value], dim=2)
        if keep is not None:
            self.layers[layer] = select_kv(key, value, keep)
        return key, value

    def fork(self) -> Self:
        return replace(self, layers=dict(self.layers))

    def become(self, other: Self) -> None:
        """Takes the state of a cache with equal `settings`, which has read the same tokens in its place."""
        vars(self).update(vars(other.fork()))

    def settings(self) -> Hashable:
        """Returns all that decides what an empty cache keeps, or None if it must not share its prefill."""
        return (self.window, self.sinks) if type(self) is KVCache else None

    def pass_class(self) -> type[Any] | None:
        """Returns a subclass of `ForwardPass`, if the cache needs another mask or attention."""
        return None

    def max_append(self) -> int:
        """Returns the most tokens that the next pass may add."""
        return sys.maxsize

    def observe(self, layer: AttentionLayer, query: Tensor) -> None:
        """A hook for subclasses, called before `update` with the added tokens' [1, heads, tokens, dim]."""

    def after_pass(self, tokens: Tokens, hidden: Tensor, logits: Callable[[Tensor], Tensor]) -> None:
        """A hook for subclasses, called with the added tokens and their [tokens, hidden] output."""


def select_kv(key: Tensor, value: Tensor, index: slice | Tensor) -> tuple[Tensor, Tensor]:
    if isinstance(index, slice):
        return key[:, :, index], value[:, :, index]
    return key.index_select(2, index), value.index_select(2, index)
