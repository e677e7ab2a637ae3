"""`h2o`: evicts the keys that have received the least attention."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from memhorizon.backends.contexts.head_policy import HeadEviction
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.core.suite.registry import context


@context("h2o")
@dataclass
class H2O(HeadEviction):
    """Keeps each head's heavy hitters: the keys with the most attention so far (H2O, arXiv 2306.14048).

    The score is `layer.attention`, [kv heads, keys]. Old sums can lock new keys out; kvpress divides each by
    its number of queries instead. Heads that share keys average their weights. The paper evicts one key a
    step, which is `block: 1`.
    """

    needs_attention: ClassVar[bool] = True

    def score(self, layer: CachedLayer) -> Tensor:
        return layer.attention
