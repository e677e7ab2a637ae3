"""What an eviction policy is shown of one layer's cache."""

from dataclasses import dataclass

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.weights import causal_weights
from memhorizon.backends.engine.model.layer import AttentionLayer


@dataclass(frozen=True)
class CachedLayer:
    """One layer's full cache, oldest first. RoPE positions count within it, so key i lies at position i."""

    module: AttentionLayer  # with the layer's `index`, the `scale` of its scores, and its `rope`
    sinks: int  # how many of the first keys stay, whatever their scores
    keys: Tensor  # [kv heads, keys, dim], after RoPE, in float32
    values: Tensor  # the same shape
    attention: Tensor  # [kv heads, keys]: all the weight that each key has received, if the policy needs it
    queries: Tensor  # [heads, queries, dim], after RoPE: those of the newest keys, as many as it needs
    summary: tuple[Tensor, ...]  # what the policy's `summarize` last returned for this layer

    def unrotated_queries(self) -> Tensor:
        """Returns `queries` as they were before RoPE."""
        end = self.keys.shape[1]
        positions = torch.arange(end - self.queries.shape[1], end)
        return self.module.rope.rotation(-positions, like=self.queries)(self.queries)

    def weights(self) -> Tensor:
        """Returns the causal attention of `queries` over `keys`, as [kv heads, group, queries, keys]."""
        count = self.keys.shape[1]
        return causal_weights(self.module, self.queries, self.keys, torch.arange(count), 0, count)
