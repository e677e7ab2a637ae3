"""Attention over a bounded KV cache for a chunk of tokens, equal to decoding them one by one.

With attention sinks (StreamingLLM, arXiv 2309.17453), positions count within the cache. A RoPE score depends
only on the distance between query and key, so recent keys keep their true positions and need only a banded
mask. Sinks must seem no farther than a full window, so their scores come from a second copy of the query,
rotated back to position `window - 1`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from memhorizon.backends.engine.attention import kernels, mask
from memhorizon.backends.engine.cache.kv_cache import KVCache, select_kv
from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.backends.engine.model.rope import Rotation
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.backends.engine.transfer import to_device


@dataclass(frozen=True)
class _Block:
    """A span on a device, with its additive mask."""

    rows: slice
    keys: slice | Tensor
    bias: Tensor | None = None  # as `fused_attention` takes it
    sink_bias: Tensor | None = None  # [rows, sinks], since those columns of `bias` are overwritten


class ForwardPass:
    """The attention of one tree of tokens in every layer. It appends the tree's trunk to the cache."""

    def __init__(self, cache: KVCache, tree: ProbeTree) -> None:
        self.cache = cache
        self.trunk = tree.trunk
        self.tree_mask = mask.TreeMask(tree, cache)
        self.mask: mask.AttentionMask = self.tree_mask  # a subclass may give attention other keys
        self.positions = self.mask.positions  # [queries], on the host
        self.key_counts = self.tree_mask.key_counts()  # the same: how many keys each query sees
        self._shifts_sinks = bool(cache.sinks and self.mask.sink_shift.any())
        self._forks: list[tuple[KVCache, Tensor]] = []
        # What layers of one kind on one device share.
        self._blocks: dict[Hashable, list[_Block]] = {}
        self._rotations: dict[Hashable, Rotation] = {}
        self._indices: dict[Hashable, Tensor] = {}
        cache.length += tree.trunk
        cache.content = object() if tree.trunk else cache.content
        self._keep = cache.evict(self.mask.key_positions[: len(cache.positions) + tree.trunk])

    def fork(self, row: int) -> KVCache:
        """Returns a plain cache that continues from the token at `row`. It is filled as the layers run."""
        keys, prompt_tokens = self.mask.keys_of(row), int(self.mask.prompt_tokens[row])
        length, positions = int(self.positions[row]) + 1, self.mask.key_positions[keys]
        cache = KVCache(
            self.cache.window, self.cache.sinks, length, prompt_tokens, positions, content=object()
        )
        self._forks.append((cache, keys))
        return cache

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Takes [1, heads or kv heads, tokens, dim] after RoPE, and returns [1, tokens, heads, dim]."""
        key, value = self.update_cache(layer, query, key, value)
        _, heads, tokens, _ = query.shape
        query = query.unflatten(1, (key.shape[1], -1))  # [1, kv heads, group, tokens, dim]
        sink_scores = self._score_sinks(layer, query, key) if self._shifts_sinks else None
        output = query.new_empty(1, tokens, heads, value.shape[-1])
        for block in self._blocks_for(layer, query):
            sinks = None if sink_scores is None else sink_scores[..., block.rows, :]
            y = _attend_block(
                layer, block, query[..., block.rows, :], *select_kv(key, value, block.keys), sinks
            )
            output[:, block.rows] = y.flatten(1, 2).transpose(1, 2)
        return output

    def update_cache(
        self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Gives the cache and the forks their keys, and returns the cached ones followed by the tree's."""
        device, keep = query.device, self._keep
        if self.trunk:
            self.cache.observe(layer, query[:, :, : self.trunk])
        kept = keep if isinstance(keep, slice) else self._on(device, keep)
        key, value = self.cache.update(layer.index, key, value, kept if self.trunk else None)
        for fork, keys in self._forks:
            fork.layers[layer.index] = select_kv(key, value, self._on(device, keys))
        return key, value

    def _score_sinks(self, layer: AttentionLayer, query: Tensor, key: Tensor) -> Tensor:
        """Returns the sinks' scores, and zeroes their keys, so that the scores can enter through the mask."""
        if (kind := (layer.rope, query.device)) not in self._rotations:
            self._rotations[kind] = layer.rope.rotation(-self.mask.sink_shift, like=query)
        sinks = self._on(query.device, self.mask.sinks)
        sink_keys = key.index_select(2, sinks).mul_(layer.scale)
        key.index_fill_(2, sinks, 0)
        return self._rotations[kind](query) @ sink_keys[:, :, None].mT

    def _on(self, device: torch.device, index: Tensor) -> Tensor:
        if (key := (id(index), device)) not in self._indices:
            self._indices[key] = to_device(index, device)
        return self._indices[key]

    def _blocks_for(self, layer: AttentionLayer, query: Tensor) -> list[_Block]:
        if (kind := (layer.sliding_window, layer.is_plain, query.shape, query.device)) not in self._blocks:
            self._blocks[kind] = self._build_blocks(layer, query)
        return self._blocks[kind]

    def _build_blocks(self, layer: AttentionLayer, query: Tensor) -> list[_Block]:
        blocks: list[_Block] = []
        pattern = None
        for span in self.mask.spans(query.device, layer.sliding_window, may_be_causal=layer.is_plain):
            keys = span.keys if isinstance(span.keys, slice) else to_device(span.keys, query.device)
            if span.is_causal:
                blocks.append(_Block(span.rows, keys))
            elif span.pattern is not None and span.pattern == pattern:
                blocks.append(replace(blocks[-1], rows=span.rows, keys=keys))
            else:
                visible = self.mask.visible(span, layer.sliding_window, query.device)
                bias = kernels.additive_bias(visible, query.dtype)
                sink_bias = bias[:, : len(self.mask.sinks)]
                if layer.is_plain and self._shifts_sinks:
                    bias = bias.repeat(*query.shape[:3], 1, 1)
                elif layer.is_plain and bias.numel() <= mask.LARGEST_MASK:
                    bias = bias.repeat(1, 1, query.shape[2], 1, 1)
                blocks.append(_Block(span.rows, keys, bias, sink_bias))
            pattern = span.pattern
        return blocks


def _attend_block(
    layer: AttentionLayer,
    block: _Block,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sink_scores: Tensor | None,
) -> Tensor:
    bias = block.bias
    if bias is not None and not layer.is_plain:
        scores = kernels.attention_scores(query, key, layer.scale)
        if sink_scores is not None:
            scores[..., : sink_scores.shape[-1]] = sink_scores
        return kernels.weighted_values(kernels.attention_weights(layer, scores, bias), value)
    if sink_scores is not None and bias is not None and block.sink_bias is not None:
        # One fused softmax then serves both kinds of key.
        torch.add(sink_scores, block.sink_bias, out=bias[..., : sink_scores.shape[-1]])
    return kernels.fused_attention(query, key, value, bias, layer.scale)
