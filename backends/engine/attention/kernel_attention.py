"""Gives the attention kernel one pass: its tables, copied to each GPU once, and the sinks' query."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.key_ranges import KeyRanges
from memhorizon.backends.engine.gpu import attention_kernel
from memhorizon.backends.engine.gpu.attention_kernel import Tables
from memhorizon.backends.engine.gpu.layer_kernels import norm_and_rope
from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.backends.engine.model.rope import Rope, Rotation, rope_cos_sin
from memhorizon.backends.engine.transfer import to_device

RangesOf: TypeAlias = Callable[[int | None], KeyRanges]  # takes a layer's own sliding window


class KernelAttention:
    def __init__(self, sink_shift: Tensor) -> None:
        """`sink_shift` is how far each query is rotated back for the sinks."""
        self._sink_shift = sink_shift if sink_shift.any() else None
        self._tables: dict[Hashable, Tables] = {}
        self._rotations: dict[Hashable, Rotation] = {}

    def attend(
        self, layer: AttentionLayer, ranges: RangesOf, query: Tensor, key: Tensor, value: Tensor
    ) -> Tensor:
        """Takes [1, heads, tokens, dim] and [batch, kv heads, keys, dim]. Returns [1, tokens, heads, dim]."""
        query = query[0].transpose(0, 1).contiguous()
        group = query.shape[1] // key.shape[1]
        if (kind := (layer.sliding_window, group, key.shape[1], query.device)) not in self._tables:
            tile = attention_kernel.block_sizes(query.device, query.dtype, group).rows // group
            self._tables[kind] = _tables(ranges(layer.sliding_window), tile, key.shape, query.device)
        sink_query = self._sink_query(layer.rope, query)
        return attention_kernel.attend(
            layer, self._tables[kind], query, sink_query, key.contiguous(), value.contiguous()
        )[None]

    def _sink_query(self, rope: Rope, query: Tensor) -> Tensor:
        if self._sink_shift is None:
            return query
        if (kind := (rope, query.shape, query.device)) not in self._rotations:
            self._rotations[kind] = _rotation(rope, -self._sink_shift, query)
        return self._rotations[kind](query).contiguous()


def _rotation(rope: Rope, offsets: Tensor, like: Tensor) -> Rotation:
    if rope.interleaved or 2 * len(rope.frequencies) != like.shape[-1]:
        return rope.rotation(offsets[:, None], like)
    cos, sin = (
        to_device(part.to(like.dtype), like.device) for part in rope_cos_sin(offsets, rope.frequencies)
    )
    return lambda x: norm_and_rope(x, cos, sin)


def _tables(ranges: KeyRanges, tile: int, key_shape: Sequence[int], device: torch.device) -> Tables:
    """Cuts each stream's queries into tiles of up to so many tokens."""
    _, kv_heads, columns, _ = key_shape
    tiles, token = [], 0
    for count, first_key in ranges.streams:
        row, column = divmod(first_key, columns)
        vector = row * kv_heads * columns + column
        tiles += [(token + at, min(tile, count - at), vector, first_key) for at in range(0, count, tile)]
        token += count
    queries, keys = to_device(ranges.queries, device), to_device(ranges.keys, device)
    return Tables(to_device(torch.tensor(tiles), device), queries, keys, ranges.most_keys)
