"""Scores against distance."""

import math
from typing import Any

import plotly.graph_objects as go
import polars as pl

from memhorizon.analysis.summary import METRIC_NAMES, Comparison
from memhorizon.analysis.tables import system_text
from memhorizon.dashboards.style import GUIDE, Style, blank, plain


def stability(comparison: Comparison, looks: dict[str, Style], metric: str) -> go.Figure:
    points = comparison.scores.filter(track="stability", metric=metric)
    figure = _lines(comparison, looks, points, "position in the stream, at the bucket's end", ".3f", "tokens")
    figure.update_yaxes(title=METRIC_NAMES[metric])
    if metric == "perplexity_ratio":
        _level(figure, comparison.ratio_threshold, f"tolerance {comparison.ratio_threshold:g}", "top left")
    return figure


def accuracy(comparison: Comparison, looks: dict[str, Style], points: pl.DataFrame) -> go.Figure:
    metric = points["metric"][0]
    counted = "twin pairs" if metric == "twin_accuracy" else "answers"
    figure = _lines(comparison, looks, points, "distance from the fact", ".0%", counted)
    figure.update_yaxes(title=METRIC_NAMES[metric], tickformat=".0%", range=[-0.04, 1.04], dtick=0.25)
    _level(figure, comparison.accuracy_threshold, "threshold", "bottom left")
    if points["chance"].count():
        _level(figure, points["chance"].drop_nulls()[0], "chance", "top left", dash="dot")
    return figure


def _lines(
    comparison: Comparison, looks: dict[str, Style], points: pl.DataFrame, axis: str, form: str, counted: str
) -> go.Figure:
    figure = blank()
    for (system,), curve in points.group_by("system", maintain_order=True):
        look, rows = looks[system], curve.sort("distance")
        entry = rows.row(0, named=True)
        band = rows.drop_nulls("low")
        figure.add_scatter(
            x=[*band["distance"], *band["distance"].reverse()],
            y=[*band["high"], *band["low"].reverse()],
            mode="lines",
            fill="toself",
            fillcolor=look.shade(0.09 if entry["ranked"] else 0.04),
            line_width=0,
            hoverinfo="skip",
            legendgroup=system,
            showlegend=False,
            zorder=-1,
        )
        figure.add_scatter(
            x=rows["distance"].to_list(),
            y=rows["value"].to_list(),
            text=[_hover(row, comparison.unit, form, counted) for row in rows.iter_rows(named=True)],
            hovertemplate="%{text}<extra></extra>",
            name=plain(system_text(entry)),
            legendgroup=system,
            showlegend=True,
            mode="lines+markers",
            line={"color": look.colour, "width": 2, "dash": "solid" if entry["ranked"] else "dash"},
            marker={"symbol": look.marker + ("" if entry["ranked"] else "-open"), "size": 8},
        )
    grid = sorted(set(points["distance"]))
    # On a log axis, evenly spaced points crowd together; a tick too near the last one is left out.
    ticks = [grid[-1]]
    for distance in reversed(grid):
        ticks += [distance] if ticks[-1] / distance > (grid[-1] / grid[0]) ** (1 / 10) else []
    figure.update_xaxes(
        type="log",
        range=[math.log10(grid[0]) - 0.08, math.log10(grid[-1]) + 0.08],
        tickvals=ticks,
        ticktext=[f"{distance:g}{comparison.unit}" for distance in ticks],
        title=f"{axis} (1{comparison.unit} = {comparison.unit_tokens:,} tokens)",
    )
    figure.add_vline(comparison.window / comparison.unit_tokens, line={"color": GUIDE, "width": 1})
    return figure


def _level(figure: go.Figure, value: float, name: str, side: str, dash: str = "dash") -> None:
    figure.add_hline(
        value,
        line={"color": GUIDE, "width": 1, "dash": dash},
        annotation={"text": name, "font": {"color": GUIDE, "size": 11}},
        annotation_position=side,
    )


def _hover(row: dict[str, Any], unit: str, form: str, counted: str) -> str:
    if row["value"] is None:
        return ""
    band = "" if row["low"] is None else f" [{row['low']:{form}}, {row['high']:{form}}]"
    left_out = f"; {row['exclusions']}" if row["exclusions"] else ""
    where = f"{plain(row['system'])} at {row['distance']:g}{unit}"
    return f"{where}<br>{row['value']:{form}}{band}<br>n = {row['n']:,} {counted}{left_out}"
