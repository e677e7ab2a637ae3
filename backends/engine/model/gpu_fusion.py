"""A Llama-like decoder layer on a GPU, in a quarter of the kernels of its own forward method."""

from typing import Any

from torch import Tensor
from torch.nn.functional import linear, rms_norm

from memhorizon.backends.engine.gpu.layer_kernels import norm_and_rope, silu_multiply_
from memhorizon.backends.engine.model.fused_layer import FusedLayer
from memhorizon.backends.engine.model.layer import Attention


class GpuLayer(FusedLayer):
    """It adds to the hidden states in place, so that each residual is part of a matrix product."""

    def __call__(
        self, hidden: Tensor, position_embeddings: tuple[Tensor, Tensor], attention: Attention
    ) -> Tensor:
        parts = self.before_attention(hidden[0], *position_embeddings)
        y = attention.attend(self.options, *(part.transpose(0, 1)[None] for part in parts))
        self.after_attention(hidden[0], y[0])
        return hidden

    def before_attention(self, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Maps [tokens, hidden] to the query, key and value, each [tokens, heads or kv heads, dim]."""
        attn, x = self._layer.self_attn, _rms_norm(hidden, self._layer.input_layernorm)
        query, key, value = (
            linear(x, each.weight, each.bias).view(len(x), -1, attn.head_dim)
            for each in (attn.q_proj, attn.k_proj, attn.v_proj)
        )
        query, key = (
            norm_and_rope(part, cos, sin, *((norm.weight, norm.variance_epsilon) if norm else ()))
            for part, norm in zip((query, key), self._qk_norms, strict=True)
        )
        return query, key, value

    def after_attention(self, hidden: Tensor, attended: Tensor) -> None:
        """Adds the [tokens, heads, dim] output of attention to `hidden`, and then the MLP's."""
        layer, mlp = self._layer, self._layer.mlp
        _add_linear(hidden, attended.flatten(1), layer.self_attn.o_proj)
        x = _rms_norm(hidden, layer.post_attention_layernorm)
        gate, up = (linear(x, each.weight, each.bias) for each in (mlp.gate_proj, mlp.up_proj))
        _add_linear(hidden, silu_multiply_(gate, up), mlp.down_proj)


def _rms_norm(x: Tensor, norm: Any) -> Tensor:
    return rms_norm(x, [x.shape[-1]], norm.weight, norm.variance_epsilon)


def _add_linear(residual: Tensor, x: Tensor, module: Any) -> None:
    residual.addmm_(x, module.weight.T)
    if module.bias is not None:
        residual += module.bias
