"""What a user sees in the real UIs of MLflow and Prefect. One module, since its home is slow to make."""

import re
from itertools import product

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

IS_CUT = "element => element.scrollWidth > element.clientWidth"


def planned_statuses():
    """The status of each job of `sweep`, by its name, as the suite and the mock endpoint decide it."""
    systems = ("recompute", "retrieval", "tests.plugins:Broken", "oracle")
    statuses = {}
    for system, model, limit, distance in product(systems, ("steady", "flaky"), ("1KB", "1MB"), (0.5, 2)):
        status = "finished"
        if "Broken" in system:
            status = "failed"
        elif (system, limit) == ("retrieval", "1KB"):
            status = "over budget"
        elif (system, model, distance) == ("recompute", "flaky", 2):
            status = "incomplete"
        statuses[f"{system} access · {model} · external={limit} · distances=[{distance}]"] = status
    return statuses


def run_row(page, suite):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=re.compile(f"^{suite}-")))


def assert_training_mode(page):
    """Only this mode has Runs in its sidebar."""
    expect(page.get_by_role("navigation").get_by_role("link", name="Runs", exact=True).first).to_be_visible()
    expect(page.get_by_role("link", name="Sessions")).to_have_count(0)


def open_mlflow_run(page, site, run_id):
    """Follows the link that the dashboard gives a run."""
    runs = site.mlflow.partition("#")[2].partition("?")[0]
    page.goto(f"{site.dashboard}mlflow.html#{runs}/{run_id}")
    expect(page.get_by_text("About this run")).to_be_visible()


def prefect_tasks(page, address, count):
    """Each task's state by its name. The window is tall, since the list draws only what is in view."""
    page.set_viewport_size({"width": 1366, "height": 1200 + 100 * count})
    page.goto(address)
    page.get_by_text("Task Runs", exact=True).click()
    items = page.locator(".task-run-list-item")
    expect(items).to_have_count(count)
    names = items.locator(".state-list-item__name")
    assert not any(name.evaluate(IS_CUT) for name in names.all())
    states = items.locator(".state-badge").all_inner_texts()
    return {name.strip(): state.strip() for name, state in zip(names.all_inner_texts(), states, strict=True)}


def test_mlflow_opens_on_the_runs_from_its_root(page, site):
    page.goto(site.mlflow.partition("#")[0])
    page.get_by_role("link", name="memhorizon").first.click()
    expect(run_row(page, "sweep")).to_be_visible()
    assert_training_mode(page)


def test_our_addresses_show_runs_in_a_browser_that_prefers_genai(page, site, sql):
    page.add_init_script("""localStorage.setItem("mlflow.workflowType_v1", '"genai"')""")
    page.goto(site.mlflow)
    expect(run_row(page, "sweep")).to_be_visible()
    assert_training_mode(page)
    open_mlflow_run(page, site, sql("SELECT mlflow_run_id FROM jobs")[0][0])
    assert_training_mode(page)
    page.goto(site.mlflow.partition("/runs")[0])
    expect(page).to_have_url(re.compile("workflowType=genai"))


def test_mlflows_table_shows_each_jobs_whole_name_and_any_fault(page, site):
    page.goto(site.mlflow)
    run_row(page, "sweep").get_by_role("button").first.click()
    names = page.get_by_role("gridcell").get_by_role("link", name=" access ")
    marks = {"over budget": "[over budget] ", "incomplete": "[incomplete] "}
    expected = [marks.get(status, "") + name for name, status in planned_statuses().items()]
    expect(names).to_have_count(len(expected))
    assert sorted(names.all_inner_texts()) == sorted(expected)
    assert not any(name.evaluate(IS_CUT) or name.locator("span").evaluate(IS_CUT) for name in names.all())


@pytest.mark.parametrize(
    ("status", "shown", "reason"),
    [
        ("failed", "Failed", "RuntimeError: <b>the index</b> is corrupt"),
        ("incomplete", "Failed", "samples have no score"),
        ("over_budget", "[over budget] retrieval", "allowed 1,000"),
    ],
)
def test_a_jobs_page_in_mlflow_says_what_went_wrong(page, site, sql, status, shown, reason):
    open_mlflow_run(page, site, sql(f"SELECT mlflow_run_id FROM jobs WHERE status = '{status}'")[0][0])
    expect(page.get_by_text(shown, exact=shown == "Failed").first).to_be_visible()
    expect(page.get_by_text(reason).first).to_be_attached()


