"""The input and forget gates of `recurrent`. They read a token's cached values, so they add no state.

A token's strength is the log of its probability of being needed again: log input + age x log forget.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

AGE_UNIT = 256  # the forget gate is applied once per this many tokens
_LAYERS = 6  # whose values are read, evenly spaced
_WIDTH = 48
_LOOKAHEAD = 12  # tokens that the gates see, since a statement's first word does not show what it is


def features(values: Sequence[Tensor]) -> Tensor:
    """Maps each layer's [kv heads, tokens, dim] values to [tokens, features], on the CPU."""
    layers = sorted({(2 * step + 1) * len(values) // (2 * _LAYERS) for step in range(_LAYERS)})
    rows = [values[layer].transpose(0, 1).flatten(1).float() for layer in layers]
    return torch.cat([functional.layer_norm(row, row.shape[1:]).cpu() for row in rows], dim=1)


def init_weights(width: int, generator: torch.Generator) -> dict[str, Tensor]:
    shapes = {"reduce": (_WIDTH, width), "ahead": (_WIDTH, _WIDTH, _LOOKAHEAD), "gates": (2, _WIDTH)}
    weights = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    weights = {name: weight / weight[0].numel() ** 0.5 for name, weight in weights.items()}
    return weights | {"ahead_bias": torch.zeros(_WIDTH), "gates_bias": torch.tensor([-1.0, 1.0])}


def log_gates(weights: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
    """Maps [..., tokens, features] to [..., tokens, 2]: the logs of the input and forget gates."""
    reduced = functional.linear(inputs, weights["reduce"])
    padded = functional.pad(reduced.mT, (0, _LOOKAHEAD - 1))
    ahead = functional.conv1d(padded, weights["ahead"], weights["ahead_bias"]).mT
    hidden = functional.gelu(reduced + ahead)
    return functional.logsigmoid(functional.linear(hidden, weights["gates"], weights["gates_bias"]))


def strength(gates: Tensor, ages: Tensor) -> Tensor:
    return gates[..., 0] + ages / AGE_UNIT * gates[..., 1]
