"""Gives each system a colour and a marker."""

from collections.abc import Iterable
from itertools import cycle

# Okabe and Ito's palette, with Tol's indigo for the yellow. Seven colours and eight markers give 56 pairs.
_COLOURS = ("#d55e00", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#332288", "#56b4e9")
_GREYS = ("#3f3f46", "#7c8490", "#5b6270")
_MARKERS = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "pentagon", "hourglass")


def looks(systems: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    """Takes names and roles in the order in which they first ran, so a newcomer changes no other's look."""
    coloured = zip(cycle(_COLOURS), cycle(_MARKERS))
    grey = zip(cycle(_GREYS), cycle(reversed(_MARKERS)))
    found = {name: next(coloured if role == "system" else grey) for name, role in dict(systems).items()}
    return [{"system": name, "colour": colour, "marker": marker} for name, (colour, marker) in found.items()]
