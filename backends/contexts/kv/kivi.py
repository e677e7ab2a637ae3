"""`kivi`: a quantised KV cache."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from memhorizon.backends.engine.compression.quantization import group_bytes
from memhorizon.backends.engine.compression.quantized_cache import QuantizedCache
from memhorizon.backends.engine.lazy_prefill import CachedView
from memhorizon.core.context import CacheShape, Context, View
from memhorizon.core.engine import Engine, Tokens
from memhorizon.core.errors import require
from memhorizon.core.suite.registry import context


@context("kivi")
@dataclass
class KIVI(Context):
    """Keeps the keys of `sinks`, with all but the newest quantised to `bits` (KIVI, arXiv 2402.02750).

    In [kv heads, tokens, dim], a key's channel shares a float16 scale and zero point over `group` tokens,
    and a value's token over `group` channels. The paper never evicts; here the window slides, and the sinks
    stay exact. Keys and values are both quantised a group at a time, once `residual` tokens follow it. The
    history attends to the quantised cache, where the paper's prefill is exact. A question stays exact.
    """

    evicts_keys: ClassVar[bool] = True
    keeps_slots: ClassVar[bool] = True  # its groups are counted from the start, so no token can be skipped
    quantizes: ClassVar[bool] = True

    bits: Literal[2, 4, 8] = 2
    group: int = 32  # numbers that share a scale and a zero point
    residual: int = 32  # the newest tokens, which are never quantised
    sinks: int = 4

    def __post_init__(self) -> None:
        require(self.group > 0 and self.group % 4 == 0, f"group is {self.group}; give 4, 8, 12, ...")
        for name, value in (("residual", self.residual), ("sinks", self.sinks)):
            require(value >= 0, f"{name} is {value}; it must be 0 or more")

    def open(self, engine: Engine[Any], window: int, prefix: Tokens = (), pinned: Tokens = ()) -> View:
        state = QuantizedCache(
            window=window + len(pinned),
            sinks=self.sinks + len(pinned),
            bits=self.bits,
            group=self.group,
            residual=self.residual,
        )
        return CachedView(engine, state.window, 0, prefix, pinned, state)

    def reserved(self) -> int:
        return self.sinks

    def check(self, window: int) -> None:
        require(
            self.sinks + self.residual + 1 < window,
            f"{self.sinks} sinks and a residual of {self.residual} fill the window ({window}), so nothing "
            "quantised would be seen; use fewer, or raise window",
        )

    def state_bytes(self, shape: CacheShape, window: int, question: int) -> int:
        """The most is held just before a group is quantised, with the question's exact keys on top."""
        exact = self.sinks + self.residual + self.group + question
        groups = max(0, math.ceil((window - self.sinks - self.residual - 1) / self.group))
        each = shape.layers * shape.kv_heads * group_bytes(self.group, shape.head_dim, self.bits)
        return shape.bytes_for(exact) + groups * (each + self.group * shape.POSITION_BYTES)
