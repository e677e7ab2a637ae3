"""Whether this process can run our Triton kernels on a tensor. Only then may their modules be imported."""

import functools
import os
import warnings

import torch
from torch import Tensor

from memhorizon.core.errors import first_line

SWITCH_VARIABLE = "MEMHORIZON_TRITON"
_MAX_HEAD_DIM = 128  # a wider head's blocks would not fit in the shared memory of most GPUs
_MIN_CAPABILITY = (8, 0)  # Ampere, the oldest that Triton supports


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cuda and is_recent_gpu(tensor.device) and has_triton()


def has_attention_kernel(query: Tensor, value: Tensor) -> bool:
    return has_kernels(query) and max(query.shape[-1], value.shape[-1]) <= _MAX_HEAD_DIM


@functools.cache
def is_recent_gpu(device: torch.device) -> bool:
    return not torch.version.hip and torch.cuda.get_device_capability(device) >= _MIN_CAPABILITY


@functools.cache
def has_triton() -> bool:
    """Triton comes with torch's CUDA build. It also needs a C compiler and a cache that it can write to."""
    if os.environ.get(SWITCH_VARIABLE) == "0":
        return False
    try:
        from triton.runtime import driver

        return driver.active is not None  # its first use compiles a C module, and takes no memory on a GPU
    except Exception as error:
        warnings.warn(
            f"Triton cannot compile ({first_line(error)}), so the engine runs at half its speed or less",
            stacklevel=2,
        )
        return False
