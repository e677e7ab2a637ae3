import math

import numpy as np
import pytest

from benchmarks.calibration.pick import MARGIN, least_favourable, simulate_pick
from memhorizon.analysis.pick.standing import Standing
from memhorizon.analysis.statistics.sequential import Differences


def differences(values):
    return Differences.between(np.array(values, dtype=float), np.zeros(len(values)))


def standing(prices, **scores):
    rows = {name: np.array(row, dtype=float) for name, row in scores.items()}
    return Standing.of(rows, 0.05, lambda names: min(names, key=prices.index), len(rows))


def test_the_evidence_is_the_mean_of_the_bets_products():
    values, bets = [1, 0, 0.5, -1, 1, 1, 1, 1, 0.5, 1, 1, 1], [(2 * n + 1) / 20 for n in range(10)]
    bound = differences(values).lower_bound(0.05)
    products = [math.prod(1 + bet * (d - bound) / (1 + bound) for d in values) for bet in bets]
    assert sum(products) / len(bets) == pytest.approx(20)
    assert differences([]).interval(0.05) == (-1, 1)
    assert differences([1, np.nan, 0]).mean == 0.5


@pytest.mark.parametrize("chances", [(0.25, 0.5, 0.25), (0.02, 0.98, 0), (0.3, 0.1, 0.6)])
def test_a_look_after_every_few_facts_seldom_excludes_the_truth(chances):
    rng, truth = np.random.default_rng(1000), chances[2] - chances[0]
    runs = rng.choice([-1, 0, 1], (200, 400), p=chances)
    misses = sum(any(differences(run[:n]).exceeds(truth, 0.05) for n in range(10, 401, 10)) for run in runs)
    assert misses <= 14


def test_a_candidate_far_behind_is_dropped_and_one_far_ahead_wins_at_any_price():
    found = standing("ab", a=[0] * 12, b=[1] * 12)
    assert (found.beaten_by, found.choice, found.is_settled) == ({"a": "b"}, "b", True)


def test_equal_answers_settle_only_once_a_loss_of_the_margin_would_have_shown():
    few, many = (standing("ba", a=[1] * facts, b=[1] * facts) for facts in (30, 100))
    assert 0.95**30 > 0.05 and not few.is_settled and few.playing == ["a", "b"]
    assert (many.is_settled, many.choice) == (True, "b")
    needed = next(n for n in range(30, 100) if standing("ba", a=[1] * n, b=[1] * n).is_settled)
    assert needed <= 30 * few.growth_to_settle() <= 1.25 * needed


def test_a_cheap_candidate_that_may_be_far_behind_is_not_taken():
    found = standing("ab", a=[0] * 2 + [1] * 18, b=[1] * 20)
    assert (found.is_settled, found.favourite, found.choice) == (False, "a", "b")


def test_the_cheap_and_nearly_good_enough_are_seldom_picked():
    rng, accuracies = np.random.default_rng(1000), least_favourable(0.97)[-3:]
    chosen = [simulate_pick(accuracies, [0, 1, 2], rng)[0] for _ in range(60)]
    assert sum(accuracies[each] < accuracies.max() - MARGIN for each in chosen) <= 5
