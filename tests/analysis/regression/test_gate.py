"""`compare` as a gate: too few samples, floors, costs, saved runs, and its reports."""

import json
from dataclasses import asdict, replace
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import memhorizon
from memhorizon.analysis.regression.baseline_check import check_against_baseline, reserve_filter
from memhorizon.backends.tracking.records import StoredRun
from memhorizon.backends.tracking.run_file import encode_run_file
from memhorizon.cli.main import app
from memhorizon.core.errors import InputError
from memhorizon.core.meter import Meter
from memhorizon.core.sample import Sample
from memhorizon.core.suite.gate import Gate
from tests.stored import answers, home_with, info, job

RIGHT = answers({1: "11 " * 80})


def questions(marks):
    """Those that are wrong lost an address."""
    about = {"track": "answers", "expected": "12 Elm Road"}
    return [
        Sample(sample_id=f"q{n}", cluster=f"q{n}", question=f"Address {n}?", correct=mark == "1", **about)
        for n, mark in enumerate(marks)
    ]


def command(home, *arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments), "--home", str(home)])


def gate(**given):
    return {"gate": json.dumps(asdict(Gate.parse(given)))}


def test_a_fall_that_the_samples_cannot_confirm_is_not_a_pass(tmp_path):
    wrong = [replace(each, answer="<b>\x00@all | x") for each in questions("111111111000")]
    home_with(
        tmp_path,
        old=[job("a", questions("1" * 12))],
        same=[job("a", questions("1" * 12))],
        new=[job("a", wrong)],
    )
    found = command(tmp_path, "old", "new", "--markdown", tmp_path / "a.md", "--junit", tmp_path / "a.xml")
    assert found.exit_code == 4 and "Too few samples to say" in found.output
    assert [f"Address {n}?" in found.output for n in range(8, 12)] == [False, True, True, True]
    markdown = (tmp_path / "a.md").read_text()
    assert "q11" in markdown and "<b>" not in markdown and "@all" not in markdown
    suite = ElementTree.parse(tmp_path / "a.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("errors")) == ("0", "1")
    assert command(tmp_path, "old", "new", "--tolerance", "0.9").exit_code == 0
    unchanged = command(tmp_path, "old", "same")
    assert unchanged.exit_code == 0 and "no answer got worse" in unchanged.output


def test_answers_that_turn_into_refusals_are_no_pass(tmp_path):
    right = [replace(each, status="scored") for each in questions("1" * 12)]
    refused = right[:7] + [replace(each, status="refused", correct=None) for each in right[7:]]
    home_with(
        tmp_path,
        more={"gated": gate(floors=0.9)},
        old=[job("a", right)],
        new=[job("a", refused)],
        gated=[job("a", refused)],
    )
    changes = memhorizon.compare("old", "new", tmp_path)
    assert (changes.outcome, [flip.after for flip in changes.flipped]) == (
        "too_few_samples",
        ["(refused)"] * 5,
    )
    assert "(7 of 12)" in str(memhorizon.open_run("gated", tmp_path).failed_checks[0])


def test_a_rise_in_one_job_of_many_counts_by_the_total(tmp_path):
    def jobs(last):
        used = [Meter(questions=1, note_tokens=tokens) for tokens in (1000, 1000, 1000, last)]
        return [job("a", answers({n + 1: "11"}), meter=meter, shard=n) for n, meter in enumerate(used)]

    home_with(tmp_path, old=jobs(1000), new=jobs(50_000))
    (row,) = memhorizon.compare("old", "new", tmp_path).regressions
    assert (row.before, row.after) == (4000, 53_000)


def test_enough_samples_bound_the_fall(tmp_path):
    home_with(tmp_path, old=[job("a", RIGHT)], new=[job("a", answers({1: "10 " + "11 " * 79}))])
    changes = memhorizon.compare("old", "new", tmp_path)
    assert (changes.outcome, changes.largest_fall) == ("no_regression", pytest.approx(-changes.rows[0].low))
    assert (
        f"No regression larger than {100 * changes.largest_fall:.1f} points."
        in command(tmp_path, "old", "new").output
    )


@pytest.mark.parametrize(
    ("rules", "passed"),
    [
        ({"floors": [0.75, 0.76]}, [True, False]),
        ({"floors": [{"accuracy": 0.5, "system": "a"}, {"accuracy": 0.1, "track": "other"}]}, [True, False]),
        ({"floors": [{"accuracy": 0.1, "system": "oracle"}]}, [False]),
        ({"must_pass": ["q1", "Address 2?", "q11", "q99", "q"]}, [True, True, False, False, False]),
    ],
)
def test_floors_and_questions_that_must_pass(tmp_path, rules, passed):
    jobs = [job("a(k=1)", questions("111111111000")), job("oracle", questions("0" * 12))]
    home = home_with(tmp_path, "old", {"new": gate(**rules)}, old=jobs, new=jobs)
    results = memhorizon.open_run(home=tmp_path)
    assert [check.passed for check in results.checks] == passed
    assert command(tmp_path, "old", "new").exit_code == 3
    assert check_against_baseline(home, "suite", results, 0.02)[0].verdict == "gate_failed"


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        ({"note_tokens": 1000}, {"note_tokens": 1190}, []),
        ({"note_tokens": 1000}, {"note_tokens": 1300}, ["note_tokens"]),
        ({"external_bytes": 0}, {"external_bytes": 5000}, ["external_bytes"]),
        ({"external_bytes": 100}, {"external_bytes": 500}, []),
        ({"input_tokens": 900, "output_tokens": 10}, {"input_tokens": 900, "output_tokens": 60}, ["cost"]),
        ({"read_seconds": [0.1, 0.11] * 10}, {"read_seconds": [0.3, 0.31] * 10}, ["read_latency_ms"]),
        ({"read_seconds": [0.1, 0.5] * 10}, {"read_seconds": [0.4, 1.0] * 10}, []),
    ],
)
def test_a_rise_in_cost_is_a_regression_between_runs_and_not_between_systems(tmp_path, before, after, worse):
    def made(system, used):
        meter = Meter(questions=160, **used)
        return [job(system, RIGHT, meter=meter, input_price=1, output_price=10)]

    home_with(tmp_path, old=made("a", before), new=made("a", after) + made("b", before))
    assert [row.metric for row in memhorizon.compare("old", "new", tmp_path).regressions] == worse
    assert not memhorizon.compare("new", "old", tmp_path).regressions
    assert not memhorizon.compare("b", "a", tmp_path).regressions


