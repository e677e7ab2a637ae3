import json
import re

from memhorizon.dashboards.page import write_dashboard
from tests.stored import answers, blocks, job, results


def page_of(folder, *jobs, **options):
    write_dashboard(results(folder, *jobs, **options), folder / "index.html")
    head, body = (folder / "index.html").read_text(encoding="utf-8").rsplit("<body>", 1)
    charts = re.findall(r"<figcaption>(.*?)</figcaption>.*?application/json\">(.*?)</script>", body, re.S)
    return head, body, {title: json.loads(figure) for title, figure in charts}


def lines(figure):
    return {trace["name"]: (trace["x"], trace["y"]) for trace in figure["data"] if "name" in trace}


def test_the_page_draws_the_scores_and_leaves_gaps_for_what_is_missing(tmp_path):
    _, body, charts = page_of(
        tmp_path,
        job("recompute", blocks({1: [(1, 5), (2, 5)]})),
        job("a", answers({1: "11 10", 2: "?? ??"})),
        job("b", answers({1: "11 11", 2: "00 01"}), status="over_budget"),
        job("a", answers({1: "00"}, "utility")),
    )
    assert re.findall("<h3>(.*?)</h3>", body) == [
        "Horizons",
        "Stability",
        "Access",
        "Utility",
        "Failures",
        "Cost",
    ]
    twins, each = charts["Plain · twin accuracy · n = 2 a point"], charts["Plain · accuracy · n = 4 a point"]
    assert lines(twins) == {"a": ([1, 2], [0.5, None]), "b [over budget]": ([1, 2], [1, 0])}
    assert lines(each) == {"a": ([1, 2], [0.75, None]), "b [over budget]": ([1, 2], [1, 0.25])}


def test_users_text_stays_text(tmp_path):
    name = "</script><i>x</i>"
    head, body, charts = page_of(
        tmp_path, job(name, answers({1: "11"})), job("b", status="failed"), name=name
    )
    assert "<i>" not in body
    assert "<b>" not in body
    assert "<title>memhorizon · &lt;/script&gt;" in head
    assert "OSError: &lt;b&gt;full" in body
    assert list(lines(next(iter(charts.values())))) == ["&lt;/script&gt;&lt;i&gt;x&lt;/i&gt;"]


def test_a_run_in_which_every_job_failed_still_has_a_page(tmp_path):
    _, body, charts = page_of(tmp_path, job("a", status="failed"))
    assert "a [incomplete]</th><td>missing" in body
    assert charts == {}
