"""Lays out a CPU model's weights once for oneDNN, which most speeds up the short passes of probes."""

import torch
from torch import Tensor, nn


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), None)
        self.packed = nn.Buffer(packed, persistent=False)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")
        return y


def prepack(model: nn.Module) -> None:
    """Replaces the model's float32 CPU linear layers, if this build of torch has the operators."""
    try:
        with torch.inference_mode():
            PackedLinear(nn.Linear(8, 8))(torch.zeros(1, 8))
    except (AttributeError, RuntimeError):
        return
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype == torch.float32:
                setattr(parent, name, PackedLinear(child))
