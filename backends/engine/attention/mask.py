"""Works out which keys each token of a forward pass attends to.

Queries are taken in spans, each with only the keys that any of them may see. Under a window, that skips most
of the pairs that a full mask would score and then hide. Spans and counts are worked out on the host, from one
number for each key, so that nothing is read back from a GPU.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.key_ranges import KeyRanges, QueryRanges, oldest_positions
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.backends.engine.transfer import to_device

HOST = torch.device("cpu")
_MIN_SPAN_ROWS = {"cpu": 64, "cuda": 512}  # with fewer, the calls cost more than they save
LARGEST_MASK = 2**22  # queries times keys, above which a plain causal span goes without one
_LARGEST_SPAN = 2**24  # queries times keys


@dataclass(frozen=True)
class Span:
    """A run of queries, and the keys that any of them may see."""

    rows: slice
    keys: slice | Tensor  # on the host; the sinks come first
    is_causal: bool = False  # it needs no mask
    pattern: Hashable = None  # if set, equal for spans with equal masks


class AttentionMask(ABC):
    """Which keys each query of a pass sees. Its tensors are on the host."""

    positions: Tensor  # [queries]
    prompt_tokens: Tensor  # [queries]: those of its fixed prompt, which widen its window
    sink_shift: Tensor  # [queries]: how far it is rotated back, so that sinks seem no farther than a window
    key_positions: Tensor  # [keys]
    sinks: Tensor  # the indices of the keys that are sinks

    @abstractmethod
    def spans(self, device: torch.device, sliding_window: int | None, *, may_be_causal: bool) -> list[Span]:
        """Returns the spans for layers that have this sliding window of the model's own."""

    @abstractmethod
    def visible(self, span: Span, sliding_window: int | None, device: torch.device = HOST) -> Tensor:
        """Returns a span's boolean [rows, keys] mask."""

    @abstractmethod
    def ranges(self, sliding_window: int | None) -> KeyRanges:
        """Returns the same mask, in the form that the GPU's kernel reads."""

    def keys_of(self, row: int) -> Tensor:
        return self.visible(Span(slice(row, row + 1), slice(None)), None)[0].nonzero().flatten()


