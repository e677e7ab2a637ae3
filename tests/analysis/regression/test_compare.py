import json
import math
from dataclasses import replace

import duckdb
import pytest
from typer.testing import CliRunner

from memhorizon.analysis.regression.compare import compare_in
from memhorizon.analysis.regression.wording import conclusion
from memhorizon.backends import warehouse
from memhorizon.backends.tracking.records import StoredRun
from memhorizon.backends.warehouse.build import load
from memhorizon.cli.main import app
from memhorizon.core.errors import InputError
from tests.stored import answers, blocks, home_with, job

RIGHT, HALF = answers({1: "11 " * 40}), answers({1: "11 00 " * 20})


def compared(before, after, **options):
    with duckdb.connect() as db:
        db.execute("CREATE SCHEMA stored")
        load(
            db,
            [
                StoredRun(name, "s", "id", "finished", 0, jobs)
                for name, jobs in (("old", before), ("new", after))
            ],
        )
        for view in ("scores", "horizons", "costs"):  # a comparison reads none of them, and deriving is slow
            db.execute(f"CREATE VIEW {view} AS SELECT '' AS run")
        return compare_in(db, "old", "new", **options)


def test_a_fall_is_a_regression_and_a_rise_is_not():
    (row,) = compared([job("a", RIGHT)], [job("a", HALF)]).rows
    assert (row.n, row.clusters, row.before, row.after, row.verdict) == (80, 40, 1, 0.5, "worse")
    assert row.p == pytest.approx(2 / 2**20)  # twins fall together, and count once
    assert row.low < -0.5 < row.high < 0
    assert [row.verdict for row in compared([job("a", HALF)], [job("a", RIGHT)]).rows] == ["better"]


def test_samples_are_paired_by_name_and_a_small_effect_does_not_count():
    assert compared([job("a", HALF)], [job("a", HALF[::-1])]).rows[0].p == 1
    assert not compared([job("a", RIGHT)], [job("a", HALF)], min_effect=0.6).regressions


def test_only_a_gap_under_two_points_is_called_the_same():
    def verdict(after, **options):
        return compared([job("a", RIGHT)], [job("a", answers({1: after}))], **options).rows[0].verdict

    assert verdict("11 " * 39 + "10") == "same"
    assert verdict("11 " * 36 + "00 " * 4) == "unconfirmed"  # 10 points, at p = 1/8
    assert verdict("11 00 " * 20, min_effect=0.6) == "slight"


def test_a_night_stored_as_the_same_despite_a_gap_opens_as_unconfirmed(tmp_path):
    rows = [{"change": change, "verdict": "same"} for change in (-0.23, 0.01)]
    home = home_with(tmp_path, more={"night": {"changes": rows}}, night=[job("a", RIGHT)])
    assert warehouse.query(home, "FROM changes")["verdict"].to_pylist() == ["unconfirmed", "same"]


def test_a_fall_at_one_distance_shows_though_another_makes_up_for_it():
    before, after = answers({1: "11 " * 12, 8: "00 " * 12}), answers({1: "00 " * 12, 8: "11 " * 12})
    assert [row.distance for row in compared([job("a", before)], [job("a", after)]).regressions] == [1]


def test_more_comparisons_take_more_evidence():
    before, after = answers({1: "11 " * 7 + "00 " * 20}), answers({1: "00 " * 27})
    assert compared([job("a", before)], [job("a", after)]).regressions
    noisy = [[job(name, answers({1: marks * 10})) for name in "bcd"] for marks in ("11 00 ", "00 11 ")]
    assert not compared([job("a", before), *noisy[0]], [job("a", after), *noisy[1]]).regressions


def test_a_collapse_of_everything_is_no_harder_to_show_than_that_of_one_system():
    before, after = (
        [job(name, answers(dict.fromkeys((1, 2, 4, 8), marks * 10))) for name in "abcdef"]
        for marks in ("11 ", "00 ")
    )
    assert len(compared(before, after).regressions) == 6 * 5


def test_gains_elsewhere_do_not_lower_the_bar_for_an_alarm():
    before, after = ([job(name, answers({1: marks * 30})) for name in "bcdef"] for marks in ("00 ", "11 "))
    found = compared(
        [job("a", answers({1: "11 " * 7})), *before], [job("a", answers({1: "00 " * 7})), *after]
    )
    assert [row.verdict for row in found.rows] == ["unconfirmed"] + ["better"] * 5


