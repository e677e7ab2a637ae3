"""What a recipe returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Trained:
    tensors: dict[str, "Tensor"]
    losses: list[float]  # by epoch
    metrics: dict[str, float]  # on the held-out material
