import duckdb
import polars as pl
import pytest

from memhorizon.analysis.results import read_results
from memhorizon.backends import warehouse
from memhorizon.cli.output import show_results
from memhorizon.core.errors import InputError
from tests.dashboards.runs import ALL, NONE, jobs
from tests.stored import answers, blocks, free_answers, home_with, job, results


def verdict_of(folder, *stored):
    return results(folder, *stored).verdicts.row(0, named=True)


# The marks of a and b on two tracks, and then the headline, the pick and the unbeaten systems.
# With 12 facts that all differ one way, p = 2 / 2**12. With 5, it is 1/16, which is over 5%.
CASES = [
    (("11 11 00 00", ALL), ("11 00 11 00", ALL), "No detectable difference between a and b.", None, "ab"),
    (("11 11 11 00", ALL), ("11 00 00 00", ALL), "The samples are too few to separate a and b.", None, "ab"),
    ((ALL, NONE), (NONE, ALL), "No system is best at everything.", None, ""),
    ((NONE, ALL), (ALL, ALL), "Pick b.", "b", "b"),
    (("11 " * 5, ALL), ("00 " * 5, ALL), "The samples are too few to separate a and b.", None, "ab"),
    (("11 00 " * 30, ALL), ("10 " * 60, ALL), "a and b differ only in parts.", None, "ab"),
    ((ALL, None), (NONE, ALL), "No system is best at everything.", None, ""),
    ((ALL, None), (ALL, NONE), "b is not behind, and not shown to be ahead.", None, "b"),
    ((ALL, None), (None, ALL), "a and b share no measure, and cannot be compared.", None, "ab"),
    ((ALL, ALL), (None, None), "a is the only system that can be ranked.", None, "a"),
    (
        ("11 00 " * 200, None),
        ("10 00 " * 12 + "11 00 " * 188, None),
        "No difference that matters between a and b.",
        None,
        "ab",
    ),
]


def test_the_verdict_follows_the_paired_tests(tmp_path):
    stored = [
        job(name, answers({1: marks}, track), model=str(index))
        for index, case in enumerate(CASES)
        for name, tracks in zip("ab", case[:2], strict=True)
        for track, marks in zip(("access", "utility"), tracks, strict=True)
        if marks
    ]
    verdicts = results(tmp_path, *stored).verdicts
    found = verdicts.select("headline", "system", pl.col("unbeaten").list.join("")).rows()
    assert found == [case[2:] for case in CASES]


def test_a_pick_says_where_it_loses_and_is_not_blocked_by_one_that_is_left_out(tmp_path):
    def overwritten(system, marks):
        return job(system, answers({1: marks}, condition="overwritten"), condition="overwritten")

    plain = [job("a", answers({1: ALL + ALL + NONE})), job("b", answers({1: NONE * 3}))]
    big = [
        job("big", answers({1: ALL * 3})),
        job("big", answers({1: ALL}), benchmark="x", status="over_budget"),
    ]
    verdict = verdict_of(tmp_path, *plain, *big)
    assert verdict["headline"] == "Pick a."
    assert verdict["reasons"].endswith("b is behind on Access. Left out of the choice: big [over budget].")
    verdict = verdict_of(tmp_path, *plain, overwritten("a", NONE), overwritten("b", ALL))
    assert (verdict["headline"], verdict["system"]) == ("a is best overall, but not everywhere.", "a")
    assert "above a’s in a part of Access (overwritten, accuracy, at 1W)" in verdict["reasons"]


def test_the_lower_perplexity_wins(tmp_path):
    stored = [job(name, blocks({1: [(loss, 5)] * 12})) for name, loss in (("a", 3), ("recompute", 2))]
    verdict = verdict_of(tmp_path, *stored)
    assert (verdict["system"], verdict["tracks"][0]["ranking"]) == ("recompute", ["recompute", "a"])


def test_each_budget_and_variant_has_its_own_verdict(tmp_path):
    winners = {("W=10", "seed=0"): "a", ("W=10", "seed=1"): "b", ("W=20", ""): "b"}
    stored = [
        job(system, answers({1: ALL if system == winner else NONE}), budget=budget, variant=variant)
        for (budget, variant), winner in winners.items()
        for system in "ab"
    ]
    verdicts = results(tmp_path, *stored).verdicts
    assert {row[:2]: row[2] for row in verdicts.select("budget", "variant", "system").rows()} == winners


def test_the_terminal_ends_with_the_verdict(tmp_path, capsys):
    home = home_with(tmp_path, today=jobs())
    with warehouse.reading(home) as db:
        show_results(read_results(db), home)
    ending = capsys.readouterr().out.splitlines()[-6:]
    assert ending[0] == "Verdict: m · W=10 read=8 external=4MB"
    assert ending[2].startswith("Pick keeper. None of the others is detectably better")


def test_a_file_from_before_these_views_still_opens(tmp_path):
    home = home_with(tmp_path, today=[job("a", answers({1: ALL}))])
    with duckdb.connect(home.results) as db:
        db.execute("DROP VIEW verdicts; DROP VIEW pareto")
    with warehouse.reading(home) as db:
        assert read_results(db).samples.height == 24
    with pytest.raises(InputError, match="`memhorizon report` adds any new views"):
        warehouse.query(home, "FROM verdicts")


@pytest.mark.parametrize(
    ("options", "name"),
    [(None, "LongMemEval"), ('{"data": "sets/locomo10.json"}', "Questions of locomo10.json")],
)
def test_a_file_of_questions_is_not_called_longmemeval(tmp_path, options, name):
    asked = job("dense", free_answers("1000"), benchmark="longmemeval", pooled=True, options=options)
    (tracks,) = results(tmp_path, asked).verdicts["tracks"]
    assert [track["name"] for track in tracks] == [name]
