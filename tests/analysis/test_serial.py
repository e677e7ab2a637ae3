import math
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.signal import lfilter

from memhorizon.analysis.regression.compare import compare_in
from memhorizon.analysis.statistics.serial import Mean
from memhorizon.backends import warehouse
from memhorizon.tasks.benchmarks.threeh.stability import loss_blocks
from tests.stored import home_with, job


def series(correlation, count, length):
    noise = np.random.default_rng(1000).normal(size=(count, 50 + length))
    return lfilter([1], [1, -correlation], noise)[:, 50:]


def means(rows):
    return [Mean.of(row, [1] * len(row)) for row in rows]


@pytest.mark.parametrize("correlation", [0, 0.5])
@pytest.mark.parametrize("length", [2, 4, 8, 16, 32, 64, 512])
def test_intervals_hold_the_truth(correlation, length):
    bounds = [mean.interval() for mean in means(series(correlation, 2000, length))]
    assert 0.935 <= np.mean([low <= 0 <= high for low, high in bounds]) <= 0.995


@pytest.mark.parametrize(("length", "most"), [(8, 2), (64, 1.25), (512, 1.1)])
def test_independent_blocks_get_an_interval_near_students(length, most):
    rows = series(0, 1000, length)
    students = np.diff(stats.ttest_1samp(rows, 0, axis=1).confidence_interval(), axis=0)
    assert np.diff([mean.interval() for mean in means(rows)]).mean() < most * students.mean()


@pytest.mark.parametrize("length", [8, 64])
def test_small_p_values_are_as_rare_as_they_say(length):
    p_values = np.array([mean.test()[0] for mean in means(series(0.5, 10_000, length))])
    assert np.mean(p_values <= 0.005) <= 0.007


@pytest.mark.parametrize("length", [8, 64])
def test_the_detectable_shift_is_found_four_times_in_five(length):
    rows = series(0.5, 2000, length)
    shift = np.mean([mean.detectable(0.005, 0.8, 0) for mean in means(rows)])
    assert 0.75 <= np.mean([mean.test()[0] <= 0.005 for mean in means(rows + shift)]) <= 0.97


def test_separate_streams_get_students_interval():
    losses = [0.1, 0.4, 0.2, -0.1, 0.3]
    mean, expected = Mean.of([3 * x for x in losses], [3] * 5, independent=True), stats.ttest_1samp(losses, 0)
    assert mean.interval() == pytest.approx(expected.confidence_interval())
    assert mean.test()[0] == pytest.approx(expected.pvalue)


def test_one_block_or_no_difference_shows_nothing():
    assert Mean.of([3.0], [2]).interval() == (-math.inf, math.inf)
    assert Mean.of([3.0], [2]).test() == Mean.of([0.0] * 8, [2] * 8).test() == (1, 1)


@pytest.fixture(scope="module")
def correlated(tmp_path_factory):
    """Two nights of 100 streams of 64 blocks, on which a system is as good as its reference."""

    def night(streams):
        for number, excess in enumerate(streams / 10):
            for system, losses in (("a", 3 + excess), ("recompute", 3 + 0 * excess)):
                found = loss_blocks("s", np.repeat(losses, 4).tolist(), length=8, unit=32, size=4)
                yield job(system, list(found), model=str(number))

    first, second = np.split(series(0.5, 200, 64), 2)
    home = home_with(tmp_path_factory.mktemp("home"), first=[*night(first)], second=[*night(second)])
    with warehouse.reading(home) as db:
        found = {view: warehouse.frame(db, f"FROM {view}") for view in ("scores", "totals", "pairs")}
        changes = compare_in(db, "first", "second")
    found["changes"] = pl.DataFrame(map(asdict, changes.rows), infer_schema_length=None)
    return found


@pytest.mark.parametrize(
    ("view", "metric", "truth"),
    [
        ("scores", "perplexity", math.exp(3)),
        ("scores", "perplexity_ratio", 1),
        ("scores", "first_window_ratio", 1),
        ("scores", "worst_perplexity_ratio", 1),
        ("totals", "perplexity_ratio", 1),
        ("pairs", "perplexity", 0),
        ("changes", "perplexity", 0),
    ],
)
def test_every_perplexity_interval_allows_for_correlated_blocks(correlated, view, metric, truth):
    rows = correlated[view].filter(system="a", metric=metric)
    assert ((rows["low"] <= truth) & (truth <= rows["high"])).mean() >= 0.93


@pytest.mark.parametrize("view", ["pairs", "changes"])
def test_correlated_blocks_raise_no_more_false_alarms_than_the_level(correlated, view):
    assert (correlated[view].filter(system="a")["p"] <= 0.05).mean() <= 0.07
