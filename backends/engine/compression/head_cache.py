"""A KV cache in which each head of each layer fills its own slots.

Whenever the window is full, a policy scores every key afresh, and the oldest block competes with the slots.
The winners keep their order, and their keys are rotated to the slots' positions. All heads hold equally many
keys at the same positions, so one mask serves them all.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.weights import causal_weights, row_slices
from memhorizon.backends.engine.cache.block_cache import BlockCache
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.backends.engine.model.rope import Rope, Rotation
from memhorizon.core.engine import Tokens
from memhorizon.core.errors import require


class HeadPolicy(Protocol):
    """The part of `HeadEviction` that the cache calls."""

    @property
    def needs_attention(self) -> bool: ...

    @property
    def needs_summary(self) -> bool: ...

    def summarize(self, summary: tuple[Tensor, ...], queries: Tensor) -> tuple[Tensor, ...]: ...

    def score(self, layer: CachedLayer) -> Tensor: ...


class Statistics(NamedTuple):
    """What one layer holds for the policy, besides its keys and values."""

    attention: Tensor  # [kv heads, keys after the true sinks, or 0]
    queries: Tensor  # [heads, queries, dim], rotated to their true positions
    summary: tuple[Tensor, ...] = ()


@dataclass(kw_only=True)
class HeadCache(BlockCache):
    policy: HeadPolicy
    query_count: int  # how many of the latest queries it holds
    statistics: dict[int, Statistics] = field(default_factory=dict)  # by layer
    # These two are set only during a pass.
    _observed: tuple[AttentionLayer, Tensor] | None = None
    _has_nan: Tensor | None = None

    def fork(self) -> Self:
        fork = super().fork()
        fork.statistics = dict(self.statistics)
        return fork

    def observe(self, layer: AttentionLayer, query: Tensor) -> None:
        self._observed = layer, query[0]

    def update(
        self, layer: int, key: Tensor, value: Tensor, keep: slice | Tensor | None
    ) -> tuple[Tensor, Tensor]:
        key, value = super().update(layer, key, value, keep)
        if self._observed:
            (module, query), self._observed = self._observed, None
            self._record(module, query)
            if self.is_full:
                self._refill_slots(module)
        return key, value

    def after_pass(self, tokens: Tokens, hidden: Tensor, logits: Callable[[Tensor], Tensor]) -> None:
        if self.is_full:
            has_nan, self._has_nan = self._has_nan, None
            require(
                not has_nan, "an eviction policy must give no NaN; if the keys overflow, widen model.dtype"
            )
            self.positions = torch.cat([torch.arange(self.sinks), self.positions[self.sinks + self.block :]])

    def _record(self, layer: AttentionLayer, query: Tensor) -> None:
        """Adds the [heads, tokens, dim] queries of the newest keys to the layer's statistics."""
        key = self.layers[layer.index][0][0]
        empty = Statistics(key.new_zeros(len(key), 0, dtype=torch.float32), query[:, :0])
        attention, queries, summary = self.statistics.get(layer.index, empty)
        if self.policy.needs_attention:
            received = self._attention_received(layer, query, key)[:, self.first_slot :]
            attention = received + torch.nn.functional.pad(
                attention, (0, received.shape[1] - attention.shape[1])
            )
        queries = torch.cat([queries, query], dim=1) if self.query_count else queries
        queries = queries[:, max(0, queries.shape[1] - self.query_count) :].clone()
        # The sinks' queries are outliers.
        if self.policy.needs_summary and (count := min(query.shape[1], self.length - self.first_slot)) > 0:
            latest = query[:, -count:].float()
            unrotated = layer.rope.rotation(-self.positions[-count:], like=latest)(latest)
            summary = tuple(self.policy.summarize(summary, unrotated))
        self.statistics[layer.index] = Statistics(attention, queries, summary)

    def _attention_received(self, layer: AttentionLayer, query: Tensor, key: Tensor) -> Tensor:
        """Returns [kv heads, keys] weights, summed over the queries and averaged over each group of heads."""
        heads, tokens, _ = query.shape
        received = key.new_zeros(key.shape[:2], dtype=torch.float32)
        for rows in row_slices(tokens, heads * key.shape[1]):
            end = key.shape[1] - tokens + rows.stop
            seen = key[:, :end], self.positions[:end]
            weights = causal_weights(layer, query[:, rows], *seen, self.sinks, self.capacity + 1)
            received[:, :end] += weights.sum(dim=2).mean(dim=1)
        return received

    def _refill_slots(self, layer: AttentionLayer) -> None:
        """Drops each head's `block` lowest-ranked keys among the slots and the window's oldest block."""
        first, end = self.first_slot, self.sinks + self.block
        cached = self._cached_layer(layer)
        winners = self._scores(cached)[:, first:end].argsort(stable=True)[:, self.block :]  # ties: the newer
        winners = winners.sort().values
        index = winners[..., None]

        # By way of position 0, since the winners' own offsets are known only on the device.
        key, value = self.layers[layer.index]
        unrotated = _rotation(layer.rope, -first, -end, key.device)(cached.keys[:, first:end])
        slot_keys = _rotation(layer.rope, first, self.sinks, key.device)(unrotated.take_along_dim(index, 1))
        slot_values = value[0, :, first:end].take_along_dim(index, 1)
        self.layers[layer.index] = (
            torch.cat([key[:, :, :first], slot_keys.to(key)[None], key[:, :, end:]], dim=2),
            torch.cat([value[:, :, :first], slot_values[None], value[:, :, end:]], dim=2),
        )
        if self.policy.needs_attention:
            held = self.statistics[layer.index]
            attention = torch.cat(
                [held.attention.gather(1, winners), held.attention[:, end - first :]], dim=1
            )
            self.statistics[layer.index] = held._replace(attention=attention)

    def _cached_layer(self, layer: AttentionLayer) -> CachedLayer:
        """Returns the layer in float32, with its recent keys and queries rotated back to follow the slots."""
        key, value = (part[0].float() for part in self.layers[layer.index])
        attention, queries, summary = self.statistics[layer.index]
        back = layer.rope.rotation(torch.tensor([self.capacity - self.length]), like=key)
        key = torch.cat([key[:, : self.sinks], back(key[:, self.sinks :])], dim=1)
        if self.policy.needs_attention:
            attention = torch.nn.functional.pad(attention, (self.first_slot, 0))
        return CachedLayer(layer, self.first_slot, key, value, attention, back(queries.float()), summary)

    def _scores(self, cached: CachedLayer) -> Tensor:
        heads, keys, _ = cached.keys.shape
        scores = torch.as_tensor(self.policy.score(cached)).to(cached.keys)
        require(
            scores.shape in ((heads, keys), (1, keys), (keys,)),
            f"an eviction policy must give [{heads}, {keys}] scores, one for each KV head and key, or "
            f"[{keys}] for all heads alike; it gave {list(scores.shape)}",
        )
        has_nan = scores.isnan().any()  # read after the pass, so that no layer waits for a GPU
        self._has_nan = has_nan if self._has_nan is None else has_nan | self._has_nan.to(has_nan.device)
        return scores.expand(heads, keys)


@functools.lru_cache(maxsize=64)
def _rotation(rope: Rope, start: int, stop: int, device: torch.device) -> Rotation:
    """Returns the float32 rotation by the offsets from `start` towards `stop`. Each refill reuses it."""
    offsets = torch.arange(start, stop, 1 if start < stop else -1)
    return rope.rotation(offsets, like=torch.empty(0, dtype=torch.float32, device=device))
