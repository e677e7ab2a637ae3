from dataclasses import replace

import duckdb
import pyarrow.parquet as pq
import pytest

from tests.dashboards.browser import VIEWS, publish
from tests.dashboards.runs import ALL, NONE, RECALL, answers_with_text, jobs
from tests.stored import answers, home_with, job

HOSTILE = "</script><img src=x onerror=alert(1)><a href='//a.invalid'>{{7*7}}%{x}${y}&lt;|"
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1"]


def opened(reader, folder, *stored, name="run"):
    home = home_with(folder, **{name: list(stored)})
    publish(home, name)
    return reader.open(home.dashboard)


def each_view(reader):
    for view in VIEWS:
        reader.click(f"#tab-{view}")
        for summary in reader.page.locator("figure summary").all():
            summary.click()
        assert not {"undefined", "null", "NaN", "NaN%"} & set(reader.settle().text().split()), view
        yield view


@pytest.mark.slow
def test_hostile_text_stays_text_in_every_view(reader, tmp_path):
    texts = dict.fromkeys(("question", "evidence", "notes", "answer", "expected", "kind"), HOSTILE)
    stored = [
        job(
            system,
            [replace(s, **texts) for s in answers_with_text(system, marks, track)],
            model=HOSTILE,
            **more,
        )
        for system, marks in ((HOSTILE, RECALL["keeper"]), ("__proto__", RECALL["sinks"]))
        for track, more in (
            ("access", {}),
            (HOSTILE, {"benchmark": HOSTILE, "variant": HOSTILE, "pooled": True}),
        )
    ]
    opened(reader, tmp_path, *stored, job("b", status="failed", model=HOSTILE), name=HOSTILE)
    assert reader.text(".verdict h2") == f"Pick {HOSTILE}."
    assert "OSError: <b>full</b>" in reader.text()
    assert HOSTILE in reader.page.title()
    for view in each_view(reader):
        assert not reader.page.locator("img, svg a, a[href*='//a.']").count(), view
    reader.click("#tab-access").point_at("Twin accuracy by distance", 2, 10 / 12)
    assert reader.page.locator(".hovertext").text_content().startswith(HOSTILE[:60])
    assert reader.click("#tab-samples").click("tbody a").page.locator("pre").first.text_content() == HOSTILE
    assert not reader.page.locator("img").count()


@pytest.mark.slow
def test_one_system_alone_is_not_called_the_best(reader, tmp_path):
    opened(reader, tmp_path, job("only", answers({1: "11"})))
    assert reader.text(".verdict h2") == "only is the only system that can be ranked."
    assert "only one system" in {view: reader.text() for view in each_view(reader)}["versus"]


@pytest.mark.slow
def test_failed_and_over_budget_results_are_shown_and_not_ranked(reader, tmp_path):
    opened(
        reader,
        tmp_path,
        job("greedy", answers({1: ALL}), status="over_budget"),
        job("broken", answers({1: ALL})),
        job("broken", status="failed", track="utility"),
        job("weak", answers({1: NONE})),
        job("weak", answers({1: "11 00"}, "utility")),
    )
    assert reader.text(".verdict h2") == "weak is the only system that can be ranked."
    card = reader.table("Scorecard")
    assert (card["broken incomplete"][1], card["greedy over budget"][1]) == ("missing", "not run")
    assert "broken failed on threeh/utility" in reader.text(".problems")
    assert list(each_view(reader)) == VIEWS
    looks = "plot => plot.data.filter(t => t.name).map(t => [t.line.dash, t.marker.symbol.endsWith('open')])"
    found = reader.click("#tab-access").plot("Accuracy by distance").evaluate(looks)
    assert found == [["dot", True], ["dot", True], ["solid", False]]


@pytest.mark.slow
def test_a_run_in_which_every_job_failed_still_has_every_view(reader, tmp_path):
    opened(reader, tmp_path, job("a", status="failed"), job("b", status="missing", track="stability"))
    assert reader.text(".verdict h2") == "No system can be ranked."
    assert not [view for view in each_view(reader) if "0%" in reader.text()]


