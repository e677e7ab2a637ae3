"""What each system used."""

from collections.abc import Callable

import plotly.graph_objects as go

from memhorizon.analysis.summary import Comparison
from memhorizon.analysis.tables import Table, system_text
from memhorizon.dashboards.style import Style, blank, plain


def size(count: float) -> str:
    unit, scale = next(
        ((u, s) for u, s in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)) if count >= 0.9995 * s), ("B", 1)
    )
    return f"{count / scale:.3g} {unit}"


def milliseconds(time: float) -> str:
    return f"{time:,.0f} ms" if time >= 10 else f"{time:.2g} ms"


COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "device_bytes": ("state on the device", size),
    "external_bytes": ("external memory", size),
    "peak_memory_bytes": ("peak memory", size),
    "keys_attended": ("most keys attended", "{:,}".format),
    "token_latency_ms": ("decoding, a token", milliseconds),
    "query_latency_ms": ("one query", milliseconds),
    "read_frequency": ("queries with notes", "{:.0%}".format),
    "read_tokens": ("tokens retrieved, a query", "{:.1f}".format),
    "reads_cut": ("reads cut", "{:,}".format),
    "fixed_tokens": ("fixed prompt, tokens", "{:,}".format),
    "input_tokens": ("tokens sent", "{:,}".format),
    "output_tokens": ("tokens received", "{:,}".format),
    "cost": ("cost", "{:.3g}".format),
}


def table(comparison: Comparison) -> Table:
    shown = {column: about for column, about in COLUMNS.items() if comparison.costs[column].count()}
    rows = [
        [
            system_text(row),
            *("–" if row[column] is None else form(row[column]) for column, (_, form) in shown.items()),
        ]
        for row in comparison.costs.iter_rows(named=True)
    ]
    return Table(["system", *(name for name, _ in shown.values())], rows)


def bars(comparison: Comparison, looks: dict[str, Style], column: str) -> go.Figure:
    rows = comparison.costs.drop_nulls(column).to_dicts()
    form, in_bytes = COLUMNS[column][1], column.endswith("_bytes")
    values = [row[column] / (1e6 if in_bytes else 1) for row in rows]
    figure = blank(height=80 + 28 * len(rows))
    figure.add_bar(
        x=values,
        y=[plain(row["system"]) for row in rows],
        text=[form(row[column]) for row in rows],
        textposition="outside",
        cliponaxis=False,
        hovertemplate="%{y}: %{text}<extra></extra>",
        orientation="h",
        marker={
            "color": [looks[row["system"]].colour for row in rows],
            "pattern_shape": ["" if row["ranked"] else "/" for row in rows],
        },
    )
    figure.update_xaxes(
        title="megabytes" if in_bytes else "milliseconds", range=[0, 1.25 * max(values, default=0) or 1]
    )
    figure.update_yaxes(type="category", autorange="reversed", showgrid=False, ticksuffix=" ")
    return figure
