import pytest

from memhorizon.analysis.mlflow_metrics import horizon_tags, job_counts, run_description, run_metrics
from tests.stored import answers, job, results

RIGHT, WRONG = "11 " * 40, "00 " * 40


def test_a_horizon_has_one_name_and_a_number_only_where_one_was_reached(tmp_path):
    found = results(
        tmp_path,
        job("near", answers({1: RIGHT, 2: WRONG})),
        job("far", answers({1: RIGHT, 2: RIGHT})),
        job("none", answers({1: WRONG, 2: WRONG})),
        job("greedy", answers({1: RIGHT, 2: RIGHT}), status="over_budget"),
        job("broken", status="failed"),
    )
    horizons = {name: value for name, value in run_metrics(found).items() if "horizon" in name}
    assert horizons == {"access_horizon.near": 1, "access_horizon.far": 2}
    assert {name.removeprefix("access_horizon."): text for name, text in horizon_tags(found).items()} == {
        "near": "1",
        "far": "≥ 2",
        "none": "< 1",
        "greedy": "over budget",
        "broken": "incomplete",
    }
    assert job_counts(found) == {
        "jobs_finished": 3,
        "jobs_over_budget": 1,
        "jobs_incomplete": 0,
        "jobs_failed": 1,
        "jobs_missing": 0,
    }


def test_a_horizon_that_is_not_measurable_says_so(tmp_path):
    found = results(tmp_path, job("a", answers({1: WRONG})), job("oracle", answers({1: "11 10 " * 20})))
    assert horizon_tags(found)["access_horizon.a"] == "not measurable"
    assert "access_horizon.a" not in run_metrics(found)


def test_accuracies_count_every_answer_once(tmp_path):
    metrics = run_metrics(results(tmp_path, job("a", answers({1: "11 11 10", 2: "00"}))))
    assert metrics == pytest.approx({"access_accuracy.a": 5 / 8, "access_twin_accuracy.a": 2 / 4})


def test_a_large_sweep_has_distinct_names_and_a_description_that_fits_a_tag(tmp_path):
    found = results(tmp_path, *(job("a", answers({1: "11"}), budget=f"W=10 read={n}") for n in range(60)))
    assert set(horizon_tags(found)) == {f"access_horizon.a.read={n}" for n in range(60)}
    assert len(text := run_description(found)) <= 8000 and text.endswith("has the other horizons.")