@pytest.mark.slow
def test_variants_hide_no_track_and_share_their_seed(reader, tmp_path):
    places = [("access", f"seed={seed}") for seed in range(3)] + [("recall", "tracks=recall")]
    places += [("utility", f"seed={seed}, n={n}") for seed in range(3) for n in (1, 2)]
    stored = [
        job(system, answers({1: marks * 8}, track), variant=variant)
        for track, variant in places
        for system, marks in (("a", "11 "), ("b", "00 "))
    ]
    head = opened(reader, tmp_path, *stored).choose("Variant", "seed=1, n=2").text("thead")
    assert all(
        name in head for name in ("Access (seed=1)", "Recall (tracks=recall)", "Utility (seed=1, n=2)")
    )
    assert reader.text(".verdict h2") == "Pick a."  # more seeds must not raise the bar for each


@pytest.mark.slow
def test_a_link_to_another_run_keeps_the_budget_and_a_warning_names_its_own(reader, tmp_path):
    good, bad = job("a", answers({1: ALL})), job("a", answers({1: NONE}), budget="W=5", status="over_budget")
    home = home_with(tmp_path, old=[bad, good], new=[good])
    publish(home, "new")
    reader.open(home.dashboard, view="trends").click_point("Access", "1970-01-01 00:00:00", 1)
    assert reader.text("[role=status]").startswith("24 samples; 24 of 24")
    assert "a is over budget on threeh/access (W=5)" in reader.click("#tab-overview").text(".problems")


@pytest.mark.slow
def test_long_names_stay_apart_and_a_metric_leads_to_its_own_samples(reader, tmp_path):
    samples = [
        replace(s, metrics={"stale_rate": 1.0} if s.twin else None)
        for s in answers_with_text("a", {1: NONE}, "calls")
    ]
    stored = [
        job(f"retrieval(search=embedding, context=recompute, k={k})", samples, pooled=True) for k in (1, 2)
    ]
    opened(reader, tmp_path, *stored).click("#tab-failures")
    assert "retrieval(k=2, …)" in reader.plot("Why answers were wrong").text_content()
    reader.click("#tab-benchmarks").click("tr:has-text('Stale values') a")
    assert reader.text("[role=status]").startswith("12 samples that count towards “stale values”")


@pytest.mark.slow
def test_exports_hold_every_row_and_no_formula(reader, tmp_path):
    texts = [*FORMULAS, 'a "b",\nc', "é😀" * 99, "", "a|b *c*"] * 5
    samples = [
        replace(s, answer=text)
        for s, text in zip(answers_with_text("a", {0.5: "10 " * 25}), texts, strict=True)
    ]
    opened(reader, tmp_path, job("a", samples)).click("#tab-samples")
    expected = {sample.sample_id: sample for sample in samples}

    written = {row["sample_id"]: row["answer"] for row in reader.rows("Samples")}
    assert written == {name: "'" * (s.answer in FORMULAS) + s.answer for name, s in expected.items()}

    path = reader.export("Samples", "Parquet")
    columns = ["sample_id", "answer", "correct", "distance", "position", "loss"]
    rows = pq.read_table(path, columns=columns).to_pylist()
    assert {row["sample_id"]: row for row in rows} == {
        name: {column: getattr(sample, column) for column in columns} for name, sample in expected.items()
    }
    assert duckdb.read_parquet(str(path)).aggregate("count(*), sum(position)").fetchall() == [(50, 6000)]

    lines = reader.export("Samples", "Markdown").read_text(encoding="utf-8").splitlines()
    assert lines[2 + 50 :] == ["", "W, the window, is 10 tokens."]
    assert sum(r"| a\|b \*c\* |" in line for line in lines) == 5


def test_a_changed_run_gets_new_data_files_and_the_old_ones_go(tmp_path):
    def files(**runs):
        home = home_with(tmp_path, **runs)
        publish(home, "new")
        return {path.name: path.stat().st_ino for path in (home.dashboard.parent / "data").iterdir()}

    before = files(old=jobs(), new=[job("a", status="missing")])
    after = files(old=jobs(), new=[job("a", answers({1: "11"}))])
    assert (len(before), len(after), len(before.items() & after.items())) == (3, 4, 2)
