"""What our attention must know of a model's layer, and the function through which transformers calls it."""

from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor
from transformers import AttentionInterface

from memhorizon.backends.engine.model.rope import Rope

ATTN_IMPLEMENTATION = "memhorizon"


@dataclass(frozen=True, eq=False)
class AttentionLayer:
    index: int
    scale: float
    rope: Rope
    sliding_window: int | None = None  # the model's own
    softcap: float | None = None  # scores become softcap * tanh(score / softcap), as in Gemma 2
    sink_logits: Tensor | None = None  # [heads], which join each softmax without a value, as in gpt-oss

    @property
    def is_plain(self) -> bool:
        """Whether a fused attention kernel can run it."""
        return self.softcap is None and self.sink_logits is None


class Attention(Protocol):
    """The attention of one forward pass, in every layer."""

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Takes [1, heads or kv heads, tokens, dim] after RoPE, and returns [1, tokens, heads, dim]."""


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    scaling: float,
    attention: Attention,
    ropes: dict[int, Rope],
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    layer = AttentionLayer(module.layer_idx, scaling, ropes[module.layer_idx], sliding_window)
    return attention.attend(layer, query, key, value), None


AttentionInterface.register(ATTN_IMPLEMENTATION, _attend)
