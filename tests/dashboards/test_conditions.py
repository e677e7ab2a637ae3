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
    title = "Twin accuracy by the number of competing facts"
    assert reader.plot(title).locator(".annotation-text tspan").all_text_contents() == [
        "load 1",
        "load 4",
        "load 16",
    ]
    assert reader.traces(title)["small"][0] == [1, 1, 0]
