"""One home with two runs on a mock endpoint, served as `memhorizon ui` does, and a browser to look at it."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import duckdb
import pytest
from playwright.sync_api import expect, sync_playwright

import memhorizon
from memhorizon.backends.cluster.servers import prefect_server
from memhorizon.backends.tracking.connection import Connection
from memhorizon.core.run.home import Home
from memhorizon.dashboards.serve import serve_pages
from tests.dashboards.conftest import QUIET
from tests.flows.commands import ROOT
from tests.server import completion, error, serving

PATIENCE_MS = 90_000


def reply(body):
    """Completes the last line if its fact is in the prompt. The model `flaky` fails where it is not."""
    text, _, choices = body["messages"][-1]["content"].rpartition("\n\nReply with exactly one of these")
    history, _, question = text.rpartition("\n")
    options = re.findall(r'"(.*?)"', choices)
    if known := [option for option in options if f"{question} {option}" in history]:
        return completion(known[0])
    return error(500) if body["model"] == "flaky" else completion(options[0])


@pytest.fixture(scope="module")
def chromium_path():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (path := os.environ.get("CHROMIUM") or next(filter(None, found), None)):
        pytest.skip("no Chromium is on the PATH; install it, or name it in CHROMIUM")
    return path


@pytest.fixture(scope="module")
def chromium(chromium_path):
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_path, args=QUIET) as browser,
    ):
        yield browser
    expect.set_options(timeout=None)


@pytest.fixture
def page(chromium):
    """A tab that has stored nothing. A request that would leave loopback is refused, and fails the test."""
    refused = []

    def refuse(route):
        refused.append(route.request.url)
        route.abort()

    with chromium.new_context(viewport={"width": 1366, "height": 1600}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route(re.compile(r"^(?!http://127\.0\.0\.1:)(https?|wss?):"), refuse)
        yield context.new_page()
    assert refused == []


# It is made before the browser starts, since a flow cannot be called while Playwright's event loop runs.
@pytest.fixture(scope="module", autouse=True)
def site(chromium_path, tmp_path_factory, model_folder):
    """`sweep` has two models, budgets and variants, and every kind of fault. `again` reuses some of it."""
    home = Home(tmp_path_factory.mktemp("web"))
    home.create()
    threeh = {"tracks": ["access"], "conditions": ["plain"], "samples": 8, "wordings": "development"}
    with pytest.MonkeyPatch.context() as patch, prefect_server(home, ui=True) as prefect:
        patch.setenv("PREFECT_API_URL", f"{prefect.url}/api")
        patch.setenv("PYTHONPATH", ROOT)
        prefect.wait()
        with serving(reply) as server:
            model = {"url": server.url, "tokenizer": str(model_folder), "retries": 0, "version": 1}
            sweep = {
                "name": "sweep",
                "model": model | {"name": ["steady", "flaky"]},
                "budget": {"window": 128, "read_tokens": 48, "external_bytes": ["1KB", "1MB"]},
                "systems": ["recompute", "retrieval", "tests.plugins:Broken"],
                "benchmarks": [{"threeh": threeh | {"distances": [[0.5], [2]]}}],
            }
            again = {"name": "again", "model": model | {"name": "steady"}, "systems": sweep["systems"][:2]}
            for suite in (sweep, sweep | again):
                memhorizon.run(suite, home.path, workers=1)
        with serve_pages(Connection(home), None) as pages:
            printed = dict(line.split() for line in pages.listing().splitlines())
            yield SimpleNamespace(home=home.path, **{name[:-1].lower(): url for name, url in printed.items()})


@pytest.fixture
def sql(site):
    def rows(query):
        with duckdb.connect(site.home / "results.duckdb", read_only=True) as db:
            return db.execute(query).fetchall()

    return rows


@pytest.fixture
def flow_run_page(site):
    def address(suite):
        with closing(sqlite3.connect(site.home / "prefect" / "prefect.db")) as db:
            ((run_id,),) = db.execute("SELECT id FROM flow_run WHERE name LIKE ?", [f"{suite}-%"])
        return f"{site.prefect}runs/flow-run/{run_id}"

    return address
