from dataclasses import replace

import pytest

from memhorizon.analysis.pick.decision import Setting, decide
from memhorizon.analysis.pick.selection import Selection
from memhorizon.analysis.pick.usage import Goal, cheapest
from memhorizon.backends import warehouse
from memhorizon.backends.tracking.pick import Usage
from memhorizon.core.meter import Meter
from tests import stored

ALL, MOST, NONE = "11 " * 24, "11 " * 18 + "00 " * 6, "00 " * 24


def job(system, marks, number=1, cents=1, **changes):
    samples = [replace(each, notes=system) for each in stored.answers({1: marks})]
    meter = Meter(questions=len(samples), input_tokens=10 * cents * len(samples), output_tokens=0)
    about = {"round": number, "id_prefix": f"{number}/", "input_price": 1, "output_price": 1}
    return stored.job(system, samples, meter=meter, **about | changes)


def decided(folder, *jobs, rounds=1, **goal):
    results = stored.results(folder, *jobs)
    names = list(dict.fromkeys(each.info.system for each in jobs if each.info.role == "system"))
    return decide(Selection(results, Goal(0.05, **goal), names, rounds), Setting("none"), "time")


def statuses(pick):
    return {each.system: each.status for each in pick.candidates}


def test_a_candidate_over_a_limit_keeps_no_other_out(tmp_path):
    jobs = job("dear", ALL, cents=9), job("cheap", "11 00 " * 12), job("blank", NONE), job("oracle", ALL)
    assert decided(tmp_path, *jobs).pick == "dear"
    pick = decided(tmp_path, *jobs, cost_per_1000=0.05)
    assert statuses(pick) == {"cheap": "picked", "blank": "behind", "dear": "over_limit"}
    assert pick.candidates[0].cost_per_1000 == pytest.approx(0.01)
    assert decided(tmp_path, *jobs, cost_per_1000=0.001).outcome == "no_candidate"
    assert decided(tmp_path, *jobs, latency_ms=100).candidates[0].why == "its latency could not be measured"


def test_the_score_comes_from_the_confirmation_and_the_choice_does_not(tmp_path):
    before = stored.results(tmp_path, job("a", ALL), job("b", NONE))
    after = stored.results(tmp_path, job("a", ALL), job("b", NONE), job("a", MOST, number=2))
    selections = [Selection(each, Goal(0.05), ["a", "b"], n) for n, each in enumerate((before, after), 1)]
    pick = decide(selections[0], Setting("none"), None, selections[1])
    assert (pick.candidates[0].accuracy, pick.confirmed.value, pick.confirmed.questions) == (1, 0.75, 48)
    assert (pick.runner_up, pick.lead.value, pick.lead.questions) == ("b", 1, 48)


def test_twins_count_as_one_fact_and_rounds_with_the_same_ids_as_two(tmp_path):
    first = [job("a", "11 " * 4), job("b", "00 " * 4)]
    assert decided(tmp_path, *first).outcome == "too_few_samples"  # eight answers would settle it
    second = [job("a", "11 " * 4, number=2), job("b", "00 " * 4, number=2)]
    assert statuses(decided(tmp_path, *first, *second, rounds=2)) == {"a": "picked", "b": "behind"}


def test_thin_evidence_is_said_with_what_would_settle_it(tmp_path):
    pick = decided(tmp_path, job("a", "11 " * 23 + "00"), job("b", "00 " + "11 " * 23))
    assert pick.outcome == "too_few_samples" and "too thin" in pick.headline
    assert pick.questions_to_settle > 200 and "not confirmed" in pick.details[0]


def test_candidates_that_agree_so_far_stay_in_the_test_unless_their_jobs_are_the_same(tmp_path):
    def both(**changes):
        return [replace(job("a", ALL), info=replace(job(name, ALL).info, **changes)) for name in "ab"]

    alike, aliased = decided(tmp_path, *both()), decided(tmp_path, *both(job_key="one"))
    assert statuses(alike) == statuses(aliased) == {"a": "picked", "b": "same"}
    assert (alike.outcome, aliased.outcome) == ("too_few_samples", "settled")


def test_refusals_count_as_wrong(tmp_path):
    marks = "?? " * 18 + "11 " * 182
    samples = [replace(s, status="scored" if s.correct else "refused") for s in stored.answers({1: marks})]
    refusing = stored.job("cheap", samples, meter=Meter(questions=400), round=1, id_prefix="1/")
    pick = decided(tmp_path, refusing, job("dear", "11 " * 200))
    assert (pick.pick, pick.candidates[1].accuracy) == ("dear", pytest.approx(0.91))


def test_variants_that_ask_the_same_facts_add_no_evidence(tmp_path):
    jobs = [
        job(name, marks * 3, variant=variant)
        for name, marks in (("a", "11 "), ("b", "00 "))
        for variant in "xyz"
    ]
    assert decided(tmp_path, *jobs).outcome == "too_few_samples"


def test_nothing_is_settled_by_the_failure_of_a_rival_that_may_be_better(tmp_path):
    first = job("a", ALL), job("b", NONE)
    for broken, outcome in (("a", "rival_failed"), ("b", "settled")):
        assert (
            decided(tmp_path, *first, stored.job(broken, status="failed", round=2), rounds=2).outcome
            == outcome
        )


def test_a_reader_that_fails_with_the_evidence_gets_no_pick(tmp_path):
    pick = decided(tmp_path, job("a", NONE), job("b", NONE), job("oracle", "10 00 " * 12))
    assert (pick.pick, pick.outcome, pick.ceiling.value) == (None, "weak_reader", 0.25)


def test_a_later_cost_decides_between_those_that_cost_about_the_same():
    usages = {
        "dear": Usage(cost_per_1000=2, bytes=1),
        "large": Usage(cost_per_1000=1, bytes=900),
        "small": Usage(cost_per_1000=1.01, bytes=10),
    }
    assert cheapest(list(usages), usages) == "small"


def test_a_run_in_progress_has_no_verdict(tmp_path):
    jobs = [job("a", ALL), job("b", NONE), stored.job("c", status="missing")]
    home = stored.home_with(tmp_path, more={"run": {"status": "running"}}, run=jobs)
    (verdict,) = warehouse.query(home, "FROM verdicts").to_pylist()
    assert verdict["system"] is None and verdict["reasons"].startswith("2 of its 3 jobs have ended")
