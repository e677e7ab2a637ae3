import shutil
from dataclasses import asdict

import pytest

from memhorizon.backends import warehouse
from memhorizon.backends.tracking.records import Change
from tests.dashboards.browser import VIEWS, publish
from tests.dashboards.runs import ALL, NONE, RECALL, jobs
from tests.stored import home_with

BUDGET = "W=10 read=8 external=4MB"
FALL = Change(
    model="m",
    budget=BUDGET,
    benchmark="threeh",
    variant="",
    system="keeper",
    system_before="keeper",
    track="access",
    condition="plain",
    metric="accuracy",
    n=72,
    before=0.85,
    after=0.33,
    change=-0.52,
    p=0.0005,
    verdict="worse",
)
TWINS = "Twin accuracy by distance"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    small = jobs(RECALL | {"keeper": RECALL["sinks"]}, budget="W=10 read=2 external=4MB")
    home = home_with(
        tmp_path_factory.mktemp("home"),
        pinned="monday",
        more={"tuesday": {"verdict": "regression", "baseline": "monday", "changes": [asdict(FALL)]}},
        monday=jobs(),
        tuesday=jobs(RECALL | {"keeper": {1: ALL, 2: NONE, 4: NONE}}),
        today=jobs() + small,
    )
    publish(home, "today", "http://mlflow.invalid")
    return home


@pytest.mark.parametrize("width", [1366, pytest.param(375, marks=pytest.mark.slow)])
def test_every_view_opens_from_disk_by_its_tab_and_fits_the_window(reader, home, width):
    reader.page.set_viewport_size({"width": width, "height": 768})
    reader.open(home.dashboard)
    for view in VIEWS:
        reader.click(f"#tab-{view}")
        assert f"view={view}" in reader.page.url
        assert reader.page.locator("main svg.main-svg, main table").count(), view
        for summary in reader.page.locator("figure summary").all():
            summary.click()
        assert reader.page.evaluate("document.documentElement.scrollWidth") <= width, view
        assert not {"undefined", "null", "NaN", "NaN%"} & set(reader.text().split()), view


def test_the_overview_names_the_system_to_pick_and_why_the_other_fails(reader, home):
    reader.open(home.dashboard)
    assert reader.text(".verdict h2") == "Pick keeper."
    assert "recompute is not behind, but was not measured on Access, Utility and Quiz." in reader.text(
        ".verdict"
    )
    access, _, quiz, stability, *costs = reader.table("Scorecard")["keeper"]
    assert (access, stability) == ("2W [1, ∞] n = 12 pairs a point", "≥ 4W [4, ∞] n = 40 tokens a point")
    assert quiz.startswith("85% [")  # 61 of 72
    assert costs == ["2 MB n = 144", "3 MB n = 144", "30 ms n = 2"]
    assert "sinks: in 132 of its 138 wrong answers, the evidence was neither in the window" in reader.text()


def test_a_point_leads_to_its_samples_and_a_sample_to_its_twin_and_its_run(reader, home):
    reader.open(home.dashboard, view="access")
    assert reader.traces(TWINS)["keeper"] == (
        pytest.approx([1, 2, 4], rel=0.05),
        pytest.approx([1, 10 / 12, 8 / 12]),
    )
    reader.click_point(TWINS, 2, 10 / 12)
    assert reader.text("[role=status]").startswith("24 samples; 21 of 24 scored answers are right")
    reader.choose("Outcome", "wrong").fill("Search", "KEY 10")
    assert reader.text("[role=status]").startswith("1 sample;")
    reader.click("tbody a")
    sample, twin = (" ".join(text.split()) for text in reader.page.locator("article").all_inner_texts())
    for part in (
        "Evidence The word for key 10 is bee.",
        "Memory returned note 10",
        "Answer cow",
        "not retrieved",
    ):
        assert part in sample
    assert "Answer ant Expected ant Outcome right" in twin
    link = reader.page.locator("article a").first.get_attribute("href")
    assert link == "http://mlflow.invalid/#/experiments/7/runs/id?workflowType=machine_learning"
    reader.page.reload()
    assert "note 10" in reader.settle().text("article")


