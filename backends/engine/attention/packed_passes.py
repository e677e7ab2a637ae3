"""Several passes whose tokens follow one another through the layers. Each attends to its own keys."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.forward_pass import ForwardPass
from memhorizon.backends.engine.attention.key_ranges import KeyRanges
from memhorizon.backends.engine.gpu.support import has_attention_kernel
from memhorizon.backends.engine.model.layer import AttentionLayer

if TYPE_CHECKING:
    from memhorizon.backends.engine.attention.kernel_attention import KernelAttention


class PackedPasses:
    def __init__(self, passes: Sequence[ForwardPass]) -> None:
        self._passes = passes
        self._sizes = [len(each.positions) for each in passes]
        # A subclass with an `attend` of its own chooses its own keys.
        self._are_plain = all(type(each).attend is ForwardPass.attend for each in passes)
        self.positions = torch.cat([each.positions for each in passes])

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        parts = zip(self._passes, *(self._split(x) for x in (query, key, value)), strict=True)
        if not (self._are_plain and has_attention_kernel(query, value)):
            return _join([each.attend(layer, q, k, v) for each, q, k, v in parts], dim=1)
        keys, values = zip(*(each.update_cache(layer, q, k, v) for each, q, k, v in parts), strict=True)
        return self._kernel.attend(layer, self._ranges, query, _join(keys, dim=2), _join(values, dim=2))

    @functools.cached_property
    def _kernel(self) -> "KernelAttention":
        from memhorizon.backends.engine.attention.kernel_attention import KernelAttention

        return KernelAttention(
            torch.cat([each.mask.sink_shift * bool(each.cache.sinks) for each in self._passes])
        )

    def _ranges(self, sliding_window: int | None) -> KeyRanges:
        return KeyRanges.joined([each.mask.ranges(sliding_window) for each in self._passes])

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return [x] if len(self._sizes) == 1 else x.split_with_sizes(self._sizes, dim=2)


def _join(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat([*parts], dim=dim)