class TreeMask(AttentionMask):
    """The mask of a tree's tokens over the cached keys, which are followed by the tree's own."""

    def __init__(self, tree: ProbeTree, cache: KVCache) -> None:
        self._queries, self._trunk = len(tree.tokens), tree.trunk
        self._window = window = cache.window
        self._past = past = len(cache.positions)
        self._length, self._sink_count = cache.length, cache.sinks
        self.positions = cache.length + torch.tensor(tree.depths)
        self.key_positions = torch.cat([cache.positions, self.positions])
        self.prompt_tokens = cache.prompt_tokens + torch.tensor(tree.prompt_tokens)
        # A key is an ancestor of the queries whose rows lie in [start, end).
        self._starts = torch.arange(-past, self._queries)
        self._ends = torch.cat([torch.full((past,), self._queries), torch.tensor(tree.ends)])
        self._is_sink = self.key_positions < cache.sinks
        self.sinks = self._is_sink.nonzero().flatten()
        if window:
            self.sink_shift = (self.positions - (window - 1 + self.prompt_tokens)).clamp(min=0)
            self._oldest = self.positions - (window - cache.sinks + self.prompt_tokens) + 1
        else:
            self.sink_shift = self._oldest = torch.zeros_like(self.positions)

    def spans(self, device: torch.device, sliding_window: int | None, *, may_be_causal: bool) -> list[Span]:
        seen = min(self._window or sys.maxsize, len(self.key_positions))
        size = max(_MIN_SPAN_ROWS.get(device.type, _MIN_SPAN_ROWS["cuda"]), seen // 4)
        size, first, spans = min(size, max(1, _LARGEST_SPAN // seen)), 0, []
        if sliding_window is not None:
            size = min(size, max(sliding_window, 64))
        elif may_be_causal and not self._window and self._trunk * (self._past + self._trunk) > LARGEST_MASK:
            spans.append(Span(slice(0, self._trunk), slice(0, self._past + self._trunk), is_causal=True))
            first = self._trunk
        for start in range(first, self._queries, size):
            spans.append(self._span(slice(start, min(start + size, self._queries)), sliding_window))
        return spans

    def visible(self, span: Span, sliding_window: int | None, device: torch.device = HOST) -> Tensor:
        by_key = (self._starts, self._ends, self.key_positions, self._is_sink)
        by_row = (self._starts[self._past :], self.positions, self._oldest, self.sink_shift)
        starts, ends, key_positions, is_sink = to_device(torch.stack([x[span.keys] for x in by_key]), device)
        row, positions, oldest, shift = to_device(torch.stack([x[span.rows, None] for x in by_row]), device)
        visible: Tensor = (starts <= row) & (row < ends)
        if self._window:
            visible &= is_sink.bool() | (key_positions >= oldest)
        if sliding_window:
            visible &= key_positions + shift * is_sink > positions - sliding_window
        return visible

    def ranges(self, sliding_window: int | None) -> KeyRanges:
        rows, past = torch.arange(self._queries), self._past
        sinks, stream = torch.full_like(rows, self._sink_count), self.key_positions[: past + self._trunk]
        oldest_sink, oldest = oldest_positions(
            self.positions, self._oldest, self.sink_shift, sinks, sliding_window
        )
        in_trunk = self.trunk_ancestors() + (rows < self._trunk)
        sink_end = torch.full_like(rows, int(self.sinks[-1]) + 1 if len(self.sinks) else 0)
        first, no_skip = torch.searchsorted(stream, oldest), torch.zeros_like(rows)
        queries = QueryRanges(
            past + rows, first, past + in_trunk, sink_end, sinks, oldest_sink, oldest, no_skip, no_skip
        )
        return KeyRanges.of([(self._queries, 0)], queries, self.key_positions, past + self._ends)

    def trunk_ancestors(self) -> Tensor:
        """Returns how many of the trunk's tokens come before each query on its path."""
        rows, ends = torch.arange(self._queries), self._ends[self._past : self._past + self._trunk]
        return torch.searchsorted(-ends, -rows).minimum(rows)  # along the trunk, ends never rise

    def key_counts(self) -> Tensor:
        """Returns how many keys each query sees, apart from those of its fixed prompt."""
        is_cached_sink, first = self._is_sink[: self._past], self._length
        recent = self.key_positions[: self._past][~is_cached_sink]
        cached = int(is_cached_sink.sum()) + len(recent) - torch.searchsorted(recent, self._oldest)
        # A query's ancestors in the tree have every position from `first` to its own.
        own_sinks = ((self.positions + 1).clamp(max=self._sink_count) - first).clamp(min=0)
        own_recent = (self.positions + 1 - self._oldest.clamp(min=max(first, self._sink_count))).clamp(min=0)
        return cached + own_sinks + own_recent - self.prompt_tokens

    def _span(self, rows: slice, sliding_window: int | None) -> Span:
        oldest = int(self._oldest[rows].min())
        if sliding_window:
            oldest = max(oldest, int(self.positions[rows].min()) - sliding_window + 1)
        is_ancestor = (self._starts < rows.stop) & (rows.start < self._ends)
        recent = (is_ancestor & ~self._is_sink & (self.key_positions >= oldest)).nonzero().flatten()
        keys = torch.cat([self.sinks, recent])
        end = int(keys.max()) + 1
        # A slice copies nothing, which is worth a few keys that no query sees.
        if end - len(keys) <= end // 8 and self._is_sink[: len(self.sinks)].all():
            return Span(rows, slice(0, end))
        start = int(self.positions[rows.start])
        if rows.stop > self._trunk or start < self._sink_count or sliding_window:
            return Span(rows, keys)
        distances = (start - self.key_positions[recent]).tolist()
        return Span(rows, keys, pattern=(rows.stop - rows.start, *distances))
