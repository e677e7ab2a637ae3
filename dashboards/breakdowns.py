"""Accuracy by type of question, and wrong answers by their cause."""

import plotly.graph_objects as go
import polars as pl

from memhorizon.analysis.tables import FAILURES, system_text
from memhorizon.dashboards.style import Style, blank, plain

_CAUSES = dict(
    zip(FAILURES, ("#7f2704", "#D55E00", "#E69F00", "#0072B2", "#56B4E9", "#9ca3af", "#4b5563"), strict=True)
)


def by_type(scores: pl.DataFrame, looks: dict[str, Style]) -> go.Figure:
    """Takes the accuracy rows of one track's types."""
    kinds = sorted(set(scores["condition"]))
    figure = blank(height=110 + len(kinds) * (14 + 12 * scores["system"].n_unique()))
    for (system,), rows in scores.group_by("system", maintain_order=True):
        entry = rows.row(0, named=True)
        figure.add_scatter(
            x=rows["value"].to_list(),
            y=[plain(kind) for kind in rows["condition"]],
            error_x={
                "array": (rows["high"] - rows["value"]).to_list(),
                "arrayminus": (rows["value"] - rows["low"]).to_list(),
                "thickness": 1,
                "width": 0,
            },
            text=[f"{plain(system)}<br>n = {count:,}" for count in rows["n"]],
            hovertemplate="%{text}<br>%{x:.0%}<extra></extra>",
            name=plain(system_text(entry)),
            mode="markers",
            orientation="h",
            showlegend=True,
            marker={
                "color": looks[system].colour,
                "symbol": looks[system].marker + "-open" * (not entry["ranked"]),
                "size": 8,
            },
        )
    figure.update_layout(scattermode="group", scattergap=0.3)
    figure.update_xaxes(title="accuracy", tickformat=".0%", range=[-0.04, 1.04], dtick=0.25)
    figure.update_yaxes(
        type="category",
        categoryarray=[plain(kind) for kind in kinds],
        autorange="reversed",
        showgrid=False,
        ticksuffix=" ",
    )
    return figure


def failures(samples: pl.DataFrame) -> go.Figure:
    scored = samples.drop_nulls("correct")
    totals = dict(scored.group_by("system", maintain_order=True).len().rows())
    figure = blank(height=120 + 28 * len(totals))
    for cause, colour in _CAUSES.items():
        counts = dict(scored.filter(failure=cause).group_by("system").len().rows())
        if counts:
            figure.add_bar(
                x=[counts.get(system, 0) / total for system, total in totals.items()],
                y=[plain(system) for system in totals],
                hovertext=[f"{counts.get(system, 0):,} of {total:,}" for system, total in totals.items()],
                hovertemplate="%{y}: %{hovertext}",
                name=cause.replace("_", " "),
                orientation="h",
                showlegend=True,
                marker_color=colour,
            )
    figure.update_layout(barmode="stack", legend_traceorder="normal")
    figure.update_xaxes(title="share of all answers", tickformat=".0%", range=[0, 1], dtick=0.25)
    figure.update_yaxes(type="category", autorange="reversed", showgrid=False, ticksuffix=" ")
    return figure
