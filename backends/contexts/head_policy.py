"""`HeadEviction`, the base class of policies that choose keys for each layer and head."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from memhorizon.backends.contexts.slotted import Slotted
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.backends.engine.compression.head_cache import HeadCache
from memhorizon.backends.engine.lazy_prefill import CachedView
from memhorizon.backends.footprint import payload_bytes
from memhorizon.core.context import CacheShape, View
from memhorizon.core.engine import Engine, Tokens


@dataclass
class HeadEviction(Slotted):
    """Keeps `sinks`, then each head's best older keys in `slots` (W/2), then the newest up to W in all.

    When the window is full, every key is scored afresh, and the oldest `block` (W/8) competes with the
    slots. A policy is never shown a question. The cache holds what it needs, and is charged for that.
    """

    traceable: ClassVar[bool] = False
    needs_attention: ClassVar[bool] = False  # whether it reads `CachedLayer.attention`

    @abstractmethod
    def score(self, layer: CachedLayer) -> Tensor:
        """Returns [kv heads, keys] scores, or [keys] for all heads alike. The highest get the slots."""

    def needs_queries(self) -> int:
        """Returns how many of the latest queries it reads. It gets no more than the recent keys that stay."""
        return 0

    def summarize(self, summary: tuple[Tensor, ...], queries: Tensor) -> tuple[Tensor, ...]:
        """Returns a layer's summary, at first empty, with these [heads, tokens, dim] queries added.

        They come before RoPE, in float32, and without the sinks'. Forks share the old tensors, so return
        new ones, of a fixed size.
        """
        return summary

    @property
    def needs_summary(self) -> bool:
        return type(self).summarize is not HeadEviction.summarize

    def open(self, engine: Engine[Any], window: int, prefix: Tokens = (), pinned: Tokens = ()) -> View:
        state = HeadCache(
            **self._cache_layout(window, pinned), policy=self, query_count=self._query_count(window)
        )
        return CachedView(engine, state.window, 0, prefix, pinned, state)

    def state_bytes(self, shape: CacheShape, window: int, question: int) -> int:
        queries = self._query_count(window) * shape.heads * shape.head_dim * shape.item_bytes
        attention = window * shape.kv_heads * torch.float32.itemsize if self.needs_attention else 0
        summary = payload_bytes(self.summarize((), torch.ones(shape.heads, 2, shape.head_dim)))
        return shape.bytes_for(window) + shape.layers * (queries + attention + summary)

    def _slots(self, window: int) -> int:
        return self.slots or max(1, window // 2)

    def _query_count(self, window: int) -> int:
        return max(0, min(self.needs_queries(), self.in_view(window) - 1))
