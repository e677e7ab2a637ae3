import math
from dataclasses import replace

import pytest

from memhorizon.analysis.mlflow_metrics import run_metrics
from memhorizon.analysis.summary import result_groups
from memhorizon.core.meter import Meter
from tests.stored import answers, blocks, job, results

RIGHT, WRONG = "11 " * 40, "00 " * 40


def one(frame, *columns, **where):
    (row,) = frame.filter(**where).select(columns).rows()
    return row


def test_accuracy_counts_answers_and_twin_accuracy_counts_pairs(tmp_path):
    scores = results(tmp_path, job("a", answers({1: "11 10 01 00 1? ??", 2: "?? ??"}))).scores
    shown = ("n", "value", "unsupported", "chance")
    assert one(scores, *shown, metric="accuracy", distance=1) == (9, 5 / 9, 3, 0.25)
    assert one(scores, *shown, metric="twin_accuracy", distance=1) == (4, 0.25, 2, 0.0625)
    assert one(scores, "n", "value", "low", "high", metric="accuracy", distance=2) == (0, None, None, None)


def test_a_horizon_is_the_end_of_the_unbroken_run(tmp_path):
    cases = [
        ([RIGHT, RIGHT, WRONG], ("measured", 2, 2, 2)),
        ([RIGHT, WRONG, RIGHT], ("measured", 1, 1, 1)),
        ([WRONG, RIGHT, RIGHT], ("measured", 0, 0, 0)),
        ([RIGHT, RIGHT, RIGHT], ("at_least", 4, 4, None)),
        ([RIGHT, RIGHT, "?? " * 40], ("at_least", 2, 2, None)),
        ([RIGHT, "11 11 11 00 " * 10, WRONG], ("measured", 2, 1, 2)),
        ([RIGHT, "11 " * 29 + "10 " * 11, WRONG], ("measured", 1, 1, 2)),
        (["?? " * 40] * 3, ("missing", None, None, None)),
    ]
    stored = [
        job(str(i), answers(dict(zip((1, 2, 4), case[0], strict=True)))) for i, case in enumerate(cases)
    ]
    found = results(tmp_path, *stored).horizons.filter(metric="twin_accuracy")
    assert found.select("status", "horizon", "low", "high").rows() == [expected for _, expected in cases]


def test_a_ceiling_under_the_threshold_is_not_a_horizon_of_zero(tmp_path):
    found = results(tmp_path, job("a", answers({1: WRONG})), job("oracle", answers({1: "11 10 " * 20})))
    shown = ("status", "horizon", "ceiling", "threshold")
    assert one(found.horizons, *shown, system="a", metric="twin_accuracy") == (
        "not_measurable",
        None,
        0.5,
        0.75,
    )
    assert one(found.horizons, *shown, system="a", metric="accuracy") == ("measured", 0, 0.75, 0.75)
    assert not [name for name in run_metrics(found) if "horizon" in name]


def test_a_horizon_is_missing_while_its_ceiling_is(tmp_path):
    found = results(tmp_path, job("a", answers({1: WRONG})), job("oracle", status="failed"))
    assert one(found.horizons, "status", "horizon", system="a", metric="accuracy") == ("missing", None)


def test_perplexity_is_weighted_by_tokens_and_paired_with_the_reference(tmp_path):
    reference = blocks({1: [(2, 1), (3, 3)], 2: [(5, 2), (1, 2)], 4: [(1, 2), (1, 2)], 8: [(1, 2), (1, 2)]})
    own = blocks({1: [(2, 1), (3, 3)], 2: [(5.1, 2), (1, 2)], 4: [(2, 2), (1, 2)], 8: [(1, 2), (None, 2)]})
    found = results(tmp_path, job("a", own), job("recompute", reference))

    def curve(metric):
        values = found.scores.filter(system="a", metric=metric).sort("distance")["value"]
        return [value and math.log(value) for value in values]

    assert curve("perplexity") == pytest.approx([2.75, 3.05, 1.5, None])
    assert curve("perplexity_ratio") == pytest.approx([0, 0.05, 0.5, None])
    assert curve("first_window_ratio") == pytest.approx([0, 0.3, -1.25, None])
    assert curve("worst_perplexity_ratio") == pytest.approx([0.5])
    assert one(found.horizons, "status", "horizon", "threshold", system="a") == ("measured", 2, 1.1)


def test_other_budgets_are_never_mixed_in(tmp_path):
    found = results(
        tmp_path,
        job("a", blocks({1: [(2, 1)]})),
        job("recompute", blocks({1: [(1, 1)]}), budget="W=20"),
        job("a", answers({1: RIGHT})),
        job("a", answers({1: WRONG}), budget="W=20"),
    )
    assert one(found.scores, "value", system="a", metric="perplexity_ratio") == (None,)
    assert found.scores.filter(metric="accuracy").select("budget", "value").rows() == [
        ("W=10", 1),
        ("W=20", 0),
    ]


def test_only_whole_results_within_budget_are_ranked(tmp_path):
    right = answers({1: RIGHT})
    found = results(
        tmp_path,
        job("whole", right),
        job("oracle", right),
        job("greedy", right, status="over_budget"),
        job("partial", right),
        job("partial", status="missing", shard=1),
        job("broken", status="failed"),
    )
    assert found.costs.filter("ranked")["system"].to_list() == ["whole"]
    assert one(found.horizons, "status", "horizon", system="broken") == ("missing", None)
    assert one(found.costs, "device_bytes", "read_tokens", system="broken") == (None, None)
    assert found.unfinished["system"].to_list() == ["partial", "broken"]
    assert {name.partition(".")[2] for name in run_metrics(found)} == {"whole", "oracle"}


def test_costs_are_peaks_means_and_medians(tmp_path):
    first = Meter(questions=1, note_tokens=10, reads_with_notes=1, device_bytes=7, timed_at=5)
    first.token_seconds, first.query_seconds = [9.0], [0.25]
    second = Meter(questions=3, note_tokens=2, device_bytes=5, timed_at=50, token_seconds=[0.5, 2.0, 1.0])
    found = results(tmp_path, job("a", meter=first), job("a", meter=second, shard=1), job("b"))
    shown = ("device_bytes", "read_tokens", "read_frequency", "token_latency_ms", "query_latency_ms")
    assert one(found.costs, *shown, system="a") == (7, 3, 0.25, 1000, 250)
    assert one(found.costs, *shown, system="b") == (None, None, None, None, None)


def test_a_track_without_a_plain_curve_is_summarised_by_its_other_conditions(tmp_path):
    plain = [replace(sample, distance=None, distance_tokens=None) for sample in answers({1: RIGHT}, "order")]
    delayed = answers({1: RIGHT, 2: WRONG}, "order", condition="delayed")
    found = results(tmp_path, job("a", plain), job("a", delayed, condition="delayed", job_key="other"))
    (group,) = result_groups(found)
    table = group.horizon_table()
    assert table.header == ["system", "order, delayed\naccuracy ≥ 75%"]
    assert table.rows == [["a", "1W [1, 1]"]]


def test_a_single_block_has_no_interval(tmp_path):
    scores = results(tmp_path, job("a", blocks({1: [(2, 1)]}))).scores
    assert one(scores, "value", "low", "high", metric="first_window_ratio") == (1, None, None)