@pytest.mark.slow
def test_a_cell_of_the_heat_map_leads_to_the_facts_at_that_position(reader, home):
    reader.open(home.dashboard, view="access").click_point("keeper", 1, 5)  # at 2W, facts 10 and 11
    assert reader.text("[role=status]").startswith(
        "4 samples with the fact between tokens 100 and 120; 1 of 4"
    )


@pytest.mark.slow
def test_the_threshold_moves_the_horizons_by_keyboard(reader, home):
    reader.open(home.dashboard, view="access")
    slider = reader.page.get_by_label("Accuracy threshold")
    for key, presses, expected in (
        ("ArrowLeft", 9, "≥ 4W"),
        ("ArrowRight", 18, "1W"),
        ("End", 1, "not meas"),
    ):
        for _ in range(presses):
            slider.press(key)
        assert reader.settle().table("Access horizons")["keeper"][0].startswith(expected)
    assert reader.click("#tab-overview").table("Scorecard")["keeper"][0].startswith("not measurable")


def test_moved_horizons_are_those_of_a_suite_with_that_threshold(reader, home, tmp_path):
    levels = [(0.1, 1), (0.5, 1.005), (0.75, 1.1), (10 / 12, 1.02), (0.9, 2), (1, 1.01)]
    runs = {str(pair): jobs(accuracy_threshold=pair[0], ratio_threshold=pair[1]) for pair in levels}
    suites = home_with(tmp_path, **runs)
    columns = "benchmark, track, system, condition, metric, horizon, horizon_tokens, low, high, status"
    reader.open(home.dashboard, view="samples")
    for run, (threshold, tolerance) in zip(runs, levels, strict=True):
        expected = warehouse.query(suites, f"SELECT {columns} FROM horizons WHERE run = '{run}'").to_pylist()
        reader.page.evaluate("go", {"threshold": threshold, "tolerance": tolerance})
        rows = reader.page.evaluate("loadScope().then(scope => scope.tracks.flatMap(horizonsOf))")
        found = [{name: row[name] for name in columns.split(", ")} for row in rows]
        assert len(found) == len(expected) > 20
        assert all(row in expected for row in found)


@pytest.mark.slow
def test_the_selector_keeps_runs_and_budgets_apart(reader, home):
    reader.open(home.dashboard, view="access")
    assert reader.choose("Budget", "W=10 read=2 external=4MB").traces(TWINS)["keeper"][1] == [1, 1 / 12, 0]
    assert reader.choose("Budget", BUDGET).choose("Run", "tuesday · regression").traces(TWINS)["keeper"][
        1
    ] == [1, 0, 0]
    reader.open(home.dashboard, run="sunday")
    assert "There is no run sunday here, so today is shown." in reader.text()


def test_costs_have_a_front_latencies_and_the_readers_limits(reader, home):
    reader.open(home.dashboard, view="cost")
    assert reader.traces("Access against state on the device")["Pareto front"] == ([1, 2], [26 / 72, 61 / 72])
    assert reader.table("Latency")["keeper"][:2] == [
        "50.5 ms [43, 58], p95 95 ms [92, 99] n = 200",
        "2 ms [2, 2], p95 50 ms [50, 50] n = 200",
    ]
    assert reader.table("Latency")["sinks"][:2] == ["no store"] * 2
    assert reader.table("Allowed and used")["keeper"][:3] == ["10", "6", "3 MB"]
    assert "allowed 4 MB" in reader.text('[data-name="Allowed and used"] thead')
    assert reader.text(".verdict").startswith("Access: keeper has the highest accuracy: 85%")
    reader.fill("External memory, MB", "2.9")
    assert reader.text(".verdict").startswith("Access: sinks is ranked alone")
    assert reader.text(".verdict").endswith("Ruled out: keeper (external memory 3 MB).")
    assert reader.fill("Latency, ms a question", "5").text(".verdict").startswith("Access: No ranked system")


def test_head_to_head_counts_wins_losses_and_harm(reader, home):
    reader.open(home.dashboard, view="versus")
    verdict, _, _, difference, wins, losses = reader.table("Paired differences")["Access accuracy"]
    assert (difference[:12], wins, losses) == ("+48.6 points", "37", "2")
    assert verdict.startswith("keeper is better")
    assert reader.table("Harm")["Access"][0].startswith("8% [")  # 2 of the 26 that sinks got right
    reader.click('[data-name="Harm"] a')
    assert reader.text("[role=status]").startswith("2 samples lost against sinks")


