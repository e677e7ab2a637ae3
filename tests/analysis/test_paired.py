import random
from itertools import product

import pytest
from scipy.stats import binom, binomtest

from benchmarks.calibration.false_alarms import World, claimed_fall, detections, false_alarms
from memhorizon.analysis.statistics.paired import detectable, family_size, interval, sign_flip


@pytest.mark.parametrize("seed", range(20))
def test_the_p_value_is_that_of_trying_every_sign(seed):
    rng = random.Random(seed)
    totals = [rng.randint(-8, 4) for _ in range(rng.randint(1, 10))]
    sums = [
        abs(sum(s * t for s, t in zip(signs, totals, strict=True)))
        for signs in product((1, -1), repeat=len(totals))
    ]
    p, least = sign_flip(totals)
    assert p == pytest.approx(sum(other >= abs(sum(totals)) for other in sums) / len(sums))
    assert least == pytest.approx(sums.count(max(sums)) / len(sums))
    assert sign_flip([total / 7000 for total in totals])[0] == pytest.approx(p, abs=0.13)


@pytest.mark.parametrize(("lost", "won", "tolerance"), [(9, 1, 1e-9), (300, 240, 1e-9), (1100, 1000, 0.1)])
def test_with_one_answer_a_cluster_it_is_mcnemars_exact_test(lost, won, tolerance):
    p, _ = sign_flip([-1] * lost + [1] * won + [0] * 50)
    assert p == pytest.approx(binomtest(won, won + lost).pvalue, rel=tolerance)


def test_only_tests_that_could_reach_the_level_widen_the_correction():
    assert family_size([1e-9] * 40) == 40
    assert family_size([1e-9] * 3 + [1.0] * 100) == 3
    assert family_size([0.02] * 10) == 3  # at 0.05 / 3, none of them can
    assert family_size([]) == 1


def test_intervals():
    low, high = interval([0] * 10, [2] * 10)
    assert -low == high > 0.2  # ten unchanged facts leave room for a fall


def test_the_detectable_effect_has_the_power_that_it_claims():
    # Six of the facts must go for p = 2 / 2**6 to be under 5%.
    assert detectable([0] * 5, [1] * 5, 0.05, 0.02) is None
    assert binom.sf(5, 100, detectable([0] * 100, [1] * 100, 0.05, 0.02)) == pytest.approx(0.8, abs=0.03)
    world = World(1000, systems=2, facts=48, tied=False)
    assert detections(world, 40, claimed_fall(world)) >= 32


@pytest.mark.slow
@pytest.mark.parametrize("tied", [False, True])
def test_unchanged_systems_seldom_raise_an_alarm(tied):
    world = World(1000, systems=3, facts=24, tied=tied, logprobs=tied, reserve=tied)
    assert false_alarms(world, nights=120, min_effect=0)[0] <= 9
