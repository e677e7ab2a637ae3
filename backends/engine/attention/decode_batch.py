"""Attention for many generations at once: one set of kernels a layer, however many there are."""

import functools
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from memhorizon.backends.engine.attention import kernels
from memhorizon.backends.engine.attention.key_ranges import KeyRanges, QueryRanges, oldest_positions
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.gpu.support import has_attention_kernel
from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.backends.engine.model.rope import Rotation
from memhorizon.backends.engine.transfer import to_device

if TYPE_CHECKING:
    from memhorizon.backends.engine.attention.kernel_attention import KernelAttention

_UNUSED = 2**40  # the position of an empty column, which is later than any query
_SPARE_COLUMNS = 32


class BatchCache:
    """The keys and values of several plain caches, padded to [batch, kv heads, columns, dim] in each layer.

    New keys are written in place. Those that leave a window are only masked, since a reply is short.
    """

    def __init__(self, caches: Sequence[KVCache]) -> None:
        """It empties the caches, a layer at a time, so that their keys are never all held twice."""
        self.counts = torch.tensor([len(cache.positions) for cache in caches])  # columns in use
        self.lengths = torch.tensor([cache.length for cache in caches])
        self.sinks = torch.tensor([cache.sinks for cache in caches])
        self.prompt_tokens = torch.tensor([cache.prompt_tokens for cache in caches])
        self.windows = torch.tensor([cache.window or _UNUSED for cache in caches]) + self.prompt_tokens
        positions = pad_sequence([cache.positions for cache in caches], True, _UNUSED)
        self.positions = pad(positions, (0, _SPARE_COLUMNS), value=_UNUSED)  # [batch, columns]
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}
        for layer in list(caches[0].layers):
            keys, values = zip(*(cache.layers.pop(layer) for cache in caches), strict=True)
            self.layers[layer] = self._stack(keys), self._stack(values)

    def _stack(self, parts: Sequence[Tensor]) -> Tensor:
        _, heads, _, dim = parts[0].shape
        stacked = parts[0].new_zeros(len(parts), heads, self.positions.shape[1], dim)
        for row, part in enumerate(parts):
            stacked[row, :, : part.shape[2]] = part[0]
        return stacked

    def __len__(self) -> int:
        return len(self.counts)

    def select(self, rows: Sequence[int]) -> None:
        """Keeps these rows, in this order. One that is named twice is copied."""
        index = torch.tensor(rows)
        for name in ("counts", "lengths", "sinks", "prompt_tokens", "windows", "positions"):
            setattr(self, name, getattr(self, name)[index])
        for layer, (key, value) in self.layers.items():
            on_device = to_device(index, key.device)
            self.layers[layer] = key.index_select(0, on_device), value.index_select(0, on_device)

    def drop_last(self, row: int, count: int) -> None:
        """Takes back a row's latest tokens, such as a draft that was wrong."""
        if count:
            self.counts[row] -= count
            self.lengths[row] -= count
            self.positions[row, int(self.counts[row]) :] = _UNUSED

    def reserve(self, columns: int) -> None:
        if columns > (held := self.positions.shape[1]):
            more = columns - held + max(_SPARE_COLUMNS, held // 8)
            self.positions = pad(self.positions, (0, more), value=_UNUSED)
            for layer, (key, value) in self.layers.items():
                self.layers[layer] = pad(key, (0, 0, 0, more)), pad(value, (0, 0, 0, more))


class DecodeStep:
    """The attention of one pass, in which each row of a batch reads `sizes[row]` more tokens, or none."""

    def __init__(self, cache: BatchCache, sizes: Sequence[int]) -> None:
        self._cache, self._sizes, self._width = cache, sizes, max(sizes)
        added, offsets = torch.tensor(sizes), torch.arange(self._width)
        self._is_token = offsets < added[:, None]  # [batch, width]
        rows, within = self._is_token.nonzero().unbind(1)  # [tokens] each
        self.positions = cache.lengths[rows] + within
        columns = cache.counts[rows] + within
        cache.reserve(int((cache.counts + added).max()))
        cache.positions[rows, columns] = self.positions
        cache.counts, cache.lengths = cache.counts + added, cache.lengths + added

        # A padding query repeats its row's latest position, so that it sees some key. Its output is dropped.
        offsets = torch.minimum(offsets, added[:, None] - 1)
        self._queries = (cache.lengths - added)[:, None] + offsets  # [batch, width]
        self._own = (cache.counts - added)[:, None] + offsets  # the columns of their own keys
        windows, self._sinks = cache.windows[:, None], cache.sinks[:, None].expand_as(offsets).contiguous()
        self._oldest = self._queries - (windows - self._sinks) + 1
        self._sink_shift = (self._queries - (windows - 1)).clamp(min=0) * (self._sinks > 0)
        self._sink_end = torch.searchsorted(cache.positions, self._sinks).minimum(self._own + 1)
        first = torch.searchsorted(cache.positions, self._oldest.maximum(self._sinks))
        counts = self._sink_end + (self._own + 1 - first).clamp(min=0) - cache.prompt_tokens[:, None]
        self.key_counts = counts[self._is_token]  # [tokens]

        firsts = torch.tensor([0, *accumulate(sizes)][:-1])
        self._indices = torch.stack([rows, columns, rows * self._width + within])
        self._padded = (firsts[:, None] + offsets).clamp(min=0).flatten()  # the token of each query
        self._sink_columns = int(self._sink_end.max()) if self._sink_shift.any() else 0
        self._on_device: dict[Hashable, tuple[Tensor, ...]] = {}
        self._rotations: dict[Hashable, Rotation] = {}

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Takes [1, heads or kv heads, tokens, dim] after RoPE, and returns [1, tokens, heads, dim]."""
        if (device := query.device) not in self._on_device:
            self._on_device[device] = to_device(self._indices, device).unbind()
        rows, columns, unpadded = self._on_device[device]
        keys, values = self._cache.layers[layer.index]
        keys[rows, :, columns], values[rows, :, columns] = key[0].transpose(0, 1), value[0].transpose(0, 1)
        if has_attention_kernel(query, value):
            return self._kernel.attend(layer, self.ranges, query, keys, values)
        # The spare columns are masked, since a product would copy a slice of the keys.
        output = self._attend_padded(layer, query, keys, values)
        return output.index_select(0, unpadded)[None]

    def ranges(self, sliding_window: int | None) -> KeyRanges:
        positions = self._cache.positions
        oldest_sink, oldest = oldest_positions(
            self._queries, self._oldest, self._sink_shift, self._sinks, sliding_window
        )
        first = torch.searchsorted(positions, oldest)
        padded = (self._own, first, self._own + 1, self._sink_end, self._sinks, oldest_sink, oldest)
        streams = [(size, row * positions.shape[1]) for row, size in enumerate(self._sizes)]
        ends = torch.tensor(positions.shape[1]).expand(positions.numel())
        no_skip = torch.zeros(2, len(self.positions), dtype=torch.long)
        queries = QueryRanges(*torch.stack(padded)[:, self._is_token], *no_skip)
        return KeyRanges.of(streams, queries, positions.flatten(), ends)

    @functools.cached_property
    def _kernel(self) -> "KernelAttention":
        from memhorizon.backends.engine.attention.kernel_attention import KernelAttention

        return KernelAttention(self._sink_shift[self._is_token])

    def _attend_padded(self, layer: AttentionLayer, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Returns [batch * width, heads, dim], by torch's operators."""
        padded, bias, is_sink = self._masks(layer, query.device)
        query = query[0].index_select(1, padded)  # [heads, batch * width, dim]
        query = query.view(keys.shape[1], -1, len(keys), self._width, query.shape[-1]).permute(2, 0, 1, 3, 4)
        scores = kernels.attention_scores(query, keys, layer.scale)
        if count := self._sink_columns:
            if (kind := (layer.rope, query.device)) not in self._rotations:
                self._rotations[kind] = layer.rope.rotation(-self._sink_shift[:, None, None], like=query)
            shifted = kernels.attention_scores(self._rotations[kind](query), keys[:, :, :count], layer.scale)
            scores[..., :count] = torch.where(is_sink, shifted, scores[..., :count])
        output = kernels.weighted_values(kernels.attention_weights(layer, scores, bias), values)
        return output.permute(0, 3, 1, 2, 4).flatten(0, 1).flatten(1, 2)

    def _masks(self, layer: AttentionLayer, device: torch.device) -> tuple[Tensor, ...]:
        if (kind := (layer.sliding_window, device)) not in self._on_device:
            oldest_sink, oldest = oldest_positions(
                self._queries, self._oldest, self._sink_shift, self._sinks, layer.sliding_window
            )
            keys = self._cache.positions[:, None]  # [batch, 1, keys]
            is_sink = keys < self._cache.sinks[:, None, None]
            visible = keys >= torch.where(is_sink, oldest_sink[..., None], oldest[..., None])
            visible &= keys <= self._queries[..., None]
            bias = kernels.additive_bias(to_device(visible, device), torch.float32)[:, None, None]
            is_sink = to_device(is_sink[:, None, None, :, : self._sink_columns], device)
            self._on_device[kind] = (to_device(self._padded, device), bias, is_sink)
        return self._on_device[kind]
