"""The page says what the views say, where a careless reading would give a wrong number."""

from dataclasses import replace

import pytest

from memhorizon.core.meter import Meter
from tests.dashboards.browser import opened
from tests.dashboards.runs import ALL, answers_with_text
from tests.stored import answers, free_answers, job

pytestmark = pytest.mark.slow


def test_a_limit_is_held_against_the_peak_and_admits_the_figure_shown(reader, tmp_path):
    meter = Meter(questions=10, note_tokens=340, most_note_tokens=1044, device_bytes=5_853_184, timed_at=9)
    meter.query_seconds = [0.00234] * 90 + [0.5004] * 10
    meter.stream_tokens, meter.write_model_tokens, meter.write_rate = 100, 10, 1 / 3
    small = job("small", answers({1: "10 " * 12}), meter=Meter(questions=10, device_bytes=1))
    opened(reader, tmp_path, "cost", run=[job("large", answers({1: ALL}), meter=meter), small])
    assert reader.table("Usage")["large"] == ["5.85", "0", "1,044", "0.333", "2.3", "500"]
    for label, refused, admitted in (
        ("State on the device, MB", "5.84", "5.85"),
        ("Retrieved text, tokens a question", "1043", "1044"),
        ("Writing, model tokens a stream token", "0.33", "0.333"),
        ("Latency, ms a question", "2.2", "2.3"),
        ("Slow questions, ms a question", "400", "500"),
    ):
        assert "Ruled out: large (" in reader.fill(label, refused).text(".verdict"), label
        assert reader.fill(label, admitted).text(".verdict").startswith("Access: large "), label
    assert reader.table("Latency")["large"][2].startswith("2.3 ms [2.3, 2.3], p95 500 ms [2.3, 500]")


def test_an_update_question_shows_its_own_twin(reader, tmp_path):
    samples = [
        replace(sample, kind=kind, sample_id=f"{kind}/{sample.twin}", question=f"Ask {kind}.", position=place)
        for place, kind in enumerate(("update_first", "update"))
        for sample in answers_with_text("a", {1: "11"})
    ]
    opened(reader, tmp_path, "samples", run=[job("a", samples)]).click("tbody a:text-is('Ask update.')")
    sample, twin = reader.page.locator("article").all_inner_texts()
    assert "update/0" in sample and "update/1" in twin and "update_first" not in twin


def test_trends_join_neither_a_reused_result_nor_another_scorers(reader, tmp_path):
    def run(marks, scorer="offline", reused=False):
        return [job("a", free_answers(marks, scorer), reused=reused, meter=Meter(device_bytes=10**6))]

    runs = {"one": run("1100"), "two": run("1100", reused=True), "three": run("1110")}
    opened(reader, tmp_path, "trends", **runs, four=run("1000", "offline 2"))
    traces = reader.traces("Answers")
    assert traces["a"][1] == [0.5, 0.75, None, 0.25]
    assert traces["a, reused"] == (["1970-01-02 00:00:00"], [0.5])
    assert len(reader.traces("State on the device on ThreeH")["a"][0]) == 3
    assert reader.click("figure summary").table("Answers by run")["two"][0].endswith("reused from one")


def test_an_export_has_the_pages_verdict(reader, tmp_path):
    stored = [job("a", answers({1: "11 " * 22})), job("b", answers({1: "11 " * 17 + "00 " * 5}))]
    opened(reader, tmp_path, "versus", run=stored)
    assert reader.table("Paired differences")["Access accuracy"][0].startswith("too few samples to confirm")
    assert [row["verdict"] for row in reader.rows("Paired differences")] == ["unconfirmed"]


def test_the_judges_replies_and_gaps_are_shown(reader, tmp_path):
    more = {"offline_correct": True, "judge_reply": "No, <b>never</b>.", "notes": "same"}
    stored = [job(system, free_answers(marks, **more)) for system, marks in (("a", "1110"), ("b", "1uuu"))]
    opened(reader, tmp_path, "benchmarks", run=stored)
    assert reader.table("Answers judge agreement") == {
        "a": ["75% n = 4", "0", "1", "0"],
        "b unscored": ["100% n = 1", "0", "0", "3"],
    }
    reader.click('[data-name="Answers judge agreement"] a:text-is("1")').click("tbody a")
    assert "wrong: disputed" in reader.text("article")
    assert "Judge’s reply No, <b>never</b>. Offline scorer right" in reader.text("article")
    assert "a and b did the same thing on threeh" in reader.click("#tab-overview").text(".problems")
    assert "a and b did the same thing on ThreeH." in reader.click("#tab-versus").text()
