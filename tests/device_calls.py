"""Counts the passes, kernels and host syncs of the GPU path, on a machine without a GPU.

The model is on torch's `meta` device, whose tensors have shapes and no values. The engine lays out its passes
there as on a GPU without our kernels. Each value that it reads back is a sync, and gets zeros.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from memhorizon.backends.engine.attention import kernels
from memhorizon.backends.engine.factory import build_engine
from memhorizon.core.engine import Engine

_READS = {
    "cpu",
    "tolist",
    "item",
    "numpy",
    "__int__",
    "__float__",
    "__bool__",
    "__index__",
    "nonzero",
    "equal",
}


@dataclass
class DeviceCalls:
    passes: list[int] = field(default_factory=list)  # the tokens of each
    kernels: int = 0  # operators that are not views
    syncs: int = 0
    largest_mask: int = 0  # elements of a boolean tensor


class _Syncs(TorchFunctionMode):
    def __init__(self, calls: DeviceCalls) -> None:
        super().__init__()
        self._calls = calls

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _READS and args[0].is_meta:
            self._calls.syncs += 1
            args = (torch.zeros(args[0].shape, dtype=args[0].dtype), *args[1:])
        if name == "scaled_dot_product_attention":  # one kernel on CUDA, but many operators here
            return args[0].new_empty(*args[0].shape[:-1], args[2].shape[-1])
        result = function(*args, **kwargs)
        # A blocking copy to a GPU waits for its stream too.
        is_copy = name == "tensor" or (name == "to" and args[0].is_cpu and not kwargs.get("non_blocking"))
        self._calls.syncs += is_copy and result.is_meta
        return result


class _Kernels(TorchDispatchMode):
    def __init__(self, calls: DeviceCalls) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._calls = calls

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        outputs = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor) and each.is_meta]
        self._calls.kernels += bool(outputs) and not function.is_view
        masks = (each.numel() for each in outputs if each.dtype == torch.bool)
        self._calls.largest_mask = max([self._calls.largest_mask, *masks])
        return result


def engine_without_values(model: Any) -> Engine[Any]:
    """Returns an engine with the sizes that it would choose for a 4B model on an H100."""
    engine = build_engine(model, 4096, in_place=True)
    engine.batch_keys = 2**17
    model.to("meta")
    return engine


@contextmanager
def device_calls(engine: Engine[Any]) -> Iterator[DeviceCalls]:
    calls = DeviceCalls()
    model: Any = engine.model
    hook = model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: calls.passes.append(inputs[0].numel())
    )
    # torch cannot build its causal bias, which holds no mask on CUDA, under a dispatch mode.
    no_bias = patch.object(kernels, "causal_lower_right", lambda *_: torch.empty(0))
    with hook, no_bias, _Syncs(calls), _Kernels(calls):
        yield calls
