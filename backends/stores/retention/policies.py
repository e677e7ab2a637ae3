"""Values memories from their online features. No policy sees a question before it is asked."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from memhorizon.backends.stores.common.ranking import Scores
from memhorizon.backends.stores.retention.features import FEATURES

if TYPE_CHECKING:
    from torch import Tensor

MIXED_WEIGHTS = np.array([0.4, 0, 0.2, 0.2, 0.2])  # of the first features
ACTOR = "actor."  # the prefix of the tensors that reinforcement learning made
STATE_SIZE = len(FEATURES) + 3
_SHARPNESS = 8  # how firmly an untrained actor follows the supervised ranking


def mixed(rows: Scores) -> Scores:
    return rows[:, : len(MIXED_WEIGHTS)] @ MIXED_WEIGHTS


def logits(weights: Mapping[str, "Tensor"], rows: "Tensor", prefix: str = "") -> "Tensor":
    """Applies an MLP with one hidden layer to as many features as it has inputs."""
    first = weights[f"{prefix}hidden"]
    hidden = (rows[:, : len(first)] @ first + weights[f"{prefix}hidden_bias"]).relu()
    return hidden @ weights[f"{prefix}out"] + weights[f"{prefix}out_bias"]


def predict(rows: Scores, weights: Mapping[str, "Tensor"]) -> Scores:
    """Returns for each memory the probability that a question will need it."""
    import torch

    return np.asarray(logits(weights, torch.from_numpy(rows).float()).double().sigmoid().numpy())


def observe(rows: Scores, importance: Scores, sizes: Scores, room: float) -> "Tensor":
    """Returns the actor's [memories, STATE_SIZE] states, which measure bytes in units of the room.

    Each has the log of the room that this memory and all better ones would fill, the log of the room that
    all would fill, its importance, and its features.
    """
    import torch

    order, filled = np.argsort(-importance / sizes, kind="stable"), np.empty(len(sizes))
    filled[order] = np.cumsum(sizes[order]) / max(1, room)
    pressure = np.full(len(sizes), sizes.sum() / max(1, room))
    return torch.from_numpy(np.column_stack([np.log(filled), np.log(pressure), importance, rows])).float()


def keep_logits(weights: Mapping[str, "Tensor"], states: "Tensor") -> "Tensor":
    """Returns the actor's log-odds of keeping each memory: the supervised ranking, plus a correction."""
    return _SHARPNESS * (logits(weights, states.clamp(min=-1), ACTOR) - states[:, 0])


def priority(weights: Mapping[str, "Tensor"], states: "Tensor") -> Scores:
    """Returns a value per byte that ranks the memories as the actor's odds of keeping them do."""
    return np.asarray((keep_logits(weights, states).double() / _SHARPNESS).exp().numpy())
