"""Attention over a bounded cache for many tokens at once, equal to feeding them one by one.

With sinks (StreamingLLM, arXiv 2309.17453), positions count within the cache. A rotary score depends
only on the distance between query and key, so recent keys can keep the rotation of their true position
and need only a banded mask. Sinks must seem no farther than a full window, so their scores come from
a second copy of the query, turned back to position `window - 1`.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface
from transformers.models.llama.modeling_llama import rotate_half

from memhorizon.backends.readers.tree import Tree

IMPLEMENTATION = "memhorizon"


@dataclass
class Cache:
    """Tensors are replaced and never written to, so a fork shares them with its parent."""

    window: int | None
    sinks: int
    length: int = 0
    spare: int = 0  # the tokens of a fixed prompt among the keys, which widen the window
    positions: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # [1, kv heads, keys, dim] each

    def fork(self) -> Self:
        return replace(self, layers=dict(self.layers))

    def room(self, length: int) -> int:
        """The most tokens that one pass may add from this length on."""
        return sys.maxsize

    def absorb(self, tokens: Sequence[int], hidden: Tensor, logits: Callable[[Tensor], Tensor]) -> None:
        """Follows each pass that added tokens, with the last layer's output for them."""


def rotation(positions: Tensor, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """Cosines and sines as [positions, rotary dim]. Doubles keep them exact however long the stream is."""
    angles = (positions.double()[:, None] * frequencies).repeat(1, 2)
    return angles.cos(), angles.sin()


def turned(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Some models rotate only the first part of each vector."""
    part, rest = vectors[..., : cos.shape[-1]], vectors[..., cos.shape[-1] :]
    return torch.cat([part * cos + rotate_half(part) * sin, rest], dim=-1)


class Pass:
    """One trip of a tree of tokens through the layers. It adds the trunk's keys to the cache."""

    def __init__(self, cache: Cache, tree: Tree, frequencies: Tensor, like: Tensor) -> None:
        self.cache = cache
        self.trunk = tree.trunk
        self.positions = cache.length + torch.tensor(tree.depths)  # [queries]
        key_positions = torch.cat([cache.positions, self.positions])  # [keys]
        self._kept_positions = key_positions[: len(cache.positions) + tree.trunk]
        self._key_positions = key_positions
        self._kept: Tensor | None = None
        self._forks: list[tuple[Cache, Tensor]] = []
        self._spare = spare = cache.spare + torch.tensor(tree.spare)  # [queries]
        self._masks: dict[int | None, tuple[Tensor, Tensor]] = {}
        self._sink_turn: tuple[Tensor, Tensor] | None = None

        rows = torch.arange(len(tree.tokens), device=like.device)
        ends = torch.tensor(tree.ends, device=like.device)
        ancestors = (rows <= rows[:, None]) & (rows[:, None] < ends)
        self._visible = torch.cat([ancestors.new_ones(len(rows), len(cache.positions)), ancestors], dim=1)
        queries, keys = (
            self.positions.to(like.device, torch.int32),
            key_positions.to(like.device, torch.int32),
        )
        self._distance = queries[:, None] - keys  # [queries, keys]

        if cache.window is not None:
            recent = cache.window - cache.sinks
            sinks = (keys < cache.sinks).nonzero().flatten()
            # They come first unless a probe starts among them, and a slice is much quicker than an index.
            self._sinks = slice(len(sinks)) if (keys[: len(sinks)] < cache.sinks).all() else sinks
            back = (self.positions - (cache.window - 1 + spare)).clamp(min=0)
            self._visible &= (keys < cache.sinks) | (self._distance < (recent + spare).to(keys)[:, None])
            if cache.sinks and back.any():
                self._distance[:, self._sinks] -= back.to(self._distance)[:, None]
                cos, sin = rotation(-back, frequencies)
                self._sink_turn = cos.to(like), sin.to(like)
            kept = self._kept_positions
            keep = (kept < cache.sinks) | (cache.length + tree.trunk - kept < recent + cache.spare)
            self._kept_positions, self._kept = kept[keep], keep.nonzero().flatten().to(like.device)

        self.keys_attended = int((self._visible.sum(dim=1).cpu() - spare).max())

    def fork(self, row: int) -> Cache:
        """A cache that goes on from this token. The pass fills it."""
        keys = self._visible[row].nonzero().flatten()
        length, spare = int(self.positions[row]) + 1, int(self._spare[row])
        cache = Cache(self.cache.window, self.cache.sinks, length, spare, self._key_positions[keys.cpu()])
        self._forks.append((cache, keys))
        return cache

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, sliding: int | None
    ) -> Tensor:
        """Takes rotated [1, heads or kv heads, tokens, dim] tensors and returns [1, tokens, heads, dim]."""
        past_key, past_value = self.cache.layers.get(layer, (key[:, :, :0], value[:, :, :0]))
        key, value = torch.cat([past_key, key], dim=2), torch.cat([past_value, value], dim=2)
        if self.trunk:
            self.cache.layers[layer] = self._keep(key), self._keep(value)
        for fork, keys in self._forks:
            fork.layers[layer] = key.index_select(2, keys), value.index_select(2, keys)

        _, heads, tokens, dim = query.shape
        # Heads that share their keys are folded into one longer run of queries, so no key is repeated.
        folded = (1, key.shape[1], -1, dim)
        mask, sink_mask = self._mask(sliding, query, key.shape[1])
        if self._sink_turn is not None:
            near = turned(query, *self._sink_turn) * scale
            scores = near.reshape(folded) @ key[:, :, self._sinks].transpose(2, 3)
            # The sinks' scores enter through the mask, so one fused softmax serves both kinds of key.
            mask[..., self._sinks] = scores.add_(sink_mask)
            key[:, :, self._sinks] = 0
        output = scaled_dot_product_attention(query.reshape(folded), key, value, attn_mask=mask, scale=scale)
        return output.reshape(1, heads, tokens, dim).transpose(1, 2)

    def finish(self) -> None:
        self.cache.positions = self._kept_positions
        self.cache.length += self.trunk

    def _keep(self, tensor: Tensor) -> Tensor:
        if self._kept is None:
            return tensor[:, :, : len(self._kept_positions)]
        return tensor.index_select(2, self._kept)

    def _mask(self, sliding: int | None, query: Tensor, kv_heads: int) -> tuple[Tensor, Tensor]:
        """The additive mask for layers with this sliding window of the model's own, and its sinks' part."""
        if sliding not in self._masks:
            visible = self._visible if sliding is None else self._visible & (self._distance < sliding)
            mask = query.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
            copies = 1 if self._sink_turn is None else kv_heads
            mask = mask.repeat(1, copies, query.shape[1] // kv_heads, 1)
            self._masks[sliding] = mask, mask if self._sink_turn is None else mask[..., self._sinks].clone()
        return self._masks[sliding]


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    scaling: float,
    stream_passes: Sequence[Pass],
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    # The layers' matrix products take all the passes' tokens at once. Attention keeps them apart.
    sizes = [len(step.positions) for step in stream_passes]
    outputs = [
        step.attend(module.layer_idx, q, k, v, scaling, sliding_window)
        for step, q, k, v in zip(
            stream_passes, *(x.split(sizes, dim=2) for x in (query, key, value)), strict=True
        )
    ]
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1), None


AttentionInterface.register(IMPLEMENTATION, _attention)