def test_probabilities_find_a_fall_that_chance_flips_hide_but_doubt_alone_is_none(tmp_path):
    def night(seed, lost=0, doubt=0.0):
        leads = [-5 if n < lost else 5 - doubt if n < 40 else 0.01 * (-1) ** (n + seed) for n in range(100)]
        choice = {"options": ("a", "b"), "expected": "a", "track": "access"}
        samples = [
            Sample(sample_id=str(n), cluster=str(n), correct=lead > 0, option_scores=(lead, 0), **choice)
            for n, lead in enumerate(leads)
        ]
        return [job("a", samples)]

    home_with(tmp_path, old=night(1), fallen=night(2, lost=8), unsure=night(1, doubt=4))
    assert [row.metric for row in memhorizon.compare("old", "fallen", tmp_path).regressions] == [
        "answer_probability"
    ]
    assert not memhorizon.compare("old", "unsure", tmp_path).regressions


def test_runs_come_from_a_file_another_home_or_python(tmp_path):
    (tmp_path / "a").mkdir(), (tmp_path / "b").mkdir()
    home_with(tmp_path / "a", "run", run=[job("a", RIGHT)])
    home_with(tmp_path / "b", run=[job("a", answers({1: "11 00 " * 40}))])
    saved = tmp_path / "saved.zip"
    saved.write_bytes(encode_run_file(StoredRun("run", "suite", "id", "finished", 0, [job("a", RIGHT)])))
    for first in (
        saved,
        f"baseline@{tmp_path / 'a'}",
        memhorizon.open_run(saved),
        memhorizon.open_run("run", tmp_path / "a"),
    ):
        (row,) = memhorizon.compare(first, "latest", tmp_path / "b").rows
        assert (row.before, row.after, row.verdict) == (1, 0.5, "worse")
    saved.write_bytes(saved.read_bytes()[:-30])
    with pytest.raises(InputError, match="is damaged"):
        memhorizon.open_run(saved)


def test_two_budgets_are_compared_across_runs_and_within_one(tmp_path):
    wide, narrow = (
        job("a", RIGHT, budget="W=20 read=4"),
        job("a", answers({1: "11 00 " * 40}), budget="W=2 read=1"),
    )
    home_with(tmp_path, wide=[wide], narrow=[narrow], both=[wide, narrow])
    found = command(tmp_path, "wide", "narrow")
    assert found.exit_code == 3 and "the budget was W=20 read=4 and is W=2 read=1" in found.output
    assert command(tmp_path, "a", "a", "--budget", "W=20", "--budget", "W=2").exit_code == 3
    assert command(tmp_path, "both", "both", "--budget", "W=2", "--budget", "W=20").exit_code == 0


def test_a_suspect_is_asked_the_reserve_which_then_decides(tmp_path):
    def reserve(system, marks):
        return job(system, answers({1: marks}), variant="reserve", id_prefix="reserve/")

    def night(folder, tonight, **earlier):
        folder.mkdir()
        more = {"quiet": {"baseline": "old", "verdict": "no_regression"}}
        home = home_with(folder, "old", more, **earlier, new=tonight)
        results = memhorizon.open_run(home=folder)
        is_wanted = reserve_filter(home, "suite", results, 0.02)
        wanted = [name for name in "ab" if is_wanted(info(name, variant="reserve"))]
        return check_against_baseline(home, "suite", results, 0.02)[0].verdict, wanted

    good, fallen = "11 " * 20, "00 " * 4 + "11 " * 16
    main = [job(name, answers({1: good})) for name in "ab"]
    whole, tonight = (
        [*main, reserve("a", good), reserve("b", good)],
        [job("a", answers({1: fallen})), main[1]],
    )
    assert night(tmp_path / "1", main, old=whole) == ("no_regression", [])
    assert night(tmp_path / "2", tonight, old=whole) == ("suspected", ["a"])
    assert night(tmp_path / "3", [*tonight, reserve("a", fallen)], old=whole)[0] == "regression"
    # A baseline that was pinned without a reserve takes that of the next quiet night.
    assert night(tmp_path / "4", main, old=main) == ("no_regression", ["a", "b"])
    assert night(tmp_path / "5", [*tonight, reserve("a", fallen)], old=main, quiet=whole)[0] == "regression"
