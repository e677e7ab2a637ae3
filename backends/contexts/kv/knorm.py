"""`knorm`: evicts the longest keys."""

from dataclasses import dataclass

from torch import Tensor

from memhorizon.backends.contexts.head_policy import HeadEviction
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.core.suite.registry import context


@context("knorm")
@dataclass
class KeyNorm(HeadEviction):
    """Keeps each head's keys of lowest L2 norm, which tend to draw the most attention (arXiv 2406.11430).

    It maps [kv heads, keys, dim] to [kv heads, keys]. The authors spare the first two layers, which would
    grow without limit, so here all are compressed. Norms are rounded to 16 bits: a token's repeats have one
    norm in the first layer, and rounding errors would choose among them.
    """

    def score(self, layer: CachedLayer) -> Tensor:
        norms: Tensor = layer.keys.norm(dim=-1)
        return -norms.half()
