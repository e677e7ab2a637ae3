"""A sliding-window KV cache with sinks, whose older keys and values are quantised.

    | sinks | quantised groups ... | residual | current token |

A query sees the groups that were due before it, even within a pass (`quantized_mask.py`), so only rounding
depends on the chunk size. Attention dequantises one layer at a time.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.forward_pass import ForwardPass
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.compression.quantization import Quantized
from memhorizon.backends.engine.compression.quantized_mask import QuantizedMask
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.core.engine import Tokens


@dataclass(kw_only=True)
class QuantizedCache(KVCache):
    """`layers` holds only the sinks and the residual. `positions` has every key."""

    bits: int
    group: int
    residual: int  # how many of the newest tokens are never quantised
    groups: int = 0
    quantized: dict[int, tuple[Quantized, Quantized]] = field(default_factory=dict)  # keys and values
    # The groups that the current pass quantises, and those that have then left the window.
    groups_added: int = 0
    groups_dropped: int = 0

    def fork(self) -> Self:
        fork = super().fork()
        fork.quantized = dict(self.quantized)
        return fork

    def settings(self) -> Hashable:
        return "quantized", self.window, self.sinks, self.bits, self.group, self.residual

    def pass_class(self) -> type[Any]:
        return QuantizingPass

    @property
    def first_exact(self) -> int:
        """The index of the first key after the sinks that is not quantised."""
        return self.sinks + self.groups * self.group

    def groups_due(self, keys: Tensor) -> Tensor:
        """Returns how many more groups are quantised once it holds so many keys."""
        return ((keys - self.first_exact - self.residual) // self.group).clamp(min=0)

    def evict(self, positions: Tensor) -> slice | Tensor:
        """Keeps all. The mask hides the keys that have left the window, until their whole group has."""
        self.positions = positions
        self.groups_added, self.groups_dropped = self._plan_groups()
        return slice(len(positions))

    def update(
        self, layer: int, key: Tensor, value: Tensor, keep: slice | Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the keys and values with every group dequantised, and the new groups exact as well."""
        exact, groups = super().update(layer, key, value, None), self.quantized.get(layer)
        due, dropped = self.groups_added, self.groups_dropped
        end, held = self.sinks + due * self.group, len(self.positions) - self.groups * self.group
        if due:
            keys, values = (
                Quantized.of(x[0, :, self.sinks : end], self.bits, self.group, by_channel=is_key)
                for x, is_key in zip(exact, (True, False), strict=True)
            )
            groups = (
                (groups[0].followed_by(keys), groups[1].followed_by(values)) if groups else (keys, values)
            )
            self.quantized[layer] = groups[0].without_first(dropped), groups[1].without_first(dropped)
        if keep is not None:
            key, value = (
                torch.cat([x[:, :, : min(self.sinks, held)], x[:, :, end:held]], dim=2) for x in exact
            )
            self.layers[layer] = key, value
        if not groups:
            return exact
        return self._with_groups(exact[0], groups[0]), self._with_groups(exact[1], groups[1])

    def after_pass(self, tokens: Tokens, hidden: Tensor, logits: Callable[[Tensor], Tensor]) -> None:
        first_kept = self.sinks + self.groups_dropped * self.group
        self.positions = torch.cat([self.positions[: self.sinks], self.positions[first_kept:]])
        self.groups += self.groups_added - self.groups_dropped

    def _plan_groups(self) -> tuple[int, int]:
        """Returns `groups_added` and `groups_dropped`, once `positions` has the pass's keys."""
        if not (due := int(self.groups_due(torch.tensor(len(self.positions))))):
            return 0, 0
        length = int(self.positions[self.first_exact]) + due * self.group + self.residual  # at the last one
        oldest_seen = length - ((self.window or 0) - self.sinks) + 1  # by the next token
        return due, max(0, oldest_seen - int(self.positions[self.sinks])) // self.group

    def _with_groups(self, exact: Tensor, groups: Quantized) -> Tensor:
        older = groups.dequantize(self.bits, exact.dtype)
        return torch.cat([exact[:, :, : self.sinks], older, exact[:, :, self.sinks :]], dim=2)


class QuantizingPass(ForwardPass):
    def __init__(self, cache: QuantizedCache, tree: ProbeTree) -> None:
        past = len(cache.positions)
        super().__init__(cache, tree)
        due = cache.group * cache.groups_due(past + self.tree_mask.trunk_ancestors())
        if repeated := cache.group * int(cache.groups_due(torch.tensor(past + tree.trunk))):
            self.mask = QuantizedMask(self.tree_mask, cache.first_exact, repeated, due)
