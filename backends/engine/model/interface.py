"""Puts a function of ours in the place of a model's attention, through transformers' `AttentionInterface`."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface

from memhorizon.backends.engine.model.layer import Attention, AttentionLayer
from memhorizon.backends.engine.model.rope import Rope, Rotation

# Takes the query, key, value and mask, and the layer's keyword arguments. Returns [1, tokens, heads, dim].
AttentionFunction: TypeAlias = Callable[[Tensor, Tensor, Tensor, Any, dict[str, Any]], Tensor]

UNMASKED = "memhorizon"  # under this implementation, transformers builds no mask
WINDOW_AS_MASK = "memhorizon_inspect"  # and under this, a mask is one number: the sliding window, or 0

# Not cuDNN's, which torch prefers on recent GPUs: it builds a plan for each shape, and ours seldom repeat.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

# Not a keyword argument of the model, since some families do not pass those on to their attention.
_function: ContextVar[AttentionFunction] = ContextVar("attention_function")
# A store may call from threads of its own. One that restored the stock attention would spoil another's pass.
_one_pass = threading.RLock()


@contextmanager
def attention_implementation(model: Any, name: str) -> Iterator[None]:
    """Has the model's text layers use this one of transformers' attention implementations."""
    config = model.config.get_text_config()
    with _one_pass:
        before, config._attn_implementation = config._attn_implementation, name
        try:
            yield
        finally:
            config._attn_implementation = before


@contextmanager
def attention_function(model: Any, function: AttentionFunction, name: str = UNMASKED) -> Iterator[None]:
    token = _function.set(function)
    try:
        with attention_implementation(model, name), sdpa_kernel(_KERNELS):
            yield
    finally:
        _function.reset(token)


def with_rope(layers: Sequence[AttentionLayer], positions: Tensor, attention: Attention) -> AttentionFunction:
    """Returns the function for one pass of a model that was told that every token is at position 0.

    Its own RoPE then rotates nothing. Ours follows, with angles from float64, so that a long stream stays
    exact, and with the frequencies of a short sequence, whatever the model would do past some length.
    """
    remaining = iter(layers)
    rotations: dict[tuple[Rope, torch.device, torch.dtype], Rotation] = {}

    def attend(query: Tensor, key: Tensor, value: Tensor, _mask: None, _options: dict[str, Any]) -> Tensor:
        layer = next(remaining)
        if (kind := (layer.rope, query.device, query.dtype)) not in rotations:
            rotations[kind] = layer.rope.rotation(positions, like=query)
        return attention.attend(layer, rotations[kind](query), rotations[kind](key), value)

    return attend


def _attend(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any = None, **options: Any
) -> tuple[Tensor, None]:
    return _function.get()(query, key, value, attention_mask, options), None


def _window_as_mask(*, device: torch.device, local_size: int | None = None, **_: Any) -> Tensor:
    return torch.full((1, 1, 1, 1), local_size or 0, device=device)


AttentionInterface.register(UNMASKED, _attend)
AttentionInterface.register(WINDOW_AS_MASK, _attend)
AttentionMaskInterface.register(WINDOW_AS_MASK, _window_as_mask)
