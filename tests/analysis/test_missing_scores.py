"""A failure of the judge or the reader is missing data, and is never blamed on memory."""

from dataclasses import replace

import pytest

from memhorizon.analysis.mlflow_metrics import job_metrics, run_metrics
from memhorizon.analysis.problems import problems
from memhorizon.analysis.regression.baseline_check import check_against_baseline
from memhorizon.analysis.regression.compare import NotComparableError, compare_in
from memhorizon.analysis.results import read_results
from memhorizon.backends import warehouse
from memhorizon.core.meter import Meter
from memhorizon.core.run.job import JobResult
from tests.stored import answers, free_answers, home_with, job, results

ALL, NONE = "11 " * 12, "00 " * 12


def free(system, marks, scorer="judge j", **more):
    return job(system, free_answers(marks, scorer, **more), benchmark="own", meter=Meter(device_bytes=1))


def calls(system, made, right=0):
    """Twelve tasks, of which the first `made` got a tool call and the first `right` the right one."""
    samples = [
        replace(
            sample,
            called=index < made,
            correct=index < right,
            metrics={"slot_f1": float(index < right), "evidence_recall": 1.0},
        )
        for index, sample in enumerate(answers({1: "00 " * 6}, "calls", status="scored"))
    ]
    return job(system, samples, benchmark="toolargs")


def metrics_of(samples):
    return job_metrics(JobResult(samples, Meter(), 1, "", "cpu"))


def test_a_system_with_five_of_six_answers_unscored_is_not_ranked(tmp_path):
    found = results(tmp_path, free("lucky", "1uuuuu"), free("a", "111100"), free("b", "110000"))
    assert found.costs.select("ranked", "patchy").rows() == [(False, True), (True, False), (True, False)]
    assert found.costs["unranked"][0] == "unscored"
    assert found.pareto.filter("on_front", axis="device_mb")["system"].to_list() == ["a"]
    (verdict,) = found.verdicts.to_dicts()
    assert verdict["tracks"][0]["ranking"] == ["a", "b"]
    assert "lucky is left out through no fault of memory" in verdict["reasons"]
    assert found.samples.filter(status="unscored")["failure"].null_count() == 5
    assert "lucky on own: 5 of 6 answers got no verdict from the scorer" in " ".join(problems(found))
    assert not [name for name in run_metrics(found) if "lucky" in name]
    assert "accuracy" not in metrics_of(free_answers("1uuuuu"))
    assert metrics_of(free_answers("10rr", "offline"))["accuracy"] == 0.5


def test_a_large_track_does_not_hide_the_gaps_of_a_small_one(tmp_path):
    large = job("a", answers({1: ALL * 9}, status="scored"), benchmark="own")
    assert results(tmp_path, free("a", "1uuuuu"), large).costs["unranked"].to_list() == ["unscored"]


def test_rubric_questions_are_missing_only_if_there_is_a_judge(tmp_path):
    found = results(tmp_path, free("a", "11rr", "offline 2"), free("b", "10rr", "offline 2"))
    assert found.costs["ranked"].all()
    assert problems(found) == ["own: 2 of 4 questions need a `judge`, and count for no system"]
    assert not results(tmp_path, free("a", "11rr"), free("b", "10rr")).costs["ranked"].any()


def test_an_answer_that_only_the_judge_fails_is_not_blamed_on_memory_or_the_reader(tmp_path):
    more = {"evidence_stage": "not_retrieved", "judge_reply": "No."}
    stored = [free("a", "0", offline_correct=True, **more), free("b", "0", offline_correct=False, **more)]
    found = results(tmp_path, *stored, free("oracle", "0", offline_correct=True, **more))
    assert found.samples["failure"].to_list() == ["disputed", "not_retrieved", "disputed"]


def test_the_judge_is_held_against_the_offline_scorer(tmp_path):
    samples = [
        replace(sample, offline_correct={"1": True, "0": False}.get(mark), judge_reply="because")
        for sample, mark in zip(free_answers("1110000u1"), "11011001?", strict=True)
    ]
    found = results(tmp_path, job("a", samples), job("b", free_answers("10"), benchmark="old"))
    shown = ("system", "n", "agreement", "judge_only", "offline_only", "unscored")
    assert found.judge_agreement.select(shown).rows() == [("a", 7, 4 / 7, 1, 2, 1)]
    assert "the judge differs from the offline scorer on 3 of 7 answers" in " ".join(problems(found))


