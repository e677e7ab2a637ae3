"""A run of 30 systems with long labels."""

from itertools import product

import pytest

from memhorizon.backends import warehouse
from memhorizon.core.meter import Meter
from tests.dashboards.browser import VIEWS, publish
from tests.dashboards.runs import answers_with_text
from tests.stored import home_with, job

pytestmark = pytest.mark.slow
RERANKERS = ("cross-encoder/ms-marco-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L12-v2")
SYSTEMS = [  # each is better than the one before
    f"retrieval(k={k}, search={search}, reranker={reranker}, context=recompute)"
    for k, search, reranker in product(range(1, 6), ("words", "embedding", "fused"), RERANKERS)
]
TWINS = "Twin accuracy by distance"


def many_jobs():
    found = []
    for place, system in enumerate([*SYSTEMS, "oracle"]):
        marks = {
            2**step: "11 " * (place + 6 - 2 * step) + "00 " * (30 - place + 2 * step) for step in range(3)
        }
        meter = Meter(questions=216, device_bytes=10**6, external_bytes=10**5 * (1 + 7 * place % 31))
        found.append(job(system, answers_with_text(system, marks), meter=meter))
        found.append(job(system, answers_with_text(system, marks, "riddles"), benchmark="quiz", pooled=True))
    return found


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = home_with(tmp_path_factory.mktemp("home"), run=many_jobs())
    publish(home, "run")
    return home


def test_charts_draw_the_leaders_and_references_until_the_reader_chooses(reader, home):
    reader.open(home.dashboard, view="access")
    assert list(reader.traces(TWINS)) == [*reversed(SYSTEMS[-6:]), "oracle"]
    assert len(reader.table("Access horizons")) == 31
    reader.click(".chooser summary").click(f".chooser label:has-text('{SYSTEMS[0]}')")
    reader.click(".chooser label:has-text('oracle')").click("#tab-trends").page.reload()
    assert set(reader.settle().traces("Access")) == {SYSTEMS[0], *SYSTEMS[-6:], "regression"}
    reader.click(".chooser a:text-is('All')").click("#tab-access")
    assert len(reader.traces(TWINS)) == 31


def test_every_view_fits_and_no_two_systems_share_a_label(reader, home):
    reader.page.set_viewport_size({"width": 1280, "height": 768})
    reader.open(home.dashboard)
    assert list(reader.table("Scorecard")) == [*reversed(SYSTEMS), "oracle reference"]
    (tied,) = warehouse.query(home, "SELECT unbeaten FROM verdicts")["unbeaten"].to_pylist()
    assert reader.text(".verdict h2") == f"The samples are too few to separate these {len(tied)} systems."
    assert set(reader.page.locator(".verdict li").all_inner_texts()) == set(tied)
    measure = """() => [...document.querySelectorAll('figure')].map(figure => ({
        height: figure.offsetHeight,
        labels: [...figure.querySelectorAll('.legend button, .annotation-text')].map(key => key.textContent),
        isCut: [...figure.querySelectorAll('.annotation-text')].some(
            label => label.getBoundingClientRect().right > figure.getBoundingClientRect().right),
    }))"""
    for view in VIEWS:
        page = reader.click(f"#tab-{view}").page
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280, view
        for figure in page.evaluate(measure):
            assert figure["height"] < 768 and not figure["isCut"], view
            assert len(set(figure["labels"])) == len(figure["labels"]), view
        for words in page.locator(".findings li, .verdict, figcaption").all_inner_texts():
            assert len(words) < 1800, view
