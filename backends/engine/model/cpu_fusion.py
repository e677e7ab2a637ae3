"""Speeds up models on a CPU, with weights prepacked for oneDNN, and fused Llama-like layers in float32."""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from memhorizon.backends.engine.model.fused_layer import FusedLayer, has_hooks
from memhorizon.backends.engine.model.layer import Attention
from memhorizon.backends.engine.model.rope import apply_rope

# With only AVX2, oneDNN's own SiLU slows its product by a third, and a separate loop costs less.
_SEPARATE_SILU = torch.backends.cpu.get_cpu_capability() == "AVX2"


class PackedLinear(nn.Module):
    """A linear layer in oneDNN's layout, which can fuse the next elementwise step into its product."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), None)
        self.packed = nn.Buffer(packed, persistent=False)
        self.bias = linear.bias
        self.in_features, self.out_features = linear.in_features, linear.out_features

    @property
    def weight(self) -> Tensor:
        """An unpacked copy, for the few layers that read a weight and do not call its module."""
        return self.packed.to_dense()

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, self.packed, self.bias, activation, [], "")
        return y

    def forward_silu(self, x: Tensor) -> Tensor:
        if _SEPARATE_SILU:
            return nn.functional.silu(self.forward(x), inplace=True)
        return self.forward(x, "swish")

    def forward_binary(self, x: Tensor, operation: str, other: Tensor) -> Tensor:
        """Returns the output plus ("add") or times ("mul") `other`."""
        y: Tensor = torch.ops.mkldnn._linear_pointwise.binary(x, other, self.packed, self.bias, operation)
        return y


def prepack(model: nn.Module) -> None:
    """Replaces the model's CPU linear layers, if oneDNN has operators for their dtype on this processor."""
    # By name, so that each layer is freed as soon as it has been replaced.
    for name in [name for name, _ in model.named_modules()]:
        child = model.get_submodule(name)
        plain = type(child) is nn.Linear and not has_hooks(child)
        if plain and child.weight.is_cpu and _has_onednn(child.weight.dtype):
            model.set_submodule(name, PackedLinear(child))  # type: ignore[arg-type]


class CpuLayer(FusedLayer):
    """Runs a decoder layer whose weights are packed, in half the operations of its own forward method."""

    def __call__(
        self, hidden: Tensor, position_embeddings: tuple[Tensor, Tensor], attention: Attention
    ) -> Any:
        layer, attn, mlp = self._layer, self._layer.self_attn, self._layer.mlp
        x = _rms_norm(hidden, layer.input_layernorm)
        query, key, value = (
            linear.forward(x).unflatten(-1, (-1, attn.head_dim))
            for linear in (attn.q_proj, attn.k_proj, attn.v_proj)
        )
        query, key = (
            apply_rope((_rms_norm(part, norm) if norm else part).transpose(1, 2), *position_embeddings)
            for part, norm in zip((query, key), self._qk_norms, strict=True)
        )
        y = attention.attend(self.options, query, key, value.transpose(1, 2))
        hidden = attn.o_proj.forward_binary(y.flatten(2), "add", hidden)

        x = _rms_norm(hidden, layer.post_attention_layernorm)
        gated = mlp.up_proj.forward_binary(x, "mul", mlp.gate_proj.forward_silu(x))
        return mlp.down_proj.forward_binary(gated, "add", hidden)


def _rms_norm(x: Tensor, norm: Any) -> Any:
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    scale = length.square_().div_(x.shape[-1]).add_(norm.variance_epsilon).rsqrt_()
    return (x * scale).mul_(norm.weight)


@functools.cache
@torch.inference_mode()
def _has_onednn(dtype: torch.dtype) -> bool:
    if dtype not in (torch.float32, torch.bfloat16):
        return False
    try:
        layer, x = PackedLinear(nn.Linear(8, 8, dtype=dtype)), torch.zeros(1, 8, dtype=dtype)
        layer.forward_binary(x, "mul", layer.forward_silu(x))
    except (AttributeError, RuntimeError):
        return False
    return True
