"""`keydiff`: evicts the keys that are most like the others."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import normalize

from memhorizon.backends.contexts.head_policy import HeadEviction
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.core.suite.registry import context


@context("keydiff")
@dataclass
class KeyDiff(HeadEviction):
    """Keeps each head's keys of lowest cosine to its mean unit key (KeyDiff, arXiv 2504.15364).

    It maps [kv heads, keys, dim] to [kv heads, keys]. The paper's blocks have 128 tokens, and its keys stay
    at their first positions. Here RoPE counts within the cache, which changes the cosines.
    """

    def score(self, layer: CachedLayer) -> Tensor:
        directions = normalize(layer.keys, dim=-1)
        anchor = normalize(directions.mean(dim=1, keepdim=True), dim=-1)
        return -(directions * anchor).sum(dim=-1)
