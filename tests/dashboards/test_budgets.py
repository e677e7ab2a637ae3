"""The least budget at which each system reaches a bar."""

from itertools import product

import pytest

from memhorizon.backends import warehouse
from memhorizon.core.budget import Budget
from memhorizon.core.meter import Meter
from tests.dashboards.browser import publish
from tests.stored import answers, blocks, home_with, job

SMALL, LONG, ROOMY, LARGE = (
    Budget(window, state_bytes=size).label for size, window in product((900_000, 2 * 10**6), (64, 128))
)
RIGHT = {  # of 40 facts
    "steady": {SMALL: 10, LONG: 32, ROOMY: 31, LARGE: 40},
    "erratic": {SMALL: 40, LONG: 40, ROOMY: 40, LARGE: 20},
    "poor": {SMALL: 4, LONG: 8, ROOMY: 12, LARGE: 10},
}


def scored(system, right, **more):
    return job(system, answers({1: "11 " * right + "00 " * (40 - right)}), **more)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    stored = [
        scored(system, right, budget=budget, meter=Meter(device_bytes=800_000, keys_attended=right))
        for system, by_budget in RIGHT.items()
        for budget, right in reversed(by_budget.items())
    ]
    stored += [scored("greedy", 40, budget=SMALL, status="over_budget"), scored("greedy", 40, budget=LARGE)]
    stored += [
        scored("steady", 40, budget=SMALL, model="big"),
        scored("poor", 40, budget=SMALL, model="big", status="over_budget"),
    ]
    home = home_with(tmp_path_factory.mktemp("home"), run=stored)
    publish(home, "run")
    return home


def test_the_view_gives_back_each_limit_and_orders_budgets_only_where_all_limits_agree(tmp_path):
    small, long = Budget(64, 8, 1500, 0.5, 0, 10**9, fit_window=True), Budget(128, 8, 1500, 0.5, 0, 1000)
    unlimited = Budget(128)
    home = home_with(tmp_path, run=[scored("a", 1, budget=each.label) for each in (unlimited, long, small)])
    rows = warehouse.query(home, "SELECT * FROM budgets ORDER BY place").to_pylist()
    assert [Budget(**{name: row[name] for name in vars(small)}) for row in rows] == [small, long, unlimited]
    assert [row["tighter"] for row in rows] == [[], [], [small.label, long.label]]


@pytest.mark.slow
def test_the_table_has_every_least_budget_and_tells_none_from_not_run(reader, home):
    table = reader.open(home.dashboard, view="budgets").table("Least budget")  # the suite's threshold, 75%
    assert table["steady"][0] == (
        f"{ROOMY} 78% [62, 88] not surely {LONG} 80% [65, 90] not surely surely at {LARGE}"
    )
    assert table["steady"][1].startswith(f"{SMALL} 100% [")
    assert table["erratic"] == [f"{SMALL} 100% [91, 100] surely but falls short at {LARGE}", "not run"]
    assert table["poor"][0] == f"none at best 30%, at {ROOMY}"
    assert table["poor"][1].startswith(f"no ranked result over budget at {SMALL}")
    assert table["greedy"][0] == (
        f"{LARGE} 100% [91, 100] surely over budget at {SMALL} not run at {ROOMY} not run at {LONG}"
    )
    assert "several least ones" in reader.text()


@pytest.mark.slow
def test_the_bar_is_kept_in_the_address_and_a_cell_opens_its_samples(reader, home):
    reader.open(home.dashboard, view="budgets").fill("Your bar, % accuracy", "80").page.reload()
    assert (
        reader.settle()
        .table("Least budget")["steady"][0]
        .startswith(f"{LONG} 80% [65, 90] not surely surely")
    )
    reader.click('[data-name="Least budget"] td a')
    assert reader.text("[role=status]").startswith("80 samples; 64 of 80")


@pytest.mark.slow
def test_a_line_breaks_between_budgets_of_which_neither_is_tighter(reader, home):
    traces = reader.open(home.dashboard, view="budgets").traces("Access against the budget: m")
    assert traces["steady"] == (
        pytest.approx([0, 1, None, 2, 3], abs=0.1),
        [10 / 40, 31 / 40, None, 32 / 40, 1],
    )


@pytest.mark.slow
def test_kv_caches_are_listed_best_first_with_the_keys_that_their_bytes_held(reader, home):
    table = reader.open(home.dashboard, view="budgets", budget=LONG).table("Equal bytes")
    assert [(system, row[1:3]) for system, row in table.items()] == [
        ("erratic", ["800 KB", "40"]),
        ("steady", ["800 KB", "32"]),
        ("poor", ["800 KB", "8"]),
    ]


@pytest.mark.slow
def test_a_perplexity_reaches_the_bar_from_below_and_one_budget_says_how_to_sweep(reader, tmp_path):
    losses = {"recompute": 2.0, "near": 2.05, "far": 2.5}  # ratios of 1.051 and 1.649
    home = home_with(tmp_path, run=[job(name, blocks({1: [(loss, 5)] * 8})) for name, loss in losses.items()])
    publish(home, "run")
    table = reader.open(home.dashboard, view="budgets").table("Least budget")
    assert table["near"][0].startswith("W=10 1.051")
    assert table["far"] == ["none at best 1.649, at W=10"]
    assert "budget: {window: [" in reader.text(".notice")
