"""The base of the faster forms of a Llama-like decoder layer, which call none of its modules."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from memhorizon.backends.engine.model.layer import Attention, AttentionLayer


def has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


class FusedLayer(ABC):
    def __init__(self, layer: Any, options: AttentionLayer) -> None:
        self._layer = layer
        self.options = options
        self._modules = list(layer.modules())
        self._qk_norms = [getattr(layer.self_attn, name, None) for name in ("q_norm", "k_norm")]

    @property
    def skips_hooks(self) -> bool:
        """Whether one of the layer's modules has a hook, such as a LoRA adapter, that this would not call."""
        return any(map(has_hooks, self._modules))

    @abstractmethod
    def __call__(
        self, hidden: Tensor, position_embeddings: tuple[Tensor, Tensor], attention: Attention
    ) -> Tensor:
        """Runs the layer on [1, tokens, hidden]."""
