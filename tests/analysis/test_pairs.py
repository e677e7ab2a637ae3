import math
import random

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import paired_intervals
from benchmarks.calibration.intervals import World, coverage
from memhorizon.analysis.regression.compare import compare_in
from memhorizon.analysis.statistics.paired import holm_level, interval
from memhorizon.analysis.statistics.serial import Mean
from memhorizon.backends import warehouse
from tests.stored import answers, blocks, home_with, job


def rows(home, sql):
    return warehouse.query(home, sql).to_pylist()


def test_a_pair_counts_only_what_both_scored_and_reads_the_same_from_both_sides(tmp_path):
    home = home_with(
        tmp_path,
        run=[
            job("a", answers({1: "11 10 ?1", 2: "11 00 00"})),
            job("b", answers({1: "00 01 11", 2: "1? 00 00"})),
        ],
    )
    first, second = rows(home, "FROM pairs WHERE distance IS NULL ORDER BY system")
    assert [first[name] for name in ("n", "clusters", "wins", "losses", "harm_n")] == [10, 3, 3, 1, 3]
    assert [first[name] for name in ("value", "other_value", "difference", "harm")] == pytest.approx(
        [0.5, 0.3, 0.2, 1 / 3]
    )
    assert [second[name] for name in ("wins", "losses", "harm_n", "p")] == [1, 3, 5, first["p"]]
    assert (second["low"], second["high"]) == pytest.approx((-first["high"], -first["low"]))
    assert rows(home, "SELECT n, wins, verdict FROM pairs WHERE system = 'a' AND distance = 2") == [
        {"n": 5, "wins": 0, "verdict": None}
    ]
    with warehouse.reading(home) as db:
        (by_hand,) = [row for row in compare_in(db, "b", "a").rows if row.headline]
    assert (by_hand.change, by_hand.low, by_hand.p) == pytest.approx((0.2, first["low"], first["p"]))


def test_a_pairs_interval_is_wide_until_clusters_differ_and_then_follows_them():
    assert interval([0] * 10, [8] * 10) == pytest.approx((-0.23, 0.23), abs=0.005)
    gaps = [1, 0, 2, -1, 1, 0, 1, 2, -1, 1] * 200
    expected = stats.ttest_1samp([gap / 8 for gap in gaps], 0).confidence_interval()
    assert interval(gaps, [8] * 2000) == pytest.approx(tuple(expected), abs=0.0005)


def width(totals, size=12):
    low, high = interval(totals, [size] * len(totals))
    return high - low


def test_independent_answers_get_bonett_and_prices_interval():
    wins, losses, n = 60, 25, 1000
    won, lost = (wins + 1) / (n + 2), (losses + 1) / (n + 2)
    half = 1.96 * math.sqrt((won + lost - (won - lost) ** 2) / (n + 2))
    found = interval([1] * wins + [-1] * losses + [0] * (n - wins - losses), [1] * n)
    assert found == pytest.approx((won - lost - half, won - lost + half), abs=1e-4)


