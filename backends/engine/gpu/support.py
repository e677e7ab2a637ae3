"""Whether this process can run our Triton kernels on a tensor. Only then may their modules be imported."""

import functools
import warnings

import torch
from torch import Tensor

from memhorizon.core.errors import first_line

_MAX_HEAD_DIM = 128  # a wider head's blocks would not fit in the shared memory of most GPUs
_MIN_CAPABILITY = (8, 0)  # Ampere, the oldest that Triton supports


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cuda and _can_compile(tensor.device)


def has_attention_kernel(query: Tensor, value: Tensor) -> bool:
    return has_kernels(query) and max(query.shape[-1], value.shape[-1]) <= _MAX_HEAD_DIM


@functools.cache
def _can_compile(device: torch.device) -> bool:
    """Triton comes with torch's CUDA build. It also needs a C compiler and a cache that it can write to."""
    if torch.version.hip or torch.cuda.get_device_capability(device) < _MIN_CAPABILITY:
        return False
    try:
        from memhorizon.backends.engine.gpu.layer_kernels import silu_multiply_

        silu_multiply_(*torch.zeros(2, 1, 16, device=device))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        warnings.warn(
            f"Triton cannot compile ({first_line(error)}), so the engine runs at half its speed or less",
            stacklevel=2,
        )
        return False
    return True
