"""The page explains its terms, and none of its sentences misleads."""

from dataclasses import replace

import pytest

from memhorizon.core.meter import Meter
from tests.dashboards.browser import opened, publish
from tests.dashboards.runs import ALL, NONE, RECALL, answers_with_text, jobs
from tests.stored import answers, home_with, job

pytestmark = pytest.mark.slow
HALF = "11 00 " * 6


def test_the_overview_says_what_its_systems_and_terms_are(reader, tmp_path):
    stored = [
        replace(each, info=replace(each.info, description=f"Is `{each.info.system}`.")) for each in jobs()
    ]
    text = opened(reader, tmp_path, run=stored).text(".glossary")
    for words in (
        "keeper Is keeper.",
        "W: the window, here 10 tokens",
        "Reference: a system that ignores the budget",
        "Twin accuracy: each fact is planted in two copies",
        "plain: the question repeats",
        "State on the device: what a system keeps on the GPU or CPU between tokens",
    ):
        assert words in text
    assert "Control" not in text and "paraphrase" not in text


def test_a_reference_is_named_as_such_and_its_rival_is_not(reader, tmp_path):
    stored = [job("dense", answers({1: NONE}), role="reference"), job("retrieval", answers({1: ALL}))]
    opened(reader, tmp_path, "versus", run=stored).choose("System", "dense [reference]")
    verdict = reader.table("Paired differences")["Access accuracy"][0]
    assert verdict == "retrieval is better p < 0.001 dense is not ranked: reference"


def test_a_sample_without_a_store_shows_its_window(reader, tmp_path):
    more = {"evidence_stage": "shown", "in_window": True, "window_held": "Rain. The word is ant."}
    samples = [replace(sample, **more) for sample in answers_with_text("sinks", {1: "00"})]
    text = opened(reader, tmp_path, "samples", run=[job("sinks", samples)]).click("tbody a").text("article")
    assert "Window held Rain. The word is ant. Memory returned it has no store" in text
    assert "Evidence stage shown, in the window" in text


def test_a_threshold_that_guessing_reaches_is_called_out(reader, tmp_path):
    opened(reader, tmp_path, "utility", run=[job("a", answers({1: HALF}, "utility"))])
    assert "Guessing" not in reader.fill("Accuracy threshold", "0.26").text()
    warning = (
        "Guessing earns 25% accuracy on Utility, so at a threshold of 20% a horizon says nothing of memory."
    )
    assert warning in reader.fill("Accuracy threshold", "0.2").text()
    assert warning in reader.click("#tab-overview").text()
    assert "threshold ≤ chance" in reader.table("Scorecard")["a"][0]


def test_a_suites_own_threshold_under_chance_is_among_the_runs_warnings(reader, tmp_path):
    opened(reader, tmp_path, run=[job("a", answers({1: HALF}, "utility"), accuracy_threshold=0.25)])
    assert "threeh/utility: guessing earns 25%, so at a threshold of 25%" in reader.text("details.problems")


def test_a_system_whose_job_is_missing_keeps_its_row_under_failures(reader, tmp_path):
    opened(reader, tmp_path, "failures", run=[job("a", answers({1: HALF})), job("b", status="missing")])
    assert "b no scored answer incomplete" in reader.plot("Why answers were wrong").text_content()


def test_one_run_has_one_date_on_its_axis(reader, tmp_path):
    opened(reader, tmp_path, "trends", run=[job("a", answers({1: HALF}))])
    ticks = reader.plot("Access").locator(".xtick").all_text_contents()
    assert [tick.strip() for tick in ticks] == ["1 Jan 1970, 00:00"]


