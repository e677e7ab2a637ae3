"""The stages of `memhorizon train retention`."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from memhorizon.backends.stores.retention import policies
from memhorizon.backends.stores.retention.features import FEATURES, features
from memhorizon.tasks.training.material import Material
from memhorizon.tasks.training.output import RecipeOutput
from memhorizon.tasks.training.retention import ppo
from memhorizon.tasks.training.retention.environment import roll_out
from memhorizon.tasks.training.retention.evaluation import evaluate
from memhorizon.tasks.training.retention.histories import EVENTS, History, draw_histories

LIMITS = {"overflow": ppo.Limit(0.02, rate=2.0), "critical_lost": ppo.Limit(0.1, rate=0.5)}
_HISTORIES, _HELD_OUT_HISTORIES = 240, 24
_EPOCHS, _WIDTH, _NOISE = 300, 16, 0.15
_ITERATIONS, _EPISODES, _RATE = 100, 12, 0.003
# These depend on how many memories a store holds and on how few wordings the material has.
_UNUSED = [FEATURES.index("overlap"), FEATURES.index("rarity")]


@dataclass(frozen=True)
class Trained:
    """The weights of both actors, each with the supervised MLP, and how their training went."""

    constrained: dict[str, Tensor]
    unconstrained: dict[str, Tensor]
    losses: list[float]
    curves: dict[str, dict[int, float]]


def train(seed: int) -> RecipeOutput:
    trained = fit(seed)
    held_out = draw_histories(Material(f"retention/{seed}", held_out=True), _HELD_OUT_HISTORIES)
    metrics = evaluate(trained.constrained, trained.unconstrained, held_out)
    return RecipeOutput(trained.constrained, trained.losses, metrics, trained.curves)


def fit(seed: int) -> Trained:
    material = Material(f"retention/{seed}", held_out=False)
    histories = draw_histories(material, _HISTORIES)
    supervised, losses = _supervise(histories, material.rng, seed)
    constrained, log = _reinforce(histories, supervised, [*LIMITS.values()], seed)
    unconstrained, _ = _reinforce(histories, supervised, [], seed)
    names = "reward", *LIMITS, *(f"multiplier_{name}" for name in LIMITS)
    columns = zip(*((*each.outcome, *each.multipliers) for each in log), strict=True)
    curves = {f"ppo_{name}": dict(enumerate(column, 1)) for name, column in zip(names, columns, strict=True)}
    return Trained(supervised | constrained, supervised | unconstrained, losses, curves)


def _supervise(
    histories: Sequence[History], rng: random.Random, seed: int
) -> tuple[dict[str, Tensor], list[float]]:
    """Fits an MLP that predicts whether a question will need a memory."""
    rows, labels = [], []
    for history in histories:
        memories = rng.sample(history.memories, EVENTS)  # so that long turns do not outweigh short ones
        rows.append(
            features([each.item for each in memories], EVENTS, "", [each.parsed for each in memories])
        )
        labels += [each.needed for each in memories]
    inputs, targets = torch.from_numpy(np.concatenate(rows)).float(), torch.tensor(labels).float()
    generator = torch.Generator().manual_seed(seed)
    weights = ppo.init_mlp(len(FEATURES), _WIDTH, (), generator)
    _ignore(weights["hidden"], _UNUSED)
    optimizer = torch.optim.AdamW(map(Tensor.requires_grad_, weights.values()), lr=0.03, weight_decay=0.05)
    losses = []
    for _ in range(_EPOCHS):
        # Without noise, the MLP learns the material's wordings by their exact features.
        predicted = policies.logits(weights, inputs + _NOISE * torch.randn(inputs.shape, generator=generator))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(predicted, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return {name: weight.detach() for name, weight in weights.items()}, losses


def _reinforce(
    histories: Sequence[History], supervised: dict[str, Tensor], limits: Sequence[ppo.Limit], seed: int
) -> tuple[dict[str, Tensor], list[ppo.Iteration]]:
    """Trains an actor, which starts from the supervised ranking."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    initial = ppo.init_mlp(policies.STATE_SIZE, _WIDTH, (), generator)
    _ignore(initial["hidden"], [policies.STATE_SIZE - len(FEATURES) + index for index in _UNUSED])
    actor = {policies.ACTOR + name: weight for name, weight in initial.items()}
    policy = functools.partial(policies.keep_logits, actor)

    def sample(states: Tensor) -> Tensor:
        return torch.rand(len(states), generator=generator) < policy(states).sigmoid()

    def collect() -> ppo.Rollout:
        return roll_out(rng.sample(histories, _EPISODES), supervised, sample)[0]

    log = ppo.optimize(actor, policy, collect, limits, _ITERATIONS, _RATE, generator)
    return {name: weight.detach() for name, weight in actor.items()}, log


def _ignore(layer: Tensor, inputs: list[int]) -> None:
    """Holds a layer's weights for these inputs at zero."""
    layer[inputs] = 0
    layer.requires_grad_().register_hook(lambda gradient: gradient.index_fill(0, torch.tensor(inputs), 0))
