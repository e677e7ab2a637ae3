"""PPO-Lagrangian for yes-or-no actions: the most reward whose expected costs stay within their limits.

PPO climbs (A_reward - Σ λ·A_cost) / (1 + Σ λ), and each multiplier λ rises while its cost is over its limit.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from memhorizon.backends.stores.retention.policies import logits
from memhorizon.core.process import heartbeat

_EPOCHS, _MINIBATCHES, _CLIP, _TRACE_DECAY = 2, 4, 0.2, 0.8
_CRITIC_WIDTH, _CRITIC_RATE = 32, 0.01


@dataclass(frozen=True)
class Rollout:
    """The steps of many trajectories."""

    states: Tensor  # [steps, features]
    actions: Tensor  # [steps], of 0 and 1
    signals: Tensor  # [steps, 1 + costs]: the reward, and then each cost
    following: Tensor  # [steps]: the index of the trajectory's next step, or -1 after its last
    outcome: Sequence[float]  # the mean reward and costs of an episode, in the units of the limits


@dataclass(frozen=True)
class Limit:
    cost: float
    rate: float  # the step size of its multiplier

    def updated(self, multiplier: float, cost: float) -> float:
        return max(0.0, multiplier + self.rate * (cost - self.cost))


@dataclass(frozen=True)
class Iteration:
    outcome: Sequence[float]
    multipliers: Sequence[float]


def init_mlp(
    inputs: int, width: int, outputs: tuple[int, ...], generator: torch.Generator
) -> dict[str, Tensor]:
    """Returns the weights of an MLP whose output starts at zero."""
    return {
        "hidden": torch.randn(inputs, width, generator=generator) / 3,
        "hidden_bias": torch.randn(width, generator=generator) / 3,
        "out": torch.zeros(width, *outputs),
        "out_bias": torch.zeros(outputs or 1),
    }


def advantages(signals: Tensor, values: Tensor, following: Tensor, decay: float) -> Tensor:
    """Returns the generalised advantage estimate of each signal, with no discount."""
    errors = signals + values[following] * (following >= 0)[:, None] - values
    total, weight, later = errors.clone(), decay, following
    while (running := later >= 0).any():
        total[running] += weight * errors[later[running]]
        weight, later = weight * decay, torch.where(running, following[later], -1)
    return total


def clipped_objective(log_ratio: Tensor, advantage: Tensor) -> Tensor:
    ratio = log_ratio.exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantage).mean()


def optimize(
    actor: Mapping[str, Tensor],
    policy: Callable[[Tensor], Tensor],
    collect: Callable[[], Rollout],
    limits: Sequence[Limit],
    iterations: int,
    rate: float,
    generator: torch.Generator,
) -> list[Iteration]:
    """Trains `actor`, the weights by which `policy` maps states to logits. Without `limits` it is plain PPO.

    `collect` samples from the policy as it then is. The actor's learning rate falls linearly to zero.
    """
    with torch.no_grad():
        rollout = collect()
    critic = init_mlp(rollout.states.shape[1], _CRITIC_WIDTH, (1 + len(limits),), generator)
    groups = [{"params": [*map(Tensor.requires_grad_, each.values())]} for each in (actor, critic)]
    optimizer = torch.optim.Adam(groups, lr=_CRITIC_RATE)
    multipliers, log = [0.0] * len(limits), []

    def log_probs(states: Tensor, actions: Tensor) -> Tensor:
        return -functional.binary_cross_entropy_with_logits(policy(states), actions, reduction="none")

    for iteration in range(iterations):
        heartbeat.beat()
        optimizer.param_groups[0]["lr"] = rate * (1 - iteration / iterations)
        with torch.no_grad():
            rollout = collect() if iteration else rollout
            states, actions = rollout.states, rollout.actions
            old, values = log_probs(states, actions), logits(critic, states)
            gains = advantages(rollout.signals[:, : 1 + len(limits)], values, rollout.following, _TRACE_DECAY)
        costs = zip(limits, multipliers, rollout.outcome[1:], strict=False)
        multipliers = [limit.updated(multiplier, cost) for limit, multiplier, cost in costs]
        combined = gains @ torch.tensor([1.0, *(-each for each in multipliers)]) / (1 + sum(multipliers))
        for _ in range(_EPOCHS):
            for batch in torch.randperm(len(states), generator=generator).chunk(_MINIBATCHES):
                gain = clipped_objective(
                    log_probs(states[batch], actions[batch]) - old[batch], combined[batch]
                )
                error = functional.mse_loss(logits(critic, states[batch]), values[batch] + gains[batch])
                optimizer.zero_grad()
                (error - gain).backward()
                optimizer.step()
        log.append(Iteration(rollout.outcome, multipliers))
    return log
