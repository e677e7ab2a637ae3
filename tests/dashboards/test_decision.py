"""The Overview of a run of `pick`."""

import json
from dataclasses import replace

import pytest

from memhorizon.backends import warehouse
from memhorizon.backends.tracking.pick import Candidate, Pick, RoundScore
from tests.dashboards.browser import VIEWS, publish
from tests.stored import answers, home_with, job

pytestmark = pytest.mark.slow
ROUNDS = "Accuracy as the questions came in"
HOSTILE = "<img src=x onerror=alert(1)>"
CHEAP = Candidate(
    system="cheap",
    status="picked",
    why="",
    last_round=2,
    questions=40,
    accuracy=0.9,
    bytes=2000,
    latency_ms=12,
)
DEAR = replace(
    CHEAP, system="dear", status="no_better", why="it is no cheaper", accuracy=0.95, bytes=3 * 10**6
)
WEAK = Candidate(
    system="weak", status="behind", why="it is surely behind", last_round=1, questions=20, accuracy=0
)
HUGE = replace(
    WEAK, system="huge", status="over_limit", why=HOSTILE, last_round=0, questions=0, accuracy=None
)
SO_FAR = {"cheap": [0.8, 0.9], "dear": [1, 0.95], "weak": [0]}
PICK = Pick(
    run="run",
    outcome="settled",
    pick="cheap",
    headline="Pick cheap.",
    reason="It is surely within 5 points of the best of 4 candidates.",
    details=["On 20 fresh questions it answered 85% correctly.", HOSTILE],
    limits="a window of 10 tokens",
    margin=0.05,
    command="memhorizon proxy --system '{cheap: {k: 2}}'",
    candidates=[CHEAP, replace(DEAR, gap=0.05, low=-0.02, high=0.12), WEAK, HUGE],
    rounds=[
        RoundScore(round=number, system=system, asked=20 * number, accuracy=accuracy)
        for system, scores in SO_FAR.items()
        for number, accuracy in enumerate(scores, 1)
    ],
)


def opened(reader, folder, pick, status="finished"):
    marks = {"weak": "00 " * 10, "dear": "11 " * 19 + "00", "cheap": "11 " * 18 + "00 00"}
    stored = [job(system, answers({1: each})) for system, each in marks.items()]
    home = home_with(folder, more={"run": {"pick": json.dumps(pick.as_dict()), "status": status}}, run=stored)
    publish(home, "run")
    reader.open(home.dashboard)
    return home


def test_the_overview_gives_the_decision_and_nothing_that_contradicts_it(reader, tmp_path):
    home = opened(reader, tmp_path, PICK)
    (stored,) = warehouse.query(home, "SELECT headline FROM verdicts").to_pylist()
    assert reader.text(".verdict h2") == stored["headline"] == "Pick cheap."
    for words in (PICK.reason, PICK.limits, *PICK.details):
        assert words in reader.text(".verdict")
    assert not reader.page.locator("img, .unsettled").count()
    assert "has the highest" not in reader.text()  # which `dear` has
    assert "Scorecard" not in reader.text()
    assert reader.text(".command code") == PICK.command
    reader.page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text; }; 0")
    assert reader.click(".command button").page.evaluate("window.copied") == PICK.command
    for view in VIEWS[1:]:
        assert "Go by the decision" in reader.click(f"#tab-{view}").text(), view


def test_lines_end_where_candidates_stopped_and_the_table_says_why(reader, tmp_path):
    opened(reader, tmp_path, PICK)
    assert reader.traces(ROUNDS) == {
        "cheap": ([20, 40], [0.8, 0.9]),
        "dear": ([20, 40], [1, 0.95]),
        "weak": ([20], [0]),
    }
    ends = reader.plot(ROUNDS).evaluate("plot => plot.data.map(trace => trace.marker.symbol.at(-1) === 'x')")
    assert ends == [False, True, True]
    unmeasured = ["–", "not measured", "not measured"]
    assert reader.table("Candidates") == {
        "cheap": ["pick", "90% 40 questions", "–", "2 KB", "12 ms"],
        "dear": [
            "no better it is no cheaper",
            "95% 40 questions",
            "+5.0 points [\u22122.0, +12.0]",
            "3 MB",
            "12 ms",
        ],
        "weak": ["behind it is surely behind", "0% 20 questions", *unmeasured],
        "huge": [f"over a limit {HOSTILE}", "not measured", *unmeasured],
    }


@pytest.mark.parametrize(
    ("outcome", "status", "tag"),
    [("too_few_samples", "finished", "Not settled"), ("running", "running", "In progress")],
)
def test_an_open_decision_does_not_look_settled(reader, tmp_path, outcome, status, tag):
    opened(reader, tmp_path, replace(PICK, outcome=outcome, headline="cheap leads."), status)
    assert reader.text(".unsettled").startswith(f"{tag} cheap leads.")
    assert "not yet shown to be safe to ship" in reader.text(".unsettled")
    assert reader.table("Candidates")["cheap"][0] == "safest"
    assert ("Partial results" in reader.text()) == (status == "running")


def test_a_pick_without_a_round_has_no_chart_and_no_command(reader, tmp_path):
    empty = {"pick": None, "command": None, "details": [], "rounds": [], "candidates": [HUGE]}
    opened(reader, tmp_path, replace(PICK, outcome="no_candidate", headline="No pick.", **empty))
    assert reader.text(".unsettled h2") == "No pick."
    assert not reader.page.locator(".command, figure").count()
