"""What Trends makes of a night's changes, verdict and reserve."""

from dataclasses import asdict

import pytest

from memhorizon.analysis.regression.cost_changes import COST_METRICS
from memhorizon.backends.tracking.records import Change
from memhorizon.core.meter import Meter
from tests.dashboards.browser import publish
from tests.dashboards.runs import ALL, NONE
from tests.stored import answers, home_with, job

pytestmark = pytest.mark.slow
PLACE = {"model": "m", "budget": "W=10", "benchmark": "threeh", "variant": "", "condition": "plain"}


def worse(system, metric, before, after, change, track="", **more):
    values = {"before": before, "after": after, "change": change, "verdict": "worse"}
    return asdict(
        Change(**PLACE, system=system, system_before=system, track=track, metric=metric, **values, **more)
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    def night(size):
        return [job(system, answers({1: ALL}), meter=Meter(external_bytes=size)) for system in "ab"]

    changes = [
        worse("a", "external_bytes", 2e6, 3e6, 0.5),
        worse("a", "note_tokens", 0, 12_000, None),
        worse("a", "query_latency_ms", 100, 250, 1.5),
        worse("b", "answer_probability", 0.9, 0.8, -0.1, "access", n=24, low=-0.15, high=-0.05, p=0.002),
    ]
    verdicts = {"one": "too_few_samples", "two": "suspected", "three": "gate_failed", "four": "regression"}
    more = {run: {"verdict": verdict} for run, verdict in verdicts.items()}
    more["four"] |= {"baseline": "one", "changes": changes}
    runs = {run: night(2 * 10**6) for run in verdicts}
    runs["four"] = [job("b", answers({1: NONE}), variant="reserve"), *night(3 * 10**6)]
    home = home_with(tmp_path_factory.mktemp("home"), more=more, **runs)
    publish(home, "four")
    return home


def test_a_rise_in_cost_is_an_amount_and_rings_that_cost_alone(reader, home):
    reader.open(home.dashboard, view="trends")
    rows = reader.page.locator('[data-name="Regressions"] tbody tr').all_inner_texts()
    assert {" ".join(row.split()) for row in rows} == {
        "four a ThreeH external memory 2 MB to 3 MB +50.0%",
        "four a ThreeH tokens of notes, in all 0 to 12,000 from zero",
        "four a ThreeH latency of a question 100 ms to 250 ms +150.0%",
        "four b Access answer probability 90% to 80% n = 24 "
        "\u221210.0 points [\u221215.0, \u22125.0] p = 0.002",
    }
    assert reader.traces("External memory on ThreeH")["regression"][1] == [3]
    assert reader.traces("Access")["regression"][1] == [1]  # b's, and none for a
    assert set(reader.page.evaluate("[...COST_CHANGES.keys()]")) == set(COST_METRICS)


def test_verdicts_are_words_and_the_reserve_is_shown_only_on_request(reader, home):
    runs = reader.open(home.dashboard, view="trends").table("Runs")
    words = ["regression", "gate failed", "suspected regression", "too few samples to say"]
    assert [row[2] for row in runs.values()] == words
    assert reader.traces("Access")["b"][1] == [1, 1, 1, 1]
    assert "for one variant" not in reader.click("#tab-overview").text()
    assert "This is the reserve" in reader.choose("Variant", "reserve").text()
    assert list(reader.table("Scorecard")) == ["b"]
    assert list(reader.choose("Variant", "default").table("Scorecard")) == ["a", "b"]
