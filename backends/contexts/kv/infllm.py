"""`infllm`: offloads old blocks of the KV cache, and fetches back those that a query needs."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from memhorizon.backends.contexts.slotted import Slotted
from memhorizon.backends.engine.compression.offload_cache import OffloadCache
from memhorizon.backends.engine.lazy_prefill import CachedView
from memhorizon.core.context import CacheShape, View
from memhorizon.core.engine import Engine, Tokens
from memhorizon.core.errors import require
from memhorizon.core.suite.registry import context

_LARGEST_BLOCK = 128  # the paper's


@context("infllm")
@dataclass
class InfLLM(Slotted):
    """Offloads old blocks of keys, and lets each query fetch the most relevant (InfLLM, arXiv 2402.04617).

    A `block` is W/16, at most 128, and the fetched ones fill the `slots` (W/3). A block's index is
    [kv heads, dim]: the mean of the keys that drew most attention while they were recent. Blocks and indices
    are charged to `external_bytes`. As in the paper, each layer chooses for all its heads, and fetched keys
    all lie at one distance. The authors choose by the mean query of a chunk, which sees later tokens; here
    each token chooses, and a generated answer keeps the blocks of the question's last. The sinks are 4, not
    128, and keep their order.
    """

    traceable: ClassVar[bool] = False

    representatives: int = 4  # keys that stand for a block

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.representatives >= 1, f"representatives is {self.representatives}; it must be 1 or more")

    def open(self, engine: Engine[Any], window: int, prefix: Tokens = (), pinned: Tokens = ()) -> View:
        state = OffloadCache(**self._cache_layout(window, pinned), representatives=self.representatives)
        return OffloadView(engine, state.window, 0, prefix, pinned, state)

    def check(self, window: int) -> None:
        require(
            (self.slots or self._block(window)) >= self._block(window),
            f"{self.slots} slots cannot hold a block of {self._block(window)}; raise slots or lower block",
        )
        super().check(window)

    def state_bytes(self, shape: CacheShape, window: int, question: int) -> int:
        return shape.bytes_for(window) + window * shape.layers * shape.kv_heads * torch.float32.itemsize

    def _slots(self, window: int) -> int:
        """Rounds down to whole blocks."""
        return max(1, (self.slots or window // 3) // self._block(window)) * self._block(window)

    def _block(self, window: int) -> int:
        return self.block or max(1, min(_LARGEST_BLOCK, window // 16))


class OffloadView(CachedView):
    _state: OffloadCache

    def external_bytes(self) -> int:
        return sum(blocks.size for blocks in self._state.offloaded.values())
