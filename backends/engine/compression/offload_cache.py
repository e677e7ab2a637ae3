"""A KV cache that offloads the blocks that leave its window, and the pass in which queries fetch them back.

The slots are the room for the fetched blocks. Until the window first fills, they hold the stream's start.
Offloaded keys all lie at the last slot's position, so a fetched key seems just older than a full window's
recent tokens.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from memhorizon.backends.engine.attention import kernels
from memhorizon.backends.engine.attention.forward_pass import ForwardPass
from memhorizon.backends.engine.attention.weights import row_slices
from memhorizon.backends.engine.cache.block_cache import BlockCache
from memhorizon.backends.engine.cache.kv_cache import KVCache, select_kv
from memhorizon.backends.engine.compression.offloaded_blocks import OffloadedBlocks
from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.backends.engine.transfer import to_device
from memhorizon.core.engine import Tokens


@dataclass(kw_only=True)
class OffloadCache(BlockCache):
    """`slots` is a multiple of `block`."""

    representatives: int
    # By layer. `attention` is the [kv heads, keys after the true sinks] weight that each key has received.
    attention: dict[int, Tensor] = field(default_factory=dict)
    offloaded: dict[int, OffloadedBlocks] = field(default_factory=dict)

    def fork(self) -> Self:
        fork = super().fork()
        fork.attention, fork.offloaded = dict(self.attention), dict(self.offloaded)
        return fork

    def pass_class(self) -> type[Any]:
        return FetchingPass

    def record(self, layer: AttentionLayer, received: Tensor) -> None:
        """Adds the [kv heads, keys] weights that a pass's trunk gave, and offloads if the window is full."""
        received, before = received[:, self.first_slot :].clone(), self.attention.get(layer.index)
        if before is not None:
            received[:, : before.shape[1]] += before
        self.attention[layer.index] = received
        if self.is_full:
            self._offload(layer)

    def after_pass(self, tokens: Tokens, hidden: Tensor, logits: Callable[[Tensor], Tensor]) -> None:
        if self.is_full:
            self.positions = self._without_block(self.positions, 0, self.sinks)

    def _offload(self, layer: AttentionLayer) -> None:
        """Offloads the window's oldest block, and the first time the slots' tokens too."""
        (key, value), attention = self.layers[layer.index], self.attention[layer.index]
        earlier, end = self.offloaded.get(layer.index), self.sinks + self.block
        start = self.sinks if earlier else self.first_slot
        keys = key[0, :, start:end].float()
        keys = layer.rope.rotation(self.sinks - 1 - self.positions[start:end], like=keys)(keys).to(key)
        parts = (
            keys,
            value[0, :, start:end].clone(),
            attention[:, start - self.first_slot : end - self.first_slot],
        )
        keys, values, received = (part.unflatten(1, (-1, self.block)) for part in parts)
        blocks = OffloadedBlocks.of(keys, values, received, self.representatives)
        self.offloaded[layer.index] = earlier.followed_by(blocks) if earlier else blocks
        self.layers[layer.index] = (
            self._without_block(key, 2, self.sinks),
            self._without_block(value, 2, self.sinks),
        )
        self.attention[layer.index] = self._without_block(attention, 1, self.slots)

    def _without_block(self, x: Tensor, dim: int, start: int) -> Tensor:
        before, _, after = x.tensor_split([start, start + self.block], dim=dim)
        return torch.cat([before, after], dim=dim)


