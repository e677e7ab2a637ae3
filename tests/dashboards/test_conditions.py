"""The page's figures for conditions that are not one curve over distance."""

from dataclasses import replace

import pytest

from tests.dashboards.browser import publish
from tests.stored import answers, home_with, job

pytestmark = pytest.mark.slow
RIGHT, WRONG = "11 " * 20, "10 " * 20


def loaded(system, by_load):
    samples = [
        replace(each, sample_id=f"{load}/{each.sample_id}", cluster=f"{load}/{each.cluster}")
        for load, marks in by_load.items()
        for each in answers({4: marks}, condition=f"load {load}")
    ]
    return job(system, samples, condition="load")


def test_loads_give_a_chart_in_their_order_and_a_capacity(reader, tmp_path):
    small, large = {16: WRONG, 4: RIGHT, 1: RIGHT}, {16: RIGHT, 4: RIGHT, 1: RIGHT}
    home = home_with(
        tmp_path, run=[loaded("small", small), loaded("large", large), loaded("none", {4: WRONG, 1: WRONG})]
    )
    publish(home, "run")
    reader.open(home.dashboard, view="access")
    assert reader.table("Access capacity") == {
        "small": ["4 [4, 4]"],
        "large": ["≥ 16 [16, ∞]"],
        "none": ["< 1 [0, 0]"],
    }
    title, loads = "Twin accuracy by the number of competing facts", pytest.approx([1, 4, 16], rel=0.05)
    assert reader.traces(title)["small"] == (loads, [1, 1, 0])
    assert reader.traces(title)["none"] == (loads, [0, 0, None])


def test_each_harder_condition_is_explained_and_drawn_apart_from_the_main_one(reader, tmp_path):
    curves = ["implicit", "multi_hop", "aggregate", "similar", "overwritten", "absent"]
    stored = [job("a", answers({1: RIGHT, 2: RIGHT}))]
    for right, name in enumerate(curves):
        marks = "11 " * right + "00 " * (10 - right)
        stored.append(job("a", answers({1: RIGHT, 2: marks}, condition=name), condition=name))
    places = answers({3: WRONG}, condition="start") + answers({1: RIGHT}, condition="end")
    home = home_with(tmp_path, run=[*stored, job("a", places, condition="position")])
    publish(home, "run")
    reader.open(home.dashboard, view="access")
    assert reader.page.locator("h3 + .terms b").all_inner_texts() == [*curves, "position"]
    assert "Twin accuracy by distance n =" not in reader.text(".terms + .grid")
    for right, name in enumerate(curves):
        assert reader.traces(f"Twin accuracy by distance: {name}")["a"] == ([1, 2], [1, right / 10])
    assert reader.traces("Accuracy by place in a stream of fixed length")["a"][0] == [0.5, 1]