PARTS = {1: "11 " * 40, 2: "11 " * 40}
VERDICTS = {
    "Pick a.": ([("a", {1: ALL}), ("b", {1: NONE})], "a is better"),
    "No detectable difference between a and b.": (
        [("a", {1: HALF}), ("b", {1: HALF})],
        "no detectable difference",
    ),
    "The samples are too few to separate a and b.": (
        [("a", {1: ALL}), ("b", {1: "11 " * 11 + "00"})],
        "too few",
    ),
    "No difference that matters between a and b.": (
        [("a", {1: "11 " * 400 + "00 " * 400}), ("b", {1: "11 " * 380 + "10 " * 20 + "00 " * 400})],
        "under 2% apart",
    ),
    "a is best overall, but not everywhere.": (
        [
            ("a", PARTS | {3: "11 " * 40, 4: "00 " * 40}),
            ("b", {at: ("00 ", "11 ")[at == 4] * 40 for at in range(1, 5)}),
        ],
        "a is better",
    ),
    "a and b differ only in parts.": ([("a", {1: ALL, 2: NONE}), ("b", {1: NONE, 2: ALL})], "no detectable"),
    "No system is best at everything.": (
        [("a", {1: ALL}), ("b", {1: NONE}), ("a", {1: NONE}, "utility"), ("b", {1: ALL}, "utility")],
        "a is better",
    ),
    "a and b share no measure, and cannot be compared.": (
        [("a", {1: ALL}), ("b", {1: ALL}, "utility")],
        None,
    ),
    "a is not behind, and not shown to be ahead.": (
        [("a", {1: ALL}), ("b", {1: ALL}), ("a", {1: ALL}, "utility")],
        "no detectable",
    ),
}


def test_every_kind_of_verdict_heads_the_overview_and_agrees_with_head_to_head(reader, tmp_path):
    runs = {
        f"run {number}": [job(name, answers(*marks)) for name, *marks in systems]
        for number, (systems, _) in enumerate(VERDICTS.values())
    }
    publish(home := home_with(tmp_path, **runs), "run 0")
    reader.open(home.dashboard, a="a", b="b")
    for run, (headline, (_, pair)) in zip(runs, VERDICTS.items(), strict=True):
        assert reader.choose("Run", run).click("#tab-overview").text(".verdict h2") == headline
        reader.click("#tab-versus")
        if pair:
            assert reader.table("Paired differences")["Access accuracy"][0].startswith(pair), headline
        else:
            assert "The two share no scored sample" in reader.text()


def test_a_limit_on_money_rules_out_the_dearer_system(reader, tmp_path):
    def priced(system, marks, input_tokens):
        meter = Meter(questions=24, requests=24, input_tokens=input_tokens, output_tokens=2400)
        return job(system, answers({1: marks}), meter=meter, input_price=2.0, output_price=10.0)

    opened(reader, tmp_path, "cost", run=[priced("dear", ALL, 240_000), priced("cheap", HALF, 24_000)])
    # A question takes 10,000 or 1,000 tokens at 2 a million, and 100 at 10 a million.
    assert [row[-1] for row in reader.table("Usage").values()] == ["21", "3"]
    label = "Money, for 1,000 questions"
    assert reader.fill(label, "21").text(".verdict").startswith("Access: dear has the highest accuracy")
    assert (
        reader.fill(label, "20").text(".verdict").endswith("Ruled out: dear (money 21 for 1,000 questions).")
    )


def test_models_budgets_and_variants_each_have_their_own_verdict_and_window(reader, tmp_path):
    scopes = [(model, window, variant) for model in "mn" for window in (10, 20) for variant in ("x=1", "x=2")]
    stored = [
        job(system, answers({1: marks}), model=model, budget=f"W={window}", window=window, variant=variant)
        for number, (model, window, variant) in enumerate(scopes)
        for system, marks in ((f"best{number}", ALL), ("worst", NONE))
    ]
    opened(reader, tmp_path, run=stored)
    for number, (model, window, variant) in enumerate(scopes):
        reader.choose("Model", model).choose("Budget", f"W={window}").choose("Variant", variant)
        assert reader.text(".verdict h2") == f"Pick best{number}."
        assert f"here {window} tokens" in reader.text(".glossary")


def test_an_incomplete_job_is_named_with_its_cause_and_not_ranked(reader, tmp_path):
    partial = job("a", answers({1: ALL}), status="incomplete")
    partial = replace(partial, outcome=replace(partial.outcome, error="3 requests failed"))
    opened(reader, tmp_path, run=[partial, job("b", answers(RECALL["sinks"]))])
    assert "a is incomplete on threeh/access: 3 requests failed" in reader.text(".problems")
    assert "Left out of the choice: a [incomplete]." in reader.text(".verdict")
    assert "a incomplete" in reader.table("Scorecard")
