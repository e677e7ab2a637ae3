"""Puts one run's figures on a page that opens from disk and needs no network."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from plotly.offline import get_plotlyjs

from memhorizon.analysis.results import Results
from memhorizon.analysis.scores import POSITIONS
from memhorizon.analysis.summary import METRIC_NAMES, Comparison, comparisons, problems
from memhorizon.analysis.tables import Table, failure_table, overall_note, overall_table
from memhorizon.core.disk import write_whole
from memhorizon.dashboards import breakdowns, costs, curves
from memhorizon.dashboards.style import Style, styles

_ABOUT = {
    "access": "Can it name the value bound to a key? Twin accuracy needs the answer to follow the value "
    "in both versions of the stream, which guessing rarely does.",
    "utility": "Does an old fact decide a choice that does not ask for it?",
    "answers": "Questions about dated conversations.",
    "calls": "Does what the user said end up in a tool call's arguments?",
    "own_history": "Mem2ActBench, each task after only the histories that hold its sources.",
    "pooled_history": "Mem2ActBench, every task after all the histories.",
    "session_retrieval": "LongMemEval's official metrics over whole conversations, with no token budget.",
    "turn_retrieval": "LongMemEval's official metrics over user turns, with no token budget.",
}
_FAILURES = (
    "Where the evidence was lost. Reader limit means that the answer was wrong even with the evidence handed "
    "over. Said but not done means that the reader knew the value when asked, and still made a wrong call."
)
_GUIDES = " Bands are 95% intervals, and the upright line is the window's edge."


@dataclass(frozen=True)
class Chart:
    title: str
    figure: Any


@dataclass(frozen=True)
class Section:
    title: str
    about: str
    charts: list[Chart] = field(default_factory=list)
    table: Table | None = None


def write_dashboard(results: Results, path: Path) -> None:
    looks = styles(results.jobs["system"])
    loader = jinja2.PackageLoader("memhorizon.dashboards")
    template = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    ).get_template("index.html")
    page = template.render(
        run=results.run,
        problems=problems(results),
        comparisons=[
            (comparison.title, list(_sections(comparison, looks))) for comparison in comparisons(results)
        ],
        plotly=get_plotlyjs(),
    )
    write_whole(path, page.encode())


def _sections(comparison: Comparison, looks: dict[str, Style]) -> Iterator[Section]:
    if comparison.has_horizons:
        about = f"How far back each ability holds. {comparison.legend} A marked system is not ranked."
        yield Section("Horizons", about, table=comparison.horizon_table())

    tracks = [track for track in comparison.tracks if track in comparison.scores["track"]]
    if "stability" in tracks:
        tracks.remove("stability")
        titles = {
            "perplexity_ratio": "Against a recomputed window on the same tokens",
            "first_window_ratio": "Against the system's own first window, so the text's drift is included",
        }
        charts = [
            Chart(title, curves.stability(comparison, looks, metric)) for metric, title in titles.items()
        ]
        yield Section(
            "Stability", "Does it stay fluent as the stream grows? Lower is better." + _GUIDES, charts
        )
    for track in tracks:
        yield _track(comparison, looks, track)
    if comparison.samples["failure"].count():
        chart = Chart("Wrong answers, by cause", breakdowns.failures(comparison.samples))
        yield Section("Failures", _FAILURES, [chart], failure_table(comparison.samples, comparison.costs))

    measured = comparison.costs.drop_nulls("device")
    drawn = ("device_bytes", "external_bytes", "token_latency_ms", "query_latency_ms")
    charts = [
        Chart(costs.COLUMNS[column][0].capitalize(), costs.bars(comparison, looks, column))
        for column in drawn
        if measured[column].count()
    ]
    devices = ", ".join(measured["device"].unique().sort()) or "no device"
    about = f"Sizes are peaks. Times are medians of a few real steps on {devices}. A dash was not measured."
    yield Section("Cost", about, charts, costs.table(comparison))


def _track(comparison: Comparison, looks: dict[str, Style], track: str) -> Section:
    title, overall = track.replace("_", " ").capitalize(), comparison.overall().get(track)
    points = comparison.scores.filter(pl.col("distance").is_not_null(), track=track)
    # Where the types have scores over all distances, one chart compares them, in place of a curve each.
    charts = list(
        _accuracy_charts(comparison, looks, points if overall is None else points.filter(condition="plain"))
    )
    about = _ABOUT.get(track, "") + _GUIDES * bool(charts)
    if overall is None:
        return Section(title, about, charts)
    types = overall.filter(pl.col("condition") != "plain", pl.col("n") > 0, metric="accuracy")
    if types.height:
        charts.insert(0, Chart("Accuracy by type", breakdowns.by_type(types, looks)))
    return Section(title, f"{about} {overall_note(overall)}", charts, overall_table(overall))


def _accuracy_charts(
    comparison: Comparison, looks: dict[str, Style], points: pl.DataFrame
) -> Iterator[Chart]:
    points = points.with_columns(
        pl.col("condition").replace(dict.fromkeys(POSITIONS, "position: end, middle, start"))
    )
    for (condition,), group in points.group_by("condition", maintain_order=True):
        metrics = ["accuracy", "twin_accuracy"] if condition == "plain" else ["accuracy"]
        for metric in ["twin_accuracy", "accuracy"] if "access" in group["track"] else metrics:
            curve = group.filter(metric=metric)
            if sizes := sorted(set(curve.filter(pl.col("n") > 0)["n"])):
                count = f"{sizes[0]:,}" + (f" to {sizes[-1]:,}" if len(sizes) > 1 else "")
                title = f"{condition.capitalize()} · {METRIC_NAMES[metric]} · n = {count} a point"
                yield Chart(title, curves.accuracy(comparison, looks, curve))
