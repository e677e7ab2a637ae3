"""`snapkv`: evicts the keys that the latest queries attend to least."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from memhorizon.backends.contexts.head_policy import HeadEviction
from memhorizon.backends.engine.compression.cached_layer import CachedLayer
from memhorizon.core.errors import require
from memhorizon.core.suite.registry import context


@context("snapkv")
@dataclass
class SnapKV(HeadEviction):
    """Keeps the runs of keys on which the latest queries put most weight (SnapKV, arXiv 2404.14469).

    The [kv heads, group, queries, keys] weights are averaged over the queries and each group of heads, and
    then over neighbouring keys. The paper compresses once, with the question among the queries. Here they
    are the history's own, at every block, and a slot's neighbours are the slots beside it.
    """

    queries: int = 32  # the observation window
    kernel: int = 5  # keys that are pooled

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.queries >= 1, f"queries is {self.queries}; it must be 1 or more")
        require(self.kernel >= 1 and self.kernel % 2, f"kernel is {self.kernel}; it must be odd and positive")

    def needs_queries(self) -> int:
        return self.queries

    def score(self, layer: CachedLayer) -> Tensor:
        observed = layer.queries.shape[1]  # their own keys are recent, so they stay
        votes = layer.weights().mean(dim=(1, 2))[:, :-observed]
        return pad(avg_pool1d(votes, self.kernel, stride=1, padding=self.kernel // 2), (0, observed), value=1)
