"""`tova`: evicts the keys that the latest query attends to least."""

from dataclasses import dataclass

from torch import Tensor

from memhorizon.backends.contexts.head_policy import HeadEviction
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.core.suite.registry import context


@context("tova")
@dataclass
class TOVA(HeadEviction):
    """Keeps the keys on which the latest query puts most weight (TOVA, arXiv 2401.06104).

    The [kv heads, group, 1, keys] weights are averaged over all heads, so each layer makes one choice. The
    paper evicts one key a step, which is `block: 1`, and protects no recent keys.
    """

    def needs_queries(self) -> int:
        return 1

    def score(self, layer: CachedLayer) -> Tensor:
        return layer.weights().mean(dim=(0, 1, 2))
