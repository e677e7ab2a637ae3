"""Joins [batch, kv heads, keys, dim] tensors along their keys."""

from collections.abc import Sequence

import torch
from torch import Tensor

_MIN_WIDE_BYTES = 2**21  # below this, making the views takes the host longer than they save a GPU


def join_keys(parts: Sequence[Tensor]) -> Tensor:
    """On a GPU, torch copies strided tensors one number at a time. As 8-byte words, it takes 40% as long."""
    is_large, dtype = sum(part.nbytes for part in parts) >= _MIN_WIDE_BYTES, parts[0].dtype
    if is_large and all(part.dtype == dtype and _can_widen(part) for part in parts):
        return torch.cat([part.view(torch.int64) for part in parts], dim=2).view(dtype)
    return torch.cat([*parts], dim=2)


def _can_widen(x: Tensor) -> bool:
    *strides, last = x.stride()
    is_aligned = all(n * x.itemsize % 8 == 0 for n in (*strides, x.shape[-1], x.storage_offset()))
    return x.is_cuda and not x.requires_grad and last == 1 and is_aligned
