"""The page keeps the reader's choices and place, and says which parts of an address it cannot follow."""

import pytest

from tests.dashboards.browser import opened, publish
from tests.dashboards.runs import ALL, jobs
from tests.stored import answers, home_with, job

pytestmark = pytest.mark.slow
TWINS = "Twin accuracy by distance"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    home = home_with(tmp_path_factory.mktemp("home"), today=jobs())
    publish(home, "today")
    return home.dashboard


def scrolled(reader):
    return reader.page.evaluate("scrollY")


def test_a_threshold_outlasts_a_link_that_was_drawn_before_it_moved(reader, page):
    reader.open(page, view="access").fill("Accuracy threshold", "0.6")
    assert "threshold=0.6" in reader.page.locator("#tab-cost").get_attribute("href")
    place = scrolled(reader.click_point("keeper", 1, 5).back())
    assert (reader.text("output"), place > 500) == ("60%", True)
    assert reader.click_point("keeper", 1, 5).click("#tab-access").text("output") == "60%"


def test_limits_the_pair_and_the_filters_outlast_the_tabs(reader, page):
    reader.open(page, view="cost").choose("Measure", "Utility").fill("External memory, MB", "2.9")
    reader.click("#tab-versus").choose("System", "sinks").choose("Against", "oracle [reference]")
    reader.click('[data-name="Paired differences"] a').choose("Outcome", "wrong").click("#tab-cost")
    assert (reader.value("Measure"), reader.value("External memory, MB")) == ("Utility", "2.9")
    assert reader.text(".verdict").startswith("Utility: sinks is ranked alone")
    reader.click("#tab-versus")
    assert (reader.value("System"), reader.value("Against")) == ("sinks", "oracle [reference]")
    assert reader.click("#tab-samples").value("Outcome") == "wrong"
    assert reader.click("#tab-access").click_marker(TWINS, "keeper", 1).value("Outcome") == "any"


@pytest.mark.parametrize("way", ["button", "link", "tab", "reload"])
def test_returning_from_a_sample_finds_its_row(reader, page, way):
    reader.open(page, view="samples").choose("Outcome", "wrong")
    row = reader.page.locator("tbody th a").nth(35)
    row.scroll_into_view_if_needed()
    place, address = scrolled(reader), row.get_attribute("href")
    row.click()
    assert place > 500 and scrolled(reader.settle()) == 0
    if way == "reload":
        reader.page.reload()
        reader.settle()
    clicked = {"link": "text=Back to the list", "tab": "#tab-samples"}.get(way)
    reader.click(clicked) if clicked else reader.back()
    assert scrolled(reader) == place
    assert reader.page.evaluate("document.activeElement.getAttribute('href')") == address


def test_back_undoes_a_search_and_then_the_filter(reader, page):
    reader.open(page, view="samples").choose("Outcome", "wrong")
    reader.page.get_by_label("Search").press_sequentially("key 10")
    reader.settle().back()
    assert (reader.value("Outcome"), reader.value("Search")) == ("wrong", "")
    assert reader.back().value("Outcome") == "any"


def test_a_slider_keeps_tables_open_and_curves_hidden_and_its_result_is_in_sight(reader, page):
    reader.open(page, view="access").click("figure summary").click(".legend button:text-is('sinks')")
    reader.page.evaluate("scrollTo(0, 0)")
    reader.fill("Accuracy threshold", "0.6")
    result = reader.page.locator('[data-name="Access horizons"]').bounding_box()
    assert scrolled(reader) == 0 and result["y"] + result["height"] < 768
    for _ in range(2):
        assert reader.table(f"Access: {TWINS}")["keeper"][0].startswith("100%")
        drawn = reader.plot(TWINS).evaluate("plot => plot._fullData.filter(t => t.visible).map(t => t.name)")
        assert "keeper" in drawn and "sinks" not in drawn
        reader.click("#tab-utility").click("#tab-access")


@pytest.mark.parametrize(
    ("view", "choices", "words"),
    [
        ("access", {"threshold": 90}, "threshold=90 is ignored, since it is not a number from 0 to 1."),
        ("access", {"treshold": 0.9}, "“treshold”, which is not a setting of this page"),
        ("cost", {"max_device": "x"}, "max_device=x is ignored"),
        ("cost", {"max_money": 0.001}, "is ignored, since that was not measured"),
        ("versus", {"a": "sinks", "b": "sinks"}, "There is no other system sinks here"),
        ("cost", {"measure": "threeh/none"}, "no measure threeh/none here, so threeh/access is shown"),
        ("budgets", {"bar": 900}, "from 0 to 100"),
        ("versus", {"b": "gone"}, "There is no other system gone here, so sinks is shown."),
        ("samples", {"system": "gone"}, "No sample here matches system=gone."),
        ("samples", {"sample": "9", "of": "keeper"}, "There is no sample 9 of keeper here."),
        ("elsewhere", {}, "There is no view elsewhere here, so overview is shown."),
    ],
)
def test_what_an_address_gets_wrong_is_named_and_can_be_removed(reader, page, view, choices, words):
    assert words in reader.open(page, view=view, **choices).text(".unusable")
    if view == "access":
        assert reader.text("output") == "75%"
    assert not reader.click("text=Remove it").page.locator(".unusable").count()


def test_choices_that_another_run_lacks_give_way_without_a_complaint(reader, tmp_path):
    def systems(names, model):
        return [job(name, answers({1: ALL}), model=model) for name in names]

    opened(
        reader, tmp_path, "versus", old=systems("xy", "other"), new=systems("ab", "m") + systems("abc", "n")
    )
    reader.choose("Model", "n").choose("Against", "c").choose("System", "c")
    assert reader.value("Against") == "a"
    assert not reader.choose("Run", "old").page.locator(".unusable").count()
    reader.page.reload()
    assert not reader.settle().page.locator(".unusable").count()
    assert (reader.choose("Run", "new").value("Model"), reader.value("System")) == ("n", "c")


def test_an_older_run_links_to_the_newest(reader, tmp_path):
    opened(reader, tmp_path, "samples", old=[job("a", answers({1: ALL}))], new=[job("a", answers({1: ALL}))])
    assert not reader.page.locator(".newer").count()
    assert reader.choose("Run", "old").click(".newer a").value("Run") == "new"


def test_a_slider_stays_under_the_pointer_when_a_warning_appears_above_it(reader, tmp_path):
    opened(
        reader, tmp_path, "benchmarks", run=[job("a", answers({1: ALL}, track)) for track in ("one", "two")]
    )
    first, second = reader.page.get_by_label("Accuracy threshold").all()
    second.focus()
    place = second.bounding_box()["y"]
    second.press("Home")
    assert "Guessing" in reader.settle().text()
    assert (second.bounding_box()["y"], first.input_value()) == (pytest.approx(place, abs=1), "0")
