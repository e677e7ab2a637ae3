"""A sliding-window KV cache with sinks, whose older keys and values are quantised.

    | sinks | quantised groups ... | residual | current token |

A pass ends where a group is due, so what a query sees does not depend on the chunk size. Attention
dequantises one layer at a time.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.compression.quantization import Quantized
from memhorizon.core.engine import Tokens


@dataclass(kw_only=True)
class QuantizedCache(KVCache):
    """`layers` holds only the sinks and the residual. `positions` has every key."""

    bits: int
    group: int
    residual: int  # how many of the newest tokens are never quantised
    groups: int = 0
    quantized: dict[int, tuple[Quantized, Quantized]] = field(default_factory=dict)  # keys and values

    def fork(self) -> Self:
        fork = super().fork()
        fork.quantized = dict(self.quantized)
        return fork

    def settings(self) -> Hashable:
        return "quantized", self.window, self.sinks, self.bits, self.group, self.residual

    def max_append(self) -> int:
        return self.sinks + (self.groups + 1) * self.group + self.residual - len(self.positions)

    def evict(self, positions: Tensor) -> slice | Tensor:
        """Keeps all. The mask hides the keys that have left the window, until their whole group has."""
        self.positions = positions
        return slice(len(positions))

    def update(
        self, layer: int, key: Tensor, value: Tensor, keep: slice | Tensor | None
    ) -> tuple[Tensor, Tensor]:
        key, value = super().update(layer, key, value, None)
        if keep is not None:
            exact = len(self.positions) - self.groups * self.group
            self.layers[layer] = key[:, :, :exact].clone(), value[:, :, :exact].clone()
        if not self.groups:
            return key, value
        keys, values = self.quantized[layer]
        return self._with_groups(key, keys), self._with_groups(value, values)

    def after_pass(self, tokens: Tokens, hidden: Tensor, logits: Callable[[Tensor], Tensor]) -> None:
        if self.max_append():
            return
        oldest_seen = self.length - ((self.window or 0) - self.sinks) + 1  # by the next token
        dropped = max(0, oldest_seen - int(self.positions[self.sinks])) // self.group
        for layer, (key, value) in self.layers.items():
            (key, keys), (value, values) = (
                self._split(key, by_channel=True),
                self._split(value, by_channel=False),
            )
            if self.groups:
                old_keys, old_values = self.quantized[layer]
                keys, values = old_keys.followed_by(keys, dropped), old_values.followed_by(values, dropped)
            self.layers[layer], self.quantized[layer] = (key, value), (keys, values)
        self.groups += 1 - dropped
        first_kept = self.sinks + dropped * self.group
        self.positions = torch.cat([self.positions[: self.sinks], self.positions[first_kept:]])

    def _split(self, x: Tensor, *, by_channel: bool) -> tuple[Tensor, Quantized]:
        """Returns the tokens that stay exact, and the oldest group after the sinks, quantised."""
        sinks, group, residual = x.split([self.sinks, self.group, self.residual], dim=2)
        return torch.cat([sinks, residual], dim=2), Quantized.of(group[0], self.bits, by_channel=by_channel)

    def _with_groups(self, exact: Tensor, groups: Quantized) -> Tensor:
        older = groups.dequantize(self.bits, exact.dtype)
        return torch.cat([exact[:, :, : self.sinks], older, exact[:, :, self.sinks :]], dim=2)
