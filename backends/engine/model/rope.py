"""Rotary position embeddings (RoPE), and how a model's configuration scales them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor

from memhorizon.backends.engine.transfer import to_device
from memhorizon.core.meter import Unmetered


def rope_cos_sin(positions: Tensor, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """Returns [positions, rotary dim] cosines and sines, in float64 so that a long stream stays exact."""
    angles = positions.double()[..., None] * frequencies
    return angles.cos().tile(2), angles.sin().tile(2)


def apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotates [..., positions, dim] vectors. Some models rotate only the first part of each."""
    rotary_dim = cos.shape[-1]
    if rotary_dim < x.shape[-1]:
        return torch.cat([apply_rope(x[..., :rotary_dim], cos, sin), x[..., rotary_dim:]], dim=-1)
    y = x * cos
    (x1, x2), (y1, y2) = x.chunk(2, dim=-1), y.chunk(2, dim=-1)
    sin = sin[..., : rotary_dim // 2]
    y1.addcmul_(x2, sin, value=-1)
    y2.addcmul_(x1, sin)
    return y


Rotation: TypeAlias = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Rope(Unmetered):
    """How one layer rotates its queries and keys. Without frequencies it leaves them alone (NoPE)."""

    frequencies: Tensor  # [rotary dim / 2], in float64 on the host
    interleaved: bool = False  # a pair is two neighbours, as in GPT-J, and not one from each half
    start: int = 0  # the first rotated dimension of a head, which is above 0 in DeepSeek's MLA

    def rotation(self, offsets: Tensor, like: Tensor) -> Rotation:
        """Returns what moves [..., tokens, dim] vectors by these [..., tokens] offsets on the host."""
        parts = rope_cos_sin(offsets, self.frequencies)
        cos, sin = (to_device(part.to(like.dtype), like.device) for part in parts)
        return lambda x: self._rotate(x, cos, sin)

    def _rotate(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        if not len(self.frequencies):
            return x
        if not (self.interleaved or self.start):
            return apply_rope(x, cos, sin)
        end = self.start + cos.shape[-1]
        part = x[..., self.start : end]
        if self.interleaved:
            halves = apply_rope(torch.cat([part[..., 0::2], part[..., 1::2]], dim=-1), cos, sin)
            part = torch.stack(halves.chunk(2, dim=-1), dim=-1).flatten(-2)
        else:
            part = apply_rope(part, cos, sin)
        return torch.cat([x[..., : self.start], part, x[..., end:]], dim=-1)


@dataclass(frozen=True)
class RopeScaling:
    """The lengths at which a model's RoPE changes."""

    yarn_length: int = 0  # that YaRN reaches, which `max_position_embeddings` need not show
    long_after: tuple[int, ...] = ()  # past such a length, LongRoPE takes its long factors
    dynamic_after: int | None = None  # past this length, dynamic NTK has other frequencies for each
    scaled_after: int | None = None  # from this position, queries grow with it, as in Ministral 3

    @classmethod
    def of(cls, config: Any) -> Self:
        text = config.get_text_config()
        given = getattr(text, "rope_parameters", None) or {}
        # Some models have a scheme for each type of layer.
        schemes = [given] if "rope_type" in given else [s for s in given.values() if isinstance(s, dict)]
        yarn, long_after, dynamic_after, scaled_after = 0, [], None, None
        for scheme in schemes:
            kind, original = scheme.get("rope_type", ""), scheme.get("original_max_position_embeddings")
            if kind == "yarn":
                yarn = max(
                    yarn, int((scheme.get("factor") or 1) * (original or text.max_position_embeddings))
                )
            elif kind == "longrope":
                long_after.append(original or text.max_position_embeddings)
            elif "dynamic" in kind:
                dynamic_after = text.max_position_embeddings
            if scheme.get("llama_4_scaling_beta"):
                scaled_after = original
        return cls(yarn, tuple(long_after), dynamic_after, scaled_after)

    @property
    def static_length(self) -> int | None:
        """The longest span in which a score depends only on the distance from key to query. None is any."""
        return min(filter(None, [*self.long_after, self.dynamic_after, self.scaled_after]), default=None)

    @property
    def is_static(self) -> bool:
        return not (self.long_after or self.dynamic_after)

    def changes(self, shorter: int, longer: int) -> bool:
        """Returns whether sequences of these two lengths are rotated by different frequencies."""
        if self.dynamic_after and longer > max(shorter, self.dynamic_after):
            return True
        return any(shorter <= length < longer for length in self.long_after)