@pytest.mark.slow
def test_failures_are_shares_of_the_scored_answers_and_lead_to_them(reader, home):
    reader.open(home.dashboard, view="failures")
    figure = reader.page.locator("figure", has_text="Why answers were wrong").first
    figure.locator("summary").click()
    assert reader.settle().table("Access: Why answers were wrong")["keeper"] == [
        "72",
        "0 (0%)",
        "9 (12%)",
        "2 (3%)",
        "61 (85%)",
    ]
    figure.get_by_text("9 (12%)").click()
    assert reader.settle().text("[role=status]").startswith("9 samples")


@pytest.mark.slow
def test_a_benchmark_that_the_dashboard_has_never_heard_of_is_drawn(reader, home):
    reader.open(home.dashboard, view="benchmarks")
    assert reader.table("Quiz scores")["Accuracy"][0].startswith("85%")
    assert reader.traces("Accuracy by kind of question")["keeper"][0] == [31 / 36, 30 / 36]


def test_trends_mark_the_night_that_regressed(reader, home):
    traces = reader.open(home.dashboard, view="trends").traces("Access")
    assert traces["keeper"][1] == pytest.approx([61 / 72, 24 / 72, 61 / 72])
    assert traces["regression"] == ([traces["keeper"][0][1]], [24 / 72])
    assert "baseline" in reader.text(".legend")
    assert reader.traces("Utility")["regression"] == ([], [])
    assert reader.table("Regressions")["tuesday"][2] == "85% to 33% n = 72"


@pytest.mark.slow
def test_a_system_keeps_its_look_when_another_joins(reader, home, tmp_path):
    def look(path):
        reader.open(path, view="access")
        return reader.plot(TWINS).evaluate("plot => plot.data.find(t => t.name === 'sinks').marker")

    later = home_with(tmp_path, monday=jobs(), today=jobs({"added": RECALL["keeper"]} | RECALL))
    publish(later, "today")
    assert look(later.dashboard) == look(home.dashboard)


def test_the_attached_page_stands_alone(reader, home, tmp_path):
    (tmp_path / "alone.html").write_bytes(publish(home, "today", "http://mlflow.invalid").single_file())
    assert (
        reader.open(tmp_path / "alone.html", view="samples").text("[role=status]").startswith("720 samples")
    )
    assert reader.page.locator("#pick-run option").all_inner_texts() == ["today"]
    assert len(reader.click("#tab-trends").traces("Access")["keeper"][0]) == 3


@pytest.mark.slow
def test_the_attached_page_works_in_a_frame_like_mlflows(reader, home, tmp_path):
    (tmp_path / "viewer.html").write_text("<iframe sandbox='allow-scripts' width=1300 height=700></iframe>")
    reader.page.goto((tmp_path / "viewer.html").as_uri())
    show = """html => document.querySelector('iframe').src =
        URL.createObjectURL(new Blob([html], {type: 'text/html'}))"""
    reader.page.evaluate(show, publish(home, "today", "http://mlflow.invalid").single_file().decode())
    frame = reader.page.frame_locator("iframe")
    frame.locator("#tab-samples").click()
    frame.get_by_label("Outcome").select_option(label="wrong")
    frame.get_by_text("0 of ").wait_for()
    frame.locator("[data-name=Samples] tbody a").first.click()
    assert "Answer cow" in " ".join(frame.locator("article").first.inner_text().split())


@pytest.mark.slow
def test_the_back_button_returns_to_the_last_view(reader, home):
    reader.open(home.dashboard, view="cost").click("#tab-failures").page.go_back()
    assert reader.settle().text("[aria-current]") == "Cost"


@pytest.mark.slow
def test_a_page_without_its_data_folder_says_so(reader, home, tmp_path):
    reader.open(shutil.copy(home.dashboard, tmp_path / "copy.html"), run="monday")
    assert "copy the folder named data" in reader.text("[role=alert]")
    assert reader.choose("Run", "today").text(".verdict h2") == "Pick keeper."
    reader.faults.clear()
