"""The `budgets` view: the limits of each run's budgets, and which of them are tighter than which.

    run, budget
    window, read_tokens, external_bytes, write_tokens, read_model_tokens, state_bytes   null is no limit
    fit_window
    tighter    the run's budgets that allow no more in any limit, and less in one
    place      from 0, in an order that puts every budget after those that are tighter

The order is partial: of a budget with a longer window and one with more bytes, neither is tighter.
"""

import math
from collections.abc import Iterator
from typing import Any

import polars as pl

from memhorizon.analysis.views.ranking import Row

_LIMITS = {  # by their names in `Budget.label`
    "W": "window",
    "state": "state_bytes",
    "read": "read_tokens",
    "external": "external_bytes",
    "write": "write_tokens",
    "read_model": "read_model_tokens",
}
_UNITS = {"GB": 10**9, "MB": 10**6, "KB": 10**3, "B": 1}
_SCHEMA: dict[str, Any] = {"run": pl.String, "budget": pl.String, **dict.fromkeys(_LIMITS.values(), pl.Int64)}
_SCHEMA |= {"write_tokens": pl.Float64, "fit_window": pl.Boolean}
_SCHEMA |= {"tighter": pl.List(pl.String), "place": pl.Int64}


def budgets(jobs: pl.DataFrame) -> pl.DataFrame:
    labels = jobs.group_by("run", maintain_order=True).agg(pl.col("budget").unique(maintain_order=True))
    return pl.DataFrame([row for run, own in labels.iter_rows() for row in _ordered(run, own)], _SCHEMA)


def _ordered(run: str, labels: list[str]) -> Iterator[Row]:
    limits = {label: _limits_of(label) for label in labels}
    sizes = {label: [limits[label].get(name, math.inf) for name in _LIMITS.values()] for label in labels}
    order = sorted(labels, key=lambda label: sizes[label])
    for place, label in enumerate(order):
        tighter = [other for other in order if _is_tighter(sizes[other], sizes[label])]
        about = {"fit_window": "fit_window" in label.split(), "tighter": tighter, "place": place}
        yield {"run": run, "budget": label, **limits[label], **about}


def _is_tighter(sizes: list[float], others: list[float]) -> bool:
    return sizes != others and all(size <= other for size, other in zip(sizes, others, strict=True))


def _limits_of(label: str) -> dict[str, float]:
    """Parses `Budget.label`, which gives every limit exactly."""
    pairs = (limit.partition("=") for limit in label.split())
    return {_LIMITS[name]: _amount(text) for name, _, text in pairs if name in _LIMITS}


def _amount(text: str) -> float:
    for unit, size in _UNITS.items():
        if text.endswith(unit):
            return int(text.removesuffix(unit)) * size
    return int(text) if text.isdigit() else float(text)
