import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration.intervals import HISTORIES, history_coverage
from memhorizon.analysis.statistics.intervals import proportion
from memhorizon.core.sample import Sample
from tests.stored import job, results


def wilson(hits, count):
    return pytest.approx(tuple(stats.binomtest(hits, count).proportion_ci(method="wilson")))


@pytest.mark.parametrize("hits", [0, 1, 7, 19, 20])
def test_independent_samples_get_wilsons_interval(hits):
    assert proportion([1] * hits + [0] * (20 - hits), [1] * 20)[1:] == wilson(hits, 20)


def test_copies_of_a_sample_add_no_certainty():
    assert proportion([4] * 7 + [0] * 13, [4] * 20)[1:] == wilson(7, 20)


def test_twins_that_always_disagree_count_no_more_than_their_number():
    assert proportion([1] * 10, [2] * 10)[1:] == wilson(10, 20)


@pytest.mark.parametrize("facts", [2, 10, 12, 48])
def test_a_miss_never_lifts_a_good_scores_lower_edge(facts):
    def low(halves, blanks):
        return proportion([1] * halves + [0] * blanks + [2] * (facts - halves - blanks), [2] * facts).low

    for halves in range(facts // 2):
        for blanks in range(facts // 4 + 1):
            assert low(halves + 1, blanks) < low(halves, blanks)
            assert low(halves, blanks + 1) < low(halves + 1, blanks)


@pytest.mark.parametrize("share", [0.25, 0.75, 0.95])
@pytest.mark.parametrize("facts", [12, 48])
def test_intervals_cover_the_truth_when_twins_are_alike(share, facts):
    rng = np.random.default_rng(0)
    trials = rng.binomial(2, rng.beta(share, 1 - share, (1000, facts)))
    bounds = [proportion(hits.tolist(), [2] * facts) for hits in trials]
    assert 0.93 <= np.mean([low <= share <= high for _, low, high in bounds]) <= 0.995


@pytest.mark.parametrize("correlation", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("sizes", HISTORIES.values(), ids=HISTORIES)
def test_intervals_cover_the_truth_with_few_and_unequal_histories(sizes, correlation):
    for share in (0.5, 0.85):
        assert history_coverage(sizes, share, correlation, trials=1000, seed=2000)[0] >= 0.93


def test_ten_like_histories_get_an_interval_near_the_true_spread():
    size, correlation = 200, 0.02
    error = np.sqrt(0.25 * (1 + (size - 1) * correlation) / (10 * size))
    assert history_coverage([size] * 10, 0.5, correlation, trials=1000)[1] < 1.5 * 1.96 * error


def test_the_mean_over_types_allows_for_the_histories_that_they_share(tmp_path):
    """Each of 20 histories is all right or all wrong, so its five types are worth one sample together."""
    samples = [
        Sample(
            track="qa", kind=kind, sample_id=f"{history}/{kind}", cluster=str(history), correct=history < 9
        )
        for history in range(20)
        for kind in "abcde"
    ]
    scores = results(tmp_path, job("a", samples)).scores
    row = scores.filter(metric="type_mean_accuracy").row(0, named=True)
    assert (row["value"], row["n"]) == (pytest.approx(0.45), 100)
    assert (row["low"], row["high"]) == wilson(9, 20)
