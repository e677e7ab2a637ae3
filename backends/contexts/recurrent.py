"""`recurrent`, whose slots are filled by learned gates, and its two controls."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from memhorizon.backends.contexts import gates
from memhorizon.backends.contexts.slot_policy import Eviction
from memhorizon.backends.engine.cache.block_cache import Method
from memhorizon.backends.engine.cache.slot_cache import Block
from memhorizon.core.context import Role
from memhorizon.core.suite.registry import context
from memhorizon.core.training.weights import Trainable


@context("recurrent")
@dataclass
class Recurrent(Eviction, Trainable):
    """Keeps older tokens' keys in slots inside W, chosen by a learned input gate and aged by a forget gate.

    It stands for the recurrent system of ThreeH (arXiv 2609.07282) on a frozen model. The slots hold real
    keys, where a model that was trained for it could compress them.
    """

    recipe: ClassVar[str] = "recurrent"
    weights: str | None = None

    def score(self, block: Block) -> Tensor:
        return gates.log_gates(self.learned.tensors, gates.features(block.values))

    def fade(self, scores: Tensor, ages: Tensor) -> Tensor:
        return gates.strength(scores, ages)

    def _method(self) -> Method | None:
        method = super()._method()
        return method and Method((*method, self.learned.digest))


@context("random_slots")
@dataclass
class RandomSlots(Eviction):
    """Fills the slots of `recurrent` with a uniform sample of the older tokens."""

    role: ClassVar[Role] = "control"

    def score(self, block: Block) -> Tensor:
        return torch.rand(len(block.tokens), generator=torch.Generator().manual_seed(block.start))


@context("surprising_slots")
@dataclass
class SurprisingSlots(Eviction):
    """Fills the slots of `recurrent` with the older tokens that the model expected least."""

    role: ClassVar[Role] = "control"
    needs_losses: ClassVar[bool] = True

    def score(self, block: Block) -> Tensor:
        assert block.losses is not None
        return block.losses
