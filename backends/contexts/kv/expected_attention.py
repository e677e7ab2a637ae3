"""`expected_attention`: evicts the keys that future queries are least likely to need."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from memhorizon.backends.contexts.head_policy import HeadEviction
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.backends.engine.model.rope import Rope
from memhorizon.core.errors import require
from memhorizon.core.suite.registry import context


@context("expected_attention")
@dataclass
class ExpectedAttention(HeadEviction):
    """Keeps the keys with the most expected attention, times their values' norms (arXiv 2510.00636).

    Future queries are taken to be Gaussian, with the [heads, dim] mean and [heads, dim, dim] covariance of
    the past ones before RoPE, under the mean rotation of the next `future` positions. The paper takes these
    from a prompt; here they run over the whole history, and are charged as state. Every head keeps equally
    many keys.
    """

    future: int = 512  # positions over which RoPE is averaged
    covariance: bool = True  # false saves its bytes, and scores by the mean alone

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.future >= 1, f"future is {self.future}; it must be 1 or more")

    def summarize(self, summary: tuple[Tensor, ...], queries: Tensor) -> tuple[Tensor, ...]:
        """Returns the count, the mean and the covariance's upper triangle, by Welford's algorithm."""
        heads, added, dim = queries.shape
        before, mean, *covariance = summary or (queries.new_zeros(()), queries.new_zeros(heads, 1, dim))
        count = before + added
        new_mean = mean + (queries - mean).sum(dim=1, keepdim=True) / count
        if not self.covariance:
            return count, new_mean
        rows, columns = torch.triu_indices(dim, dim, device=queries.device)
        scatter = ((queries - mean).mT @ (queries - new_mean))[:, rows, columns]
        return count, new_mean, (before * covariance[0] + scatter if covariance else scatter) / count

    def score(self, layer: CachedLayer) -> Tensor:
        kv_heads, count, dim = layer.keys.shape
        mean, *covariance = (part.unflatten(0, (kv_heads, -1)) for part in layer.summary[1:])
        # Rotating the keys back equals rotating the statistics forward.
        rotation = _mean_rotation(layer.module.rope, count, self.future, dim, layer.keys.device)
        keys = (layer.keys[:, None, layer.sinks :] @ rotation.mT) * layer.module.scale
        logits = (keys * mean).sum(dim=-1)  # [kv heads, group, keys]
        if covariance:
            logits += ((keys @ _symmetric(covariance[0], dim)) * keys).sum(dim=-1) / 2
        scores = logits.softmax(dim=-1).mean(dim=1) * layer.values[:, layer.sinks :].norm(dim=-1)
        return pad(scores, (layer.sinks, 0))


def _symmetric(triangle: Tensor, dim: int) -> Tensor:
    """Returns the [..., dim, dim] matrices that have these upper triangles."""
    rows, columns = torch.triu_indices(dim, dim, device=triangle.device)
    matrix = triangle.new_empty(*triangle.shape[:-1], dim, dim)
    matrix[..., rows, columns] = matrix[..., columns, rows] = triangle
    return matrix


@functools.lru_cache(maxsize=64)
def _mean_rotation(rope: Rope, start: int, count: int, dim: int, device: torch.device) -> Tensor:
    """Returns the [dim, dim] matrix by which a row vector is multiplied, averaged over these positions."""
    basis = torch.eye(dim, dtype=torch.float32, device=device)[:, None].expand(-1, count, -1)
    return rope.rotation(torch.arange(start, start + count), like=basis)(basis).mean(dim=1)