class FetchingPass(ForwardPass):
    """Attention in which each query sees its own choice of blocks in the slots.

    A fork keeps the blocks that its last token chose.
    """

    cache: OffloadCache

    def __init__(self, cache: OffloadCache, tree: ProbeTree) -> None:
        past = cache.positions
        super().__init__(cache, tree)
        own, widening = self.positions[:, None], torch.tensor(tree.prompt_tokens)[:, None]
        rows, positions = torch.arange(len(own)), torch.cat([past, self.positions])
        is_ancestor = (rows <= rows[:, None]) & (rows[:, None] < torch.tensor(tree.ends))
        is_ancestor = torch.nn.functional.pad(is_ancestor, (len(past), 0), value=True)
        is_sink = positions < cache.sinks
        shift = (own - cache.capacity - widening).clamp(min=0)
        # [queries, keys], on the host
        self._distances = own - positions - shift * is_sink
        self._visible = is_ancestor & (is_sink | (own - positions <= cache.capacity - cache.sinks + widening))
        self._sink_shift, self._sink_index = shift[:, 0], is_sink.nonzero().flatten()
        self._biases: dict[tuple[int | None, torch.device], Tensor] = {}
        self._fork_rows: list[tuple[KVCache, int, Tensor]] = []

    def fork(self, row: int) -> KVCache:
        fork = super().fork(row)
        self._fork_rows.append((fork, row, self._visible[row].nonzero().flatten()))
        return fork

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        cache, held = self.cache, len(self.cache.positions)
        key, value = cache.update(layer.index, key, value, slice(held) if self.trunk else None)
        _, heads, tokens, dim = query.shape
        query = query.unflatten(1, (key.shape[1], -1))  # [1, kv heads, group, tokens, dim]
        shifted = layer.rope.rotation(-self._sink_shift, like=query)(query)
        self._fill_forks(layer, shifted, key, value)

        outputs, received = [], key.new_zeros(key.shape[1], held, dtype=torch.float32)
        for rows in row_slices(tokens, heads * key.shape[2] + key.shape[1] * cache.slots * dim):
            output, weights = self._attend_rows(layer, rows, query, shifted, key, value)
            outputs.append(output)
            received += weights[0, :, :, : max(0, self.trunk - rows.start), :held].sum(dim=(1, 2))
        if self.trunk:
            cache.record(layer, received)
        return torch.cat(outputs, dim=3).flatten(1, 2).transpose(1, 2)

    def _attend_rows(
        self, layer: AttentionLayer, rows: slice, query: Tensor, shifted: Tensor, key: Tensor, value: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the output of some rows, and their weights on the keys that they did not fetch."""
        shifted, sinks = shifted[..., rows, :], to_device(self._sink_index, key.device)
        scores = kernels.attention_scores(query[..., rows, :], key, layer.scale)
        scores[..., sinks] = kernels.attention_scores(shifted, key[:, :, sinks], layer.scale)
        bias, slots = self._bias(layer, key.device)[rows], slice(self.cache.first_slot, self.cache.sinks)
        if not (fetched := self._fetch(layer, shifted)):
            weights = kernels.attention_weights(layer, scores, bias)
            return kernels.weighted_values(weights, value), weights
        scores[0, ..., slots] = torch.einsum("hgrd,hrkd->hgrk", shifted[0] * layer.scale, fetched[0])
        weights = kernels.attention_weights(layer, scores, bias)
        from_blocks = torch.einsum("hgrk,hrkd->hgrd", weights[0, ..., slots].to(value.dtype), fetched[1])
        weights[..., slots] = 0
        return kernels.weighted_values(weights, value) + from_blocks, weights

    def _fetch(self, layer: AttentionLayer, shifted: Tensor) -> tuple[Tensor, Tensor] | None:
        blocks = self.cache.offloaded.get(layer.index)
        return blocks.fetch(shifted[0], self.cache.slots // self.cache.block) if blocks else None

    def _fill_forks(self, layer: AttentionLayer, shifted: Tensor, key: Tensor, value: Tensor) -> None:
        for fork, row, keys in self._fork_rows:
            fork.layers[layer.index] = own = select_kv(key, value, to_device(keys, key.device))
            for part, fetched in zip(
                own, self._fetch(layer, shifted[..., row : row + 1, :]) or (), strict=False
            ):
                part[0, :, self.cache.first_slot : self.cache.sinks] = fetched[:, 0]

    def _bias(self, layer: AttentionLayer, device: torch.device) -> Tensor:
        if (kind := (layer.sliding_window, device)) not in self._biases:
            visible = self._visible
            if layer.sliding_window:
                visible = visible & (self._distances < layer.sliding_window)
            self._biases[kind] = kernels.additive_bias(to_device(visible, device), torch.float32)
        return self._biases[kind]