def test_what_is_no_longer_measured_is_said():
    recalled = [replace(sample, metrics={"evidence_recall": 1}) for sample in RIGHT]
    found = compared([job("a", recalled), job("a", answers({1: "11"}, "utility"))], [job("a", RIGHT)])
    assert found.dropped == ["the evidence_recall of a on threeh/access", "a on threeh/utility"]
    ranked, lost = (
        [replace(sample, scorer="official", correct=None, status=status) for sample in RIGHT]
        for status in ("scored", "unsupported")
    )
    assert [row.metric for row in compared([job("a", ranked)], [job("a", lost)]).regressions] == ["answered"]


def test_higher_is_worse_for_perplexity_and_stale_values():
    before, after = (blocks({1: [(loss + n / 100, 10) for n in range(12)]}) for loss in (2, 2.1))
    (row,) = compared([job("a", before)], [job("a", after)]).regressions
    assert (row.metric, row.change) == ("perplexity", pytest.approx(math.exp(0.1) - 1))
    before, after = ([replace(s, metrics={"stale_rate": rate}) for s in RIGHT] for rate in (0, 1))
    assert [row.metric for row in compared([job("a", before)], [job("a", after)]).regressions] == [
        "stale_rate"
    ]


def test_refusals_and_a_broken_budget_are_regressions_and_a_failed_job_is_a_gap():
    scored = [replace(sample, status="scored") for sample in RIGHT]
    refused = [replace(sample, status="refused", correct=None) for sample in RIGHT]
    assert [row.metric for row in compared([job("a", scored)], [job("a", refused)]).regressions] == [
        "answered"
    ]
    (row,) = compared([job("a", RIGHT)], [job("a", RIGHT, status="over_budget")]).regressions
    assert row.metric == "within_budget"
    found = compared([job("a", RIGHT, status="over_budget")], [job("a", status="failed")])
    assert (found.rows, found.unfinished, conclusion(found)[-1]) == ([], True, "No samples could be paired.")


def test_a_system_is_followed_when_its_options_change_and_a_control_is_not_watched():
    before = [job("retrieval", RIGHT), job("none", RIGHT, role="control"), job("gone", RIGHT)]
    found = compared(before, [job("retrieval(k=1)", HALF), job("none", HALF, role="control")])
    assert [(row.system_before, row.system) for row in found.regressions] == [("retrieval", "retrieval(k=1)")]
    assert found.dropped == ["gone on threeh"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "other"}, "model was m and is other"),
        ({"budget": "W=20"}, "budget was W=10 and is W=20"),
        ({"data": "2", "options": '{"seed": 1}'}, "threeh: seed was 0 and is 1"),
        ({"data": "2"}, "the questions differ, though the options do not"),
        ({"system": "b"}, "systems was a and is b"),
        ({"scorer": "judge j"}, "scorer was offline and is judge j"),
    ],
)
def test_runs_that_are_not_comparable_are_refused_with_what_differs(changes, message):
    def made(system="a", scorer="offline", **more):
        samples = [replace(sample, rule="fact", scorer=scorer) for sample in RIGHT]
        return [job(system, samples, **{"data": "1", "options": '{"seed": 0}'} | more)]

    with pytest.raises(InputError, match=f"old and new are not comparable.*{message}"):
        compared(made(), made(**changes))


def test_the_command(tmp_path):
    few = answers({1: "11 11"})
    home_with(
        tmp_path,
        old=[job("a", RIGHT), job("b", RIGHT)],
        gap=[job("a", RIGHT), job("b", status="failed")],
        new=[job("a", RIGHT), job("b", HALF), job("c", few), job("d", few)],
    )

    def command(*arguments):
        return CliRunner().invoke(app, ["compare", *arguments, "--home", str(tmp_path)])

    asked = ["old new", "new old", "old latest", "old gap", "a b", "b a", "a b --run old"]
    assert [command(*words.split()).exit_code for words in asked] == [
        3,
        1,
        3,
        1,
        3,
        0,
        0,
    ]  # old lacks c and d
    assert "Smallest detectable effect, at 80% power: " in command("a", "b").output
    assert "Smallest detectable effect: none" in command("c", "d").output
    assert json.loads(command("a", "b", "--json").output)["rows"][0]["change"] == -0.5
    assert 'did you mean "new"' in str(command("old", "nww").exception)
    assert "has no baseline" in str(command("baseline", "new").exception)
