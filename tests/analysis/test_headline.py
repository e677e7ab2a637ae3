"""The headline pools `plain` and `paraphrase`, and no other condition."""

from dataclasses import replace

from memhorizon.analysis.mlflow_metrics import run_metrics
from memhorizon.analysis.summary import result_groups
from memhorizon.analysis.tables import overall_note
from memhorizon.backends import warehouse
from memhorizon.core.run.home import Home
from tests import stored

RIGHT, WRONG = "11 " * 20, "00 " * 20


def job(system, condition, by_distance, track="access"):
    samples = [
        replace(each, sample_id=f"{condition}/{each.sample_id}", cluster=f"{condition}/{each.cluster}")
        for each in stored.answers(by_distance, track, condition=condition)
    ]
    return stored.job(system, samples, condition=condition, job_key=system + condition)


def keyword_and_meaning():
    """The first is better on `plain` at 4W, and far worse on `paraphrase`."""
    return [
        job("keyword", "plain", {1: RIGHT, 4: RIGHT}),
        job("keyword", "paraphrase", {1: RIGHT, 4: WRONG}),
        job("keyword", "similar", {1: RIGHT, 4: RIGHT}),
        job("meaning", "plain", {1: RIGHT, 4: "11 " * 18 + "00 00"}),
        job("meaning", "paraphrase", {1: RIGHT, 4: RIGHT}),
        job("meaning", "similar", {1: WRONG, 4: WRONG}),
    ]


def test_the_horizon_the_total_and_the_pairs_rest_on_both(tmp_path):
    results = stored.results(tmp_path, *keyword_and_meaning())
    headlines = results.horizons.filter("headline").select("system", "condition", "horizon").rows()
    assert headlines == [("keyword", "plain+paraphrase", 1), ("meaning", "plain+paraphrase", 4)]
    assert run_metrics(results).items() >= {("access_horizon.keyword", 1), ("access_horizon.meaning", 4)}
    assert results.verdicts["system"].to_list() == ["meaning"]
    home = Home(tmp_path)
    totals = warehouse.query(home, "SELECT system, n, value FROM trends ORDER BY ALL").to_pylist()
    assert [tuple(row.values()) for row in totals] == [
        ("keyword", 160, 120 / 160),
        ("meaning", 160, 156 / 160),
    ]


def test_the_terminal_gives_each_condition_too(tmp_path):
    (group,) = result_groups(stored.results(tmp_path, *keyword_and_meaning()))
    (table,) = group.condition_tables()
    rows = {name: [cell.split(" [")[0] for cell in cells] for name, *cells in table.rows}
    assert rows == {"plain": ["≥ 4W", "≥ 4W"], "paraphrase": ["1W", "≥ 4W"], "similar": ["≥ 4W", "< 1W"]}


def test_the_terminal_gives_the_conditions_of_any_track(tmp_path):
    marks = {"plain": {1: RIGHT, 4: RIGHT}, "update": {1: RIGHT, 4: WRONG}}
    jobs = [job("a", condition, by_distance, "answers") for condition, by_distance in marks.items()]
    ((table,),) = (group.condition_tables() for group in result_groups(stored.results(tmp_path, *jobs)))
    assert table == (["answers", "a"], [["plain", "≥ 4W [4, ∞]"], ["update", "1W [1, 1]"]])


def test_a_distance_that_one_condition_lacks_is_not_pooled(tmp_path):
    jobs = job("a", "plain", {1: RIGHT, 4: RIGHT}), job("a", "paraphrase", {1: RIGHT})
    assert stored.results(tmp_path, *jobs).horizons.filter("headline")["horizon"].to_list() == [1]


def test_a_users_type_is_not_taken_for_a_main_condition(tmp_path):
    samples = stored.answers({1: "11 " * 5 + WRONG})
    samples = [replace(each, kind="paraphrase" if each.correct else "other") for each in samples]
    results = stored.results(tmp_path, stored.job("a", samples))
    assert set(results.scores["condition"]) == {"plain", "type paraphrase", "other"}


def test_the_score_of_always_abstaining_is_given_where_a_condition_has_a_higher_one(tmp_path):
    jobs = [
        stored.job("a", samples, condition=name, job_key=name, pooled=True)
        for name in ("plain", "withdrawal")
        for found in [stored.answers({1: RIGHT}, "answers", condition=name)]
        for samples in [[replace(each, abstain=name == "withdrawal" and each.twin == 0) for each in found]]
    ]
    (group,) = result_groups(stored.results(tmp_path, *jobs))
    assert overall_note(group.overall()["answers"]).endswith("would earn 0%, and 50% on withdrawal.")


def test_paraphrase_alone_is_the_headline(tmp_path):
    results = stored.results(tmp_path, job("keyword", "paraphrase", {1: RIGHT}))
    assert results.horizons.filter("headline")["condition"].to_list() == ["paraphrase"]
