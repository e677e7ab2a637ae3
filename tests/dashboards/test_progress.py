"""A run in progress, and the page that follows it."""

import os
import urllib.request

import pytest

from memhorizon.dashboards.serve import dashboard_server
from tests.dashboards.browser import VIEWS, publish
from tests.dashboards.runs import ALL, jobs
from tests.stored import answers, home_with, job

pytestmark = pytest.mark.slow


def published(folder, *, has_ended):
    late = job("late", answers({1: ALL}), budget="W=10") if has_ended else job("late", status="missing")
    status = "finished" if has_ended else "running"
    home = home_with(folder, more={"run": {"status": status}}, run=[*jobs(budget="W=10"), late])
    publish(home, "run")
    return home


def test_every_view_says_that_the_results_are_partial(reader, tmp_path):
    reader.open(published(tmp_path, has_ended=False).dashboard)
    assert reader.text(".unsettled h2") == "This run is still going."
    card = reader.table("Scorecard")
    assert (card["keeper"][0][:2], card["late incomplete"][0]) == ("2W", "no result yet")
    assert "run the suite again" not in reader.page.locator("main").text_content()
    assert "How sure it is" not in reader.text()
    for view in VIEWS:
        assert reader.click(f"#tab-{view}").text().startswith("Partial results."), view


def test_a_rebuilt_page_is_loaded_at_the_readers_place(reader, tmp_path):
    reader.open(published(tmp_path, has_ended=False).dashboard, view="access", threshold=0.5)
    reader.click("figure summary").page.evaluate("scrollTo(0, 400)")
    with reader.page.expect_event("load"):
        published(tmp_path, has_ended=True)
    assert "late" in reader.settle().traces("Twin accuracy by distance")
    assert "Partial" not in reader.text()
    assert (reader.page.evaluate("scrollY"), reader.text("output")) == (400, "50%")
    assert reader.page.locator("figure details[open]").count() == 1


@pytest.mark.parametrize("busy", ["#follow", "#pick-run"])
def test_a_reader_who_paused_or_is_busy_is_offered_the_newer_page(reader, tmp_path, busy):
    reader.open(published(tmp_path, has_ended=False).dashboard, view="access").click(
        busy
    ).page.keyboard.press("Escape")
    published(tmp_path, has_ended=True)
    reader.page.wait_for_selector("#outdated")
    assert "Partial" in reader.text()
    with reader.page.expect_event("load"):
        reader.page.click("#outdated")
    assert "Partial" not in reader.settle().text()


def test_the_served_address_shows_a_new_run(reader, tmp_path):
    home = published(tmp_path, has_ended=True)
    home.logs.mkdir()
    # A page of its own, since Playwright turns the cache off where it intercepts requests.
    with dashboard_server(home) as server, reader.page.context.browser.new_page() as page:
        server.wait()
        os.utime(home.dashboard, (0, 0))  # by default, a browser keeps a page for longer the older it is
        page.goto(server.url)
        publish(home_with(tmp_path, run=jobs(), newer=jobs()), "newer")
        page.goto("about:blank")
        page.goto(server.url)
        assert "newer" in page.title()


def test_the_server_never_answers_with_a_stale_page(tmp_path):
    home, direct = (
        published(tmp_path, has_ended=False),
        urllib.request.build_opener(urllib.request.ProxyHandler({})),
    )
    home.logs.mkdir()
    with dashboard_server(home) as server:
        server.wait()
        home.dashboard.write_text("newer")
        request = urllib.request.Request(
            server.url, headers={"If-Modified-Since": "Fri, 01 Jan 2100 00:00:00 GMT"}
        )
        with direct.open(request) as reply:
            assert (reply.read(), reply.headers["Cache-Control"]) == (b"newer", "no-store")