def test_more_disagreement_widens_the_interval():
    # Twelve facts: two wins and two losses that cancel within their facts, and then five and five.
    assert width([0] * 12) < width([2, -2, 1, -1, 1, -1, 1, -1, 0, 0, 0, 0])
    rng = random.Random(1000)
    for size in (1, 2, 12, 200):
        totals = [0] * 30
        for _ in range(400):
            lower, higher = sorted(rng.sample(range(30), 2), key=totals.__getitem__)
            before, step = width(totals, size), rng.randint(1, 1 + size // 8)
            if max(totals[higher], -totals[lower]) + step <= size:
                totals[higher], totals[lower] = totals[higher] + step, totals[lower] - step
                assert width(totals, size) > before


@pytest.mark.parametrize("facts", [12, 48])
def test_the_interval_allows_for_facts_that_one_system_loses_whole(facts):
    assert min(paired_intervals.coverages(facts, 12, trials=1000)) >= 0.91  # the least of 80 noisy shares


@pytest.mark.parametrize(
    "sizes", [[300, 100, 40, 20, 10, 10, 5, 5, 3, 2], [200] + [1] * 50, [60] * 4 + [5] * 30]
)
def test_the_interval_holds_the_truth_with_histories_of_unequal_length(sizes):
    rng = np.random.default_rng(1000)
    own = rng.binomial(sizes, np.clip(rng.normal(0.5, 0.2, (1000, len(sizes))), 0, 1))
    edges = [interval(totals, sizes) for totals in own - rng.binomial(sizes, 0.45, own.shape)]
    assert np.mean([low <= 0.05 <= high for low, high in edges]) >= 0.93


def test_histories_that_all_show_a_gap_confirm_it():
    low, high = interval([20, 28, 16, 30, 22, 18, 26, 24, 32, 24], [200] * 10)
    assert 0 < low < 0.12 < high < 0.24


def test_a_gap_that_is_not_confirmed_is_never_called_the_same(tmp_path):
    marks = {"a": "11 " * 13, "b": "11 " * 10 + "00 " * 3, "c": "11 " * 10 + "00 " * 3}
    home = home_with(tmp_path, run=[job(name, answers({1: each})) for name, each in marks.items()])
    found = rows(home, "FROM pairs WHERE distance IS NULL AND system = 'b' ORDER BY other")
    assert [(round(row["difference"], 2), row["verdict"]) for row in found] == [
        (-0.23, "unconfirmed"),
        (0, "same"),
    ]


def test_no_system_is_called_better_while_its_interval_holds_zero(tmp_path):
    a, b = (answers({1: marks * 12, 2: "11 " * 12, 4: "11 " * 12}) for marks in ("11 ", "10 "))
    (pair,) = rows(home_with(tmp_path, run=[job("a", a), job("b", b)]), "FROM pairs WHERE p > 0 LIMIT 1")
    assert (pair["p"], pair["low"] < 0, pair["verdict"]) == (2 / 2**12, True, "unconfirmed")


def test_only_matched_results_are_paired(tmp_path):
    marks = answers({1: "11"})
    others = [job("b", marks, **{name: "other"}) for name in ("model", "budget", "variant", "benchmark")]
    assert (
        rows(home_with(tmp_path, one=[job("a", marks), *others], two=[job("b", marks)]), "FROM pairs") == []
    )


@pytest.mark.parametrize(("excess", "verdict"), [(0.1, "worse"), (0.005, "slight"), (-0.1, "better")])
def test_perplexities_differ_by_their_ratio(tmp_path, excess, verdict):
    gaps = [excess * (1 + step / 10) for step in range(8)]
    home = home_with(
        tmp_path,
        run=[
            job("a", blocks({1: [(2 + gap, 5) for gap in gaps]})),
            job("recompute", blocks({1: [(2, 5)] * 8})),
        ],
    )
    (pair,) = rows(home, "FROM pairs WHERE system = 'a' AND distance IS NULL")
    low, high = Mean.of(gaps, [1] * 8).interval()
    assert (pair["low"], pair["high"]) == pytest.approx((math.expm1(low), math.expm1(high)))
    assert (pair["verdict"], pair["n"], pair["wins"], pair["harm"]) == (verdict, 40, 8 * (excess < 0), None)
    (total,) = rows(home, "FROM totals WHERE system = 'a'")
    assert (total["metric"], total["value"]) == ("perplexity_ratio", pytest.approx(math.exp(1.35 * excess)))


def test_the_level_falls_with_the_pairs_that_could_differ_and_rises_as_they_do():
    assert holm_level([0.03, 0.5], [0, 0]) == 0.025
    assert holm_level([0.03, 1], [0, 1]) == 0.05
    assert holm_level([0.001, 0.02, 0.5, 0.5], [0] * 4) == pytest.approx(0.05 / 3)


@pytest.mark.slow
def test_intervals_hold_the_truth_with_clustered_answers():
    found = coverage(World(facts=24, fact_correlation=0.7), trials=300)
    assert min(found.values()) >= 0.92
    assert max(found[name] for name in ("accuracy at a distance", "paired difference")) < 0.99
