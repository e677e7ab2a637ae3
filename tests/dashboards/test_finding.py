"""Links look like links and lead to the right samples, which can be searched and filtered."""

from dataclasses import replace

import pytest

from tests.dashboards.browser import opened
from tests.dashboards.runs import ALL, NONE, RECALL, answers_with_text, jobs
from tests.stored import answers, job

pytestmark = pytest.mark.slow
LOOK = "link => [getComputedStyle(link).color, getComputedStyle(link).textDecorationLine]"
BLUE_AND_UNDERLINED = ["rgb(11, 93, 148)", "underline"]


def test_links_in_tables_and_bars_show_that_they_are_links(reader, tmp_path):
    opened(reader, tmp_path, "versus", run=jobs())
    assert reader.page.locator("a:text-is('37')").first.evaluate(LOOK) == BLUE_AND_UNDERLINED
    run = reader.click("#tab-trends").page.locator('[data-name="Runs"] a').first
    assert run.evaluate(LOOK) == BLUE_AND_UNDERLINED
    assert "Click a bar for its samples." in reader.click("#tab-failures").text("figure")
    reader.page.locator("figure .plot").first.hover(position={"x": 200, "y": 44})
    reader.page.wait_for_selector(".hovertext")
    cursor = reader.page.locator(".nsewdrag").first.evaluate("area => getComputedStyle(area).cursor")
    assert cursor == "pointer"


def test_differing_samples_have_the_rivals_answer(reader, tmp_path):
    opened(reader, tmp_path, "versus", run=jobs()).click("a:text-is('2')")
    assert "Answer Answer of sinks Expected" in reader.text("thead")
    assert reader.text("tbody tr").endswith("cow ant right ant")
    assert [(row["answer"], row["other_answer"]) for row in reader.rows("Samples")] == [
        ("cow", "ant"),
        ("cow", "bee"),
    ]


@pytest.mark.parametrize(("view", "title"), [("access", "Accuracy by distance"), ("trends", "Access")])
def test_each_of_several_equal_systems_has_a_point_of_its_own(reader, tmp_path, view, title):
    meter = jobs()[0].meter
    opened(reader, tmp_path, view, run=[job(name, answers({1: ALL, 2: ALL}), meter=meter) for name in "abc"])
    assert "set side by side" in reader.text()
    for name in "abc":
        assert reader.traces(title)[name][1][0] == 1
        assert reader.click_marker(title, name, 0).value("System") == name
        reader.back()


def test_a_cost_is_drawn_where_it_is_and_equal_ones_show_around_each_other(reader, tmp_path):
    marks = dict.fromkeys("abc", ALL) | {"far": NONE}
    run = [job(name, answers({1: own}), meter=jobs()[0].meter) for name, own in marks.items()]
    opened(reader, tmp_path, "cost", run=run)
    title = "Access against state on the device"
    assert [reader.traces(title)[name] for name in "abc"] == [([2], [1])] * 3
    sizes = reader.plot(title).evaluate("plot => plot.data.slice(1).map(trace => trace.marker.size)")
    assert sizes[0] > sizes[1] > sizes[2]
    assert reader.click_marker(title, "a", 0).value("Systems at the point") == "a, b and c"
    assert "72 of 72 scored answers are right" in reader.text("[role=status]")
    assert "72 of 96" in reader.choose("Systems at the point", "any").text("[role=status]")


def test_points_that_do_not_coincide_stay_and_many_that_do_stay_in_sight(reader, tmp_path):
    apart = [job("a", answers({1: ALL})), job("b", answers({1: NONE}))]
    opened(reader, tmp_path, "trends", one=apart, two=apart)
    assert reader.traces("Access")["a"][0] == ["1970-01-01 00:00:00", "1970-01-02 00:00:00"]
    same = [job(name, answers(dict.fromkeys((1, 2, 4, 8), ALL))) for name in "abcdefghij"]
    opened(reader, tmp_path, "access", run=same)
    assert reader.plot("Accuracy by distance").locator(".point").count() == 40


def test_over_many_nights_equal_systems_share_a_point_that_opens_them_all(reader, tmp_path):
    nights = {f"night {number}": [job(name, answers({1: "11"})) for name in "ab"] for number in range(90)}
    opened(reader, tmp_path, "trends", **nights).click_marker("Access", "a", 40)
    assert (reader.value("System"), reader.text("[role=status]")[:9]) == ("any", "4 samples")


def test_search_finds_words_apart_and_in_what_memory_held(reader, tmp_path):
    held = {"3": "Ann moved to Oslo in May.", "4": "Oslo is cold."}
    samples = [replace(s, remembered=held.get(s.cluster)) for s in answers_with_text("a", {1: ALL})]
    opened(reader, tmp_path, "samples", run=[job("a", samples)])
    for query, found in (
        ("oslo", 4),
        (" may  ann ", 2),
        ("oslo bee", 2),
        ('"ann oslo"', 0),
        ('"to oslo" ant', 1),
    ):
        assert reader.fill("Search", query).text("[role=status]").startswith(f"{found} sample"), query


def test_each_filter_that_a_link_sets_can_be_cleared_alone(reader, tmp_path):
    samples = answers_with_text("keeper", RECALL["keeper"])
    samples = [replace(s, metrics={"stale_rate": 1.0} if s.twin else None) for s in samples]
    opened(reader, tmp_path, run=[job("keeper", samples), job("sinks", answers(RECALL["sinks"]))])
    filters = {"system": "keeper", "metric": "stale_rate", "from": 20, "to": 60, "versus": "sinks"}
    reader.open(tmp_path / "dashboard" / "index.html", view="samples", result="win", **filters)

    def found():
        return int(reader.text("[role=status]").split()[0])

    assert found() == 8  # one twin of four facts, at the two distances where sinks fails
    reader.choose("Result", "any")
    assert found() == 12
    reader.choose("Counts towards", "any")
    assert found() == 24
    reader.fill("Fact from token", "")
    assert found() == 36
    reader.fill("Fact before token", "").choose("Compare with", "any")
    assert (found(), reader.value("System")) == (72, "keeper")
