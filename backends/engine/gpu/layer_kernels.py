"""The elementwise steps of a decoder layer, each as one kernel. They compute in float32."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 2048


def silu_multiply_(gate: Tensor, up: Tensor) -> Tensor:
    """Overwrites `gate` with `silu(gate) * up`. Both are contiguous [tokens, width]."""
    tokens, width = gate.shape
    with torch.cuda.device_of(gate):
        _silu_multiply[tokens, triton.cdiv(width, _BLOCK)](gate, up, width, _BLOCK)
    return gate


def norm_and_rope(
    x: Tensor, cos: Tensor, sin: Tensor, weight: Tensor | None = None, eps: float = 0
) -> Tensor:
    """Rotates [tokens, heads, dim] by [tokens, dim] angles, after an RMSNorm of each head if given a weight.

    All are contiguous.
    """
    tokens, heads, dim = x.shape
    output, block = torch.empty_like(x), triton.next_power_of_2
    norm = (cos, 0.0, 0) if weight is None else (weight, eps, 1)
    with torch.cuda.device_of(x):
        _norm_and_rope[(tokens,)](x, output, cos, sin, *norm, heads, dim // 2, block(heads), block(dim // 2))
    return output


@triton.jit
def _silu_multiply(gate: tl.tensor, up: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> None:
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at, inside = tl.program_id(0).to(tl.int64) * WIDTH + columns, columns < WIDTH
    x = tl.load(gate + at, inside).to(tl.float32)
    tl.store(gate + at, x * tl.sigmoid(x) * tl.load(up + at, inside).to(tl.float32), inside)


@triton.jit(do_not_specialize=["has_norm"])
def _norm_and_rope(
    x: tl.tensor,
    output: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    weight: tl.tensor,
    eps: tl.tensor,
    has_norm: tl.tensor,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    HEAD_BLOCK: tl.constexpr,
    HALF_BLOCK: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    heads, dims = tl.arange(0, HEAD_BLOCK)[:, None], tl.arange(0, HALF_BLOCK)[None, :]
    at, inside = (token * HEADS + heads) * (2 * HALF) + dims, (heads < HEADS) & (dims < HALF)
    first = tl.load(x + at, inside, 0).to(tl.float32)
    second = tl.load(x + at + HALF, inside, 0).to(tl.float32)
    if has_norm:
        scale = tl.rsqrt(tl.sum(first * first + second * second, 1) / (2 * HALF) + eps)[:, None]
        first *= scale * tl.load(weight + dims, dims < HALF).to(tl.float32)
        second *= scale * tl.load(weight + HALF + dims, dims < HALF).to(tl.float32)
    cos = tl.load(cosines + token * (2 * HALF) + dims, dims < HALF).to(tl.float32)
    sin = tl.load(sines + token * (2 * HALF) + dims, dims < HALF).to(tl.float32)
    tl.store(output + at, first * cos - second * sin, inside)
    tl.store(output + at + HALF, second * cos + first * sin, inside)
