"""The blocks of keys and values that one layer has offloaded, and how queries look them up."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from memhorizon.core.meter import Unmetered


@dataclass(frozen=True)
class OffloadedBlocks(Unmetered):
    """They are no part of a cache's metered state, since the view reports them as external bytes.

    They stay on the layer's device all the same: a fetch from the host would make every layer wait for it.
    """

    keys: Tensor  # [kv heads, blocks, tokens, dim], all rotated to one position
    values: Tensor
    index: Tensor  # [kv heads, blocks, dim]: the mean of each block's representative keys

    @classmethod
    def of(cls, keys: Tensor, values: Tensor, attention: Tensor, representatives: int) -> Self:
        """Indexes blocks by their keys with the most [kv heads, blocks, tokens] attention."""
        best = attention.argsort(descending=True, stable=True)[..., :representatives, None]
        return cls(keys, values, keys.take_along_dim(best, dim=2).mean(dim=2))

    def followed_by(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(torch.cat(pair, dim=1) for pair in pairs))

    def fetch(self, query: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Returns the [kv heads, rows, keys, dim] keys and values of each row's best blocks, oldest first.

        The queries are [kv heads, group, rows, dim], and all heads choose together.
        """
        relevance = torch.einsum("hrd,hbd->rb", query.float().sum(dim=1), self.index.float())
        chosen = relevance.topk(count).indices.sort().values
        return self.keys[:, chosen].flatten(2, 3), self.values[:, chosen].flatten(2, 3)

    @property
    def size(self) -> int:
        return self.keys.nbytes + self.values.nbytes + self.index.nbytes
