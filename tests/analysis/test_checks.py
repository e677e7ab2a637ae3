import json
from dataclasses import replace

from memhorizon.analysis.problems import problems
from memhorizon.analysis.regression.compare import compare_in
from memhorizon.analysis.regression.wording import change_table
from memhorizon.analysis.tables import overall_table
from memhorizon.backends import warehouse
from memhorizon.core.meter import Meter
from tests.stored import answers, blocks, free_answers, home_with, job, results

ALL, NONE = "11 " * 12, "00 " * 12


def noted(system, notes, marks="1010"):
    return job(system, [replace(s, notes=note) for s, note in zip(free_answers(marks), notes, strict=True)])


def test_systems_with_the_same_notes_are_named(tmp_path):
    stored = [noted("k1", "abcd"), noted("k2", "abcd"), noted("k3", "abcd"), noted("oracle", "abcd")]
    others = [noted("swapped", "abdc"), noted("one off", "abce"), noted("noisy", "abce", "1011")]
    assert problems(results(tmp_path, *stored, *others)) == [
        "k1, k2 and k3 did the same thing on threeh: the same notes and answers in all 4 samples",
        "one off and noisy did the same thing on threeh: the same notes in all 4 samples, so no gap between "
        "them comes from their stores",
    ]


def test_systems_without_notes_are_the_same_only_if_their_outputs_are(tmp_path):
    def jobs(system, score, loss):
        samples = free_answers("10", notes="", option_scores=(score,))
        return job(system, samples), job(system, blocks({1: [(loss, 4)]}))

    stored = [*jobs("a", -1, 2), *jobs("b", -1.01, 2), *jobs("c", -1, 2.01), *jobs("d", -1, 2)]
    assert results(tmp_path, *stored).identical.select("system", "other").rows() == [("d", "a")]


def test_an_agents_notes_count_at_every_step(tmp_path):
    def agent(system, first_note):
        steps = json.dumps([{"notes": first_note, "memory": [system]}, {"notes": "last"}])
        return job(system, free_answers("1", notes="last", trajectory=steps))

    broken = job("d", free_answers("1", trajectory="not JSON"))
    found = results(tmp_path, agent("a", "x"), agent("b", "y"), agent("c", "x"), broken)
    assert found.identical.select("system", "other").rows() == [("c", "a")]


def test_a_twin_is_the_same_question_about_the_other_history(tmp_path):
    samples = [
        replace(sample, kind=kind, sample_id=f"{kind}/{sample.sample_id}")
        for kind in ("update_first", "update")
        for sample in answers({1: "11 1", 2: "11"})
    ]
    found = results(tmp_path, job("a", samples), job("b", samples)).samples
    assert found.height == 20
    for sample_id, twin_id in found.select("sample_id", "twin_id").rows():
        question, twin = sample_id.rsplit("/", 1)
        assert twin_id == (None if question.endswith("/1/1") else f"{question}/{1 - int(twin)}")


def test_a_reused_result_names_the_run_that_measured_it(tmp_path):
    def jobs(*reused):
        return [job("a", answers({1: ALL}, t), reused=t in reused) for t in ("access", "utility")]

    runs = {"orphan": jobs("access", "utility"), "one": jobs(), "two": jobs("access")}
    home = home_with(tmp_path, **runs, three=jobs("access", "utility"))
    with warehouse.reading(home) as db:
        rows = db.sql("SELECT run, track, reused, measured_in FROM trends").fetchall()
        costs = db.sql("SELECT run, reused, reused_jobs FROM cost_trends WHERE run[1] = 't'").fetchall()
        changes = compare_in(db, "one", "two")
    assert {(run, track): origin for run, track, reused, origin in rows if reused} == {
        ("orphan", "access"): None,
        ("orphan", "utility"): None,
        ("two", "access"): "one",
        ("three", "access"): "one",
        ("three", "utility"): "two",
    }
    assert sorted(costs) == [("three", True, 2), ("two", False, 1)]
    assert [row[3] for row in change_table(changes).rows] == ["reused", "no change seen"]


def test_usage_is_the_peak_and_traffic_includes_the_memory_model(tmp_path):
    meter = Meter(questions=2, note_tokens=70, most_note_tokens=44, read_model_tokens=9, write_rate=3)
    meter.memory_input_tokens, meter.memory_output_tokens, meter.all_read_model_tokens = 90, 10, 10
    samples = [replace(sample, steps=3 + 4 * sample.twin) for sample in answers({1: "11"})]
    home = home_with(tmp_path, run=[job("a", samples, meter=meter)])
    with warehouse.reading(home) as db:
        assert dict(db.sql("SELECT axis, amount FROM usage WHERE amount > 0").fetchall()) == {
            "read_tokens": 44,
            "write_tokens": 3,
            "mean_read_model_tokens": 9,
            "steps": 7,
            "endpoint_tokens": 50,
        }


def test_a_system_off_the_front_is_dominated_only_if_the_samples_show_it(tmp_path):
    marks = {"best": (ALL, 1), "close": ("11 " * 10 + "00 00", 2), "bad": (NONE, 2), "dear": (ALL, 3)}
    stored = [job(name, answers({1: each}), meter=Meter(device_bytes=n)) for name, (each, n) in marks.items()]
    found = results(tmp_path, *stored).pareto.filter(axis="device_mb")
    assert found["on_front"].to_list() == [True, False, False, False]
    assert found["dominated"].to_list() == [False, False, True, True]


def test_the_terminal_rounds_no_score_up_to_a_hundred(tmp_path):
    scores = results(tmp_path, job("a", free_answers("1" * 399 + "0"))).scores
    assert overall_table(scores).rows[0][1].startswith("99.7% [")
