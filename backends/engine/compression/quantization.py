"""Asymmetric min-max quantisation of keys and values, with the codes packed into bytes."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Quantized:
    """Groups of tokens. Each number is `code * scale + zero`.

    The tensors are [kv heads, groups, tokens, runs, channels], where a head's dim is split into equal runs
    of channels. `codes` packs several tokens into a byte, and the others have size 1 along a shared axis.
    """

    codes: Tensor  # uint8
    scales: Tensor  # float16
    zeros: Tensor

    @classmethod
    def of(cls, x: Tensor, bits: int, group: int, *, by_channel: bool) -> Self:
        """Quantises whole groups of [kv heads, tokens, dim]: over a channel's tokens, or a token's runs."""
        x = x.float().unflatten(2, (-1, run_length(group, x.shape[2]))).unflatten(1, (-1, group))
        low, high = x.aminmax(dim=2 if by_channel else 4, keepdim=True)
        levels = 2**bits - 1
        scales, zeros = ((high - low) / levels).half(), low.half()
        codes = ((x - zeros) / scales.float().clamp(min=1e-12)).round().clamp(0, levels).to(torch.uint8)
        parts = codes.chunk(8 // bits, dim=2)
        packed = torch.stack([part << bits * index for index, part in enumerate(parts)])
        return cls(packed.sum(dim=0, dtype=torch.uint8), scales, zeros)

    def followed_by(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(torch.cat(pair, dim=1) for pair in pairs))

    def without_first(self, groups: int) -> Self:
        """Copies the rest, since a view would keep the dropped groups in memory."""
        return type(self)(*(part[:, groups:].clone() for part in vars(self).values()))

    def dequantize(self, bits: int, dtype: torch.dtype) -> Tensor:
        """Returns [1, kv heads, tokens, dim]."""
        codes = torch.cat([(self.codes >> shift) & (2**bits - 1) for shift in range(0, 8, bits)], dim=2)
        x = codes.float().mul_(self.scales.float()).add_(self.zeros.float())
        return x.flatten(3).flatten(1, 2).to(dtype)[None]


def run_length(group: int, dim: int) -> int:
    """Returns how many channels of a value share a scale: `group`, or fewer if that does not divide `dim`."""
    return math.gcd(group, dim)


def group_bytes(group: int, dim: int, bits: int) -> int:
    """Returns what one head takes for the keys and values of one group of tokens."""
    scales = dim + group * dim // run_length(group, dim)
    return 2 * group * dim * bits // 8 + 2 * scales * torch.float16.itemsize