def test_the_suites_run_has_accuracies_and_no_horizon_of_zero(page, site, sql):
    ((run, run_id),) = sql("SELECT run, mlflow_run_id FROM runs WHERE suite = 'again'")
    open_mlflow_run(page, site, run_id)
    rows = page.get_by_role("row").filter(has=page.get_by_role("link", name=re.compile("^access_")))
    expect(rows.first).to_be_visible()
    metrics = {name: float(value) for name, value in map(str.split, rows.all_inner_texts())}
    ((accuracy,),) = sql(
        f"SELECT avg(correct::INT) FROM samples WHERE run = '{run}' AND system = 'recompute' "
        "AND budget LIKE '%1MB' AND distance = 2"
    )
    assert metrics["access_accuracy.recompute.external_1MB.distances_2"] == pytest.approx(accuracy)
    # The window holds a fact at half its length, and none at twice its length.
    horizons = {name: value for name, value in metrics.items() if re.match(r"\w*horizon\w*\.recompute", name)}
    assert horizons == {
        f"access_horizon.recompute.external_{size}.distances_0.5": 0.5 for size in ("1KB", "1MB")
    }
    assert not [name for name in metrics if "retrieval" in name and "1KB" in name]
    for variant, text in (("0.5", "≥ 0.5"), ("2", "< 2")):
        tag = f"memhorizon.access_horizon.recompute.external_1MB.distances_{variant}"
        expect(page.get_by_role("status", name=tag, exact=True)).to_contain_text(text)
    page.get_by_text("Show more").click()
    expect(page.get_by_text("12 jobs: 10 finished, 2 over budget.")).to_be_visible()
    expect(page.get_by_role("row", name=re.compile("^recompute < 2W")).first).to_be_visible()


def test_each_jobs_task_in_prefect_has_its_own_state(page, flow_run_page):
    states = {"finished": "Completed", "over budget": "OverBudget", "incomplete": "Incomplete"}
    expected = {name: states.get(status, "Failed") for name, status in planned_statuses().items()}
    tasks = prefect_tasks(page, flow_run_page("sweep"), len(expected) + 5)
    assert {name: state for name, state in tasks.items() if " " in name} == expected
    assert {state for name, state in tasks.items() if " " not in name} == {"Completed"}
    expect(page.get_by_role("banner").locator(".state-badge")).to_have_text("Failed")
    page.get_by_role("link", name="build_report").click()
    expect(page).to_have_url(re.compile("/task-run/"))
    page.get_by_text("Logs", exact=True).click()
    summary = "32 jobs: 18 finished, 4 over budget, 2 incomplete, 8 failed"
    expect(page.get_by_role("tabpanel", name="Logs")).to_contain_text(summary)


def test_the_flows_log_in_prefect_names_each_job(page, flow_run_page):
    page.set_viewport_size({"width": 1366, "height": 16000})
    page.goto(flow_run_page("sweep"))
    log = page.get_by_role("tabpanel", name="Logs")
    for name, status in planned_statuses().items():
        expect(log).to_contain_text(f"{name}: {status}")


def test_a_run_that_reuses_everything_is_a_flow_run_and_shows_its_breaches(page, flow_run_page, sql):
    assert sql("SELECT bool_and(reused) FROM jobs WHERE run LIKE 'again-%'") == [(True,)]
    tasks = prefect_tasks(page, flow_run_page("again"), 7)
    assert {name: state for name, state in tasks.items() if " " in name} == {
        f"retrieval access · external=1KB · distances=[{distance}] (stored result)": "OverBudget"
        for distance in (0.5, 2)
    }
    expect(page.get_by_role("banner").locator(".state-badge")).to_have_text("OverBudget")
    page.get_by_text("Logs", exact=True).click()
    expect(page.get_by_role("tabpanel", name="Logs")).to_contain_text("0 jobs to run, 12 reused")
