"""An export holds what its table shows, under a name of its own."""

from dataclasses import replace

import pytest

from tests.dashboards.browser import VIEWS, publish
from tests.dashboards.runs import NONE, RECALL, answers_with_text, jobs
from tests.stored import home_with, job

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    stored = jobs(distance_unit=5)
    for system, marks in RECALL.items():
        marks = {1: NONE} | marks if system != "sinks" else dict.fromkeys(marks, NONE)
        samples = [replace(s, condition="similar") for s in answers_with_text(system, marks, "utility")]
        stored.append(
            job(system, samples, budget=stored[0].info.budget, condition="similar", distance_unit=5)
        )
    home = home_with(tmp_path_factory.mktemp("home"), today=stored)
    publish(home, "today")
    return home.dashboard


def test_no_two_tables_share_a_name(reader, page):
    reader.open(page)
    names = []
    for view in VIEWS:
        for summary in reader.click(f"#tab-{view}").page.locator("figure summary").all():
            summary.click()
        tables = reader.settle().page.locator(".table")
        names += tables.evaluate_all("tables => tables.map(table => table.dataset.name.toLowerCase())")
    assert len(set(names)) == len(names) > 40


def test_harm_exports_the_harm(reader, page):
    rows = reader.open(page, view="versus").rows("Harm")
    (access,) = [row for row in rows if row["track"] == "access"]
    assert (access["metric"], float(access["value"]), access["n"]) == ("harm", pytest.approx(2 / 26), "26")
    assert (access["system"], access["other"], len(rows)) == ("keeper", "sinks", len(reader.table("Harm")))


def test_horizons_export_a_row_for_each_cell_with_its_words_and_units(reader, page):
    rows = reader.open(page, view="utility").rows("Utility horizons")
    cells = [cell for row in reader.table("Utility horizons").values() for cell in row]
    assert sorted(row["reading"] for row in rows) == sorted(cell.split(" [")[0] for cell in cells)
    assert "< 1u" in {row["reading"] for row in rows}
    assert {(row["window"], row["distance_unit"]) for row in rows} == {("10", "5")}
    markdown = reader.export("Utility horizons", "Markdown").read_text(encoding="utf-8")
    assert markdown.endswith("\nW, the window, is 10 tokens, and u is 5.\n")


def test_each_chart_of_failures_exports_its_own_segments(reader, page):
    reader.open(page, view="failures").click("figure:has-text('Why answers were wrong') summary")
    rows = [row for row in reader.rows("Access: Why answers were wrong") if row["system"] == "keeper"]
    shown = {row["segment"]: int(row["answers"]) for row in rows}
    assert shown == {"not stored": 0, "not retrieved": 9, "reader limit": 2, "right": 61}