def test_a_night_whose_judge_failed_is_neither_a_pass_nor_a_regression(tmp_path):
    for marks in ("1" + "u" * 19, "u" * 20):
        home = home_with(tmp_path, pinned="old", old=[free("a", "1" * 20)], new=[free("a", marks)])
        with warehouse.reading(home) as db:
            tonight = read_results(db)
        news, changes = check_against_baseline(home, "suite", tonight, 0.02)
        assert (news.verdict, changes.unfinished, changes.regressions) == ("failed", True, [])
        assert "scorer" in news.subject and "baseline" not in " ".join(news.lines)


def test_scores_of_two_scorer_versions_are_never_compared(tmp_path):
    old, new = free("a", "1" * 20, "offline"), free("b", "0" * 20, "offline 2")
    later = free("a", "0" * 20, "offline 2")
    with warehouse.reading(home_with(tmp_path, pinned="old", old=[old], new=[later], mixed=[old, new])) as db:
        mixed = read_results(db, "mixed")
        assert mixed.costs["unranked"].to_list() == ["mixed scorers"] * 2
        assert mixed.verdicts["headline"].to_list() == ["No system can be ranked."]
        assert db.sql("FROM pairs").fetchall() == []
        assert db.sql("SELECT count(DISTINCT series) FROM trends WHERE system = 'a'").fetchall() == [(2,)]
        with pytest.raises(NotComparableError, match=r"offline 2.*memhorizon baseline new"):
            compare_in(db, "baseline", "new")
        with pytest.raises(NotComparableError, match="offline 2"):
            compare_in(db, "a", "b", "mixed")


@pytest.mark.parametrize("made", [0, 1])
def test_a_model_that_makes_no_tool_calls_has_no_score_and_the_other_tracks_decide(tmp_path, made):
    recall = [job("a", answers({1: ALL})), job("b", answers({1: NONE}))]
    recall.append(job("broken", status="failed", benchmark="toolargs", track="calls"))
    found = results(tmp_path, calls("a", made), calls("b", 0), calls("oracle", 0), *recall)
    scores = found.scores.filter(track="calls", system="b")
    values = {"accuracy": None, "twin_accuracy": None, "slot_f1": None, "evidence_recall": 1}
    assert dict(scores.select("metric", "value").rows()) == values
    assert set(found.samples.filter(track="calls", called=False)["status"]) == {"no_call"}
    assert scores["unranked"][0] == "no tool calls"
    (verdict,) = found.verdicts.to_dicts()
    assert verdict["headline"] == "Pick a."
    assert "Tool arguments is left out through no fault of memory" in verdict["reasons"]
    assert (
        f"the model made a tool call in {made} of 36 tasks, so memory was not measured" in problems(found)[1]
    )


def test_holding_back_a_call_is_wrong_if_the_model_calls_when_it_has_the_evidence(tmp_path):
    found = results(tmp_path, calls("a", 0), calls("oracle", 4, right=4))
    assert found.scores.filter(system="a", metric="accuracy").select("value", "n", "ranked").rows() == [
        (0, 12, True)
    ]
    assert dict(found.samples.filter(system="a")["failure"].value_counts().rows()) == {
        "unknown": 4,
        "no_call": 8,
    }
    assert "a tool call in only 33% of the oracle's tasks" in problems(found)[0]


def test_mlflow_gets_no_accuracy_for_a_job_without_calls():
    metrics = metrics_of([replace(sample, called=False) for sample in answers({1: NONE})])
    assert (metrics["call_rate"], "accuracy" in metrics) == (0, False)


def test_a_model_that_stops_calling_tools_is_a_fall_in_answers_and_not_in_accuracy(tmp_path):
    home = home_with(tmp_path, old=[calls("a", 12, 12)], new=[calls("a", 0)])
    with warehouse.reading(home) as db:
        changes = compare_in(db, "old", "new")
    assert {row.metric: row.change for row in changes.rows} == {"answered": -1, "evidence_recall": 0}


def test_a_task_whose_source_is_in_no_history_is_not_blamed_on_memory(tmp_path):
    stored = job("a", answers({1: "0"}, kind="sources missing", evidence_stage="not_stored"))
    assert results(tmp_path, stored).samples["failure"].to_list() == ["no_source"]
