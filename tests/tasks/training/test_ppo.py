import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from memhorizon.tasks.training.retention import ppo


def test_a_multiplier_follows_the_excess_cost_and_is_never_negative():
    limit = ppo.Limit(cost=0.1, rate=2)
    assert [limit.updated(0.5, cost) for cost in (0.35, 0.1, 0)] == pytest.approx([1, 0.5, 0.3])
    assert limit.updated(0.1, 0) == 0


@pytest.mark.parametrize(
    ("decay", "expected"), [(0, [1.5, 9, 0.5, 1.5]), (1, [3.5, 9, 2, 1.5]), (0.5, [2.125, 9, 1.25, 1.5])]
)
def test_advantages_equal_those_worked_out_by_hand(decay, expected):
    # One trajectory has the steps 0, 2 and 3, and another only step 1.
    rewards, values = torch.tensor([[1.0], [10], [0], [3]]), torch.tensor([[0.5], [1], [1], [1.5]])
    found = ppo.advantages(rewards, values, torch.tensor([2, -1, 3, -1]), decay)
    assert found.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ratio", "advantage", "value", "slope"),
    [(1.1, 2, 2.2, 2.2), (1.5, 2, 2.4, 0), (0.5, 2, 1, 1), (0.5, -2, -1.6, 0), (1.5, -2, -3, -3)],
)
def test_the_objective_is_flat_only_past_the_clip_in_the_direction_that_pays(ratio, advantage, value, slope):
    log_ratio = torch.tensor([ratio]).log().requires_grad_()
    objective = ppo.clipped_objective(log_ratio, torch.tensor([advantage]))
    objective.backward()
    assert (objective.item(), log_ratio.grad.item()) == pytest.approx((value, slope))


# An episode starts in state 0, 1 or 2. "Yes" earns the state's row, and leads from state 0 on to state 3.
# State 0 loses reward, so only a learner that looks ahead says yes there.
SIGNALS = torch.tensor([[-0.2, 0.5, 0], [0.5, 1, 0], [0.6, 0, 1], [1.4, 0.5, 0]])


def optimum(limits):
    """Solves the linear program over how often "yes" is said in each state."""
    costs = SIGNALS[:, 1 : 1 + len(limits)].T.tolist()
    best = linprog(-SIGNALS[:, 0].numpy(), [[-1, 0, 0, 1], *costs], [0, *limits], bounds=(0, 1 / 3))
    return -best.fun, -best.ineqlin.marginals[1:]


def learn(limits):
    generator, actor = torch.Generator().manual_seed(1000), {"logits": torch.zeros(4)}

    def policy(states):
        return states @ actor["logits"]

    def act(numbers):
        return torch.rand(len(numbers), generator=generator) < actor["logits"][numbers].sigmoid()

    def collect():
        first = torch.arange(600) % 3
        said = act(first)
        goes_on = said & (first == 0)
        second = torch.full((int(goes_on.sum()),), 3)
        numbers, actions = torch.cat([first, second]), torch.cat([said, act(second)]).float()
        following = torch.full((len(numbers),), -1)
        following[: len(first)][goes_on] = len(first) + torch.arange(len(second))
        signals = SIGNALS[numbers] * actions[:, None]
        outcome = (signals.sum(0) / len(first)).tolist()
        return ppo.Rollout(torch.eye(4)[numbers], actions, signals, following, outcome)

    return ppo.optimize(
        actor, policy, collect, [ppo.Limit(each, 1.0) for each in limits], 300, 0.02, generator
    )


@pytest.mark.parametrize("limits", [(), (0.5, 0.15), (0.9, 0.15)], ids=["none", "both bind", "one is slack"])
def test_it_finds_the_optimum_and_the_shadow_prices_of_a_linear_program(limits):
    reward, prices = optimum(limits)
    # On a linear problem the iterates circle the optimum, and it is their mean that converges.
    late = learn(limits)[100:]
    earned, *costs = np.mean([each.outcome for each in late], axis=0)
    assert earned == pytest.approx(reward, abs=0.03)
    assert all(cost <= limit + 0.02 for cost, limit in zip(costs, limits, strict=False))
    # The advantage is divided by 1 + Σ λ, so an iteration moves the policy in inverse proportion to that.
    multipliers = np.array([each.multipliers for each in late])
    mean = np.average(multipliers, axis=0, weights=1 / (1 + multipliers.sum(1)))
    assert mean == pytest.approx(prices, abs=0.2)  # loose, since these iterations hold only a few circles
