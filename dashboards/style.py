"""How systems and figures look."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle

import plotly.graph_objects as go

# Okabe and Ito's palette, without the yellow. Seven colours against eight markers give 56 distinct pairs.
_COLOURS = ("#D55E00", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#444444", "#56B4E9")
_MARKERS = ("circle", "square", "diamond", "triangle-up", "cross", "x", "triangle-down", "star")
GUIDE = "#6b7280"


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str

    def shade(self, opacity: float) -> str:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return f"rgba({red},{green},{blue},{opacity})"


def styles(systems: Iterable[str]) -> dict[str, Style]:
    return dict(zip(dict.fromkeys(systems), map(Style, cycle(_COLOURS), cycle(_MARKERS)), strict=False))


def plain(text: str) -> str:
    """Plotly reads labels as a subset of HTML, so a user's text is escaped."""
    return html.escape(text, quote=False)


def blank(height: int = 380) -> go.Figure:
    figure = go.Figure()
    figure.update_layout(
        template="none",
        height=height,
        margin={"l": 10, "r": 16, "t": 10, "b": 10},
        font={"family": "system-ui, sans-serif", "size": 12, "color": "#1f2937"},
        legend={"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    )
    figure.update_xaxes(automargin=True, zeroline=False, gridcolor="#eceef1")
    figure.update_yaxes(automargin=True, zeroline=False, gridcolor="#eceef1")
    return figure
