"""Which keys each query sees, as a few numbers for each query and each key, for a kernel that has no mask.

An index counts from its stream's first key. A query sees key `j` if `j <= own < ends[j]`, so that the key is
on its path, and the key's position lies in [oldest_sink, sinks) or from `oldest` on, and `j` lies outside
[skip_start, skip_end). The other three numbers only let the kernel pass over keys, or over that test.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor


class QueryRanges(NamedTuple):
    """Each is [queries], on the host."""

    own: Tensor  # the index of the query's own key
    first: Tensor  # it sees no key before this index, apart from sinks
    unmasked_end: Tensor  # it sees every key from `first` up to this index
    sink_end: Tensor  # it sees no sink from this index on
    sinks: Tensor
    oldest_sink: Tensor
    oldest: Tensor
    skip_start: Tensor  # it sees no key from this index
    skip_end: Tensor  # up to this one


class KeyRanges(NamedTuple):
    streams: list[tuple[int, int]]  # each one's number of queries, and the place of its first key in `keys`
    queries: Tensor  # [queries, the fields of QueryRanges]
    keys: Tensor  # [keys, 2]: the position and the end

    @classmethod
    def of(
        cls, streams: list[tuple[int, int]], queries: QueryRanges, positions: Tensor, ends: Tensor
    ) -> Self:
        return cls(streams, torch.stack(queries, dim=1), torch.stack([positions, ends], dim=1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the ranges of a pass whose queries and keys are those of the parts, in turn."""
        streams, offset = [], 0
        for part in parts:
            streams += [(count, offset + first_key) for count, first_key in part.streams]
            offset += len(part.keys)
        return cls(
            streams, torch.cat([part.queries for part in parts]), torch.cat([part.keys for part in parts])
        )

    @property
    def most_keys(self) -> int:
        """The longest run of keys that a query sees without a test."""
        ranges = QueryRanges(*self.queries.T)
        return int((ranges.unmasked_end - ranges.first).max())


def oldest_positions(
    positions: Tensor, oldest: Tensor, sink_shift: Tensor, sinks: Tensor, sliding_window: int | None
) -> tuple[Tensor, Tensor]:
    """Returns `oldest_sink` and `oldest`, given the cache's own `oldest` and a layer's sliding window."""
    if sliding_window is None:
        return torch.zeros_like(positions), oldest.maximum(sinks)
    in_window = positions - sliding_window + 1
    return in_window - sink_shift, oldest.maximum(sinks).maximum(in_window)
