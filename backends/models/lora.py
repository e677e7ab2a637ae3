"""LoRA at inference. Hooks leave the weights alone, so the same model still serves as the reader."""

import functools
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn
from torch.nn.functional import linear

DOWN, UP = ".down", ".up"  # after a linear layer's name; `up` includes the adapter's scale


@contextmanager
def apply_lora(adapter: Mapping[str, Tensor], model: nn.Module) -> Iterator[None]:
    """Adds the adapter's low-rank update to the model's linear layers, in this thread, during the block."""
    with ExitStack() as stack:
        for layer in (name.removesuffix(DOWN) for name in adapter if name.endswith(DOWN)):
            weights = adapter[layer + DOWN], adapter[layer + UP]
            hook = functools.partial(_add_update, threading.get_ident(), *weights)
            stack.enter_context(model.get_submodule(layer).register_forward_hook(hook))
        yield


def _add_update(
    thread: int, down: Tensor, up: Tensor, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor
) -> Tensor:
    if threading.get_ident() != thread:
        return output
    return output + linear(linear(inputs[0].to(down.dtype), down), up).to(output.dtype)
