"""What our attention must know of a model's layer."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from memhorizon.backends.engine.model.rope import Rope


@dataclass(frozen=True, eq=False)
class AttentionLayer:
    index: int  # among the model's attention layers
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
