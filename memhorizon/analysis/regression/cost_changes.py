"""Tests whether a system takes more tokens, money, bytes or time than it did, or went over its budget."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from memhorizon.analysis.regression.sides import Side, pair_labels
from memhorizon.analysis.views.ranking import Row
from memhorizon.backends.tracking.records import Change
from memhorizon.core.suite.gate import Gate

BUDGET = "within_budget"


def _sum(*names: str) -> pl.Expr:
    return pl.when(pl.any_horizontal(pl.col(name).is_not_null() for name in names)).then(
        pl.sum_horizontal(names)
    )


def _money(prefix: str) -> pl.Expr:
    """Leaves out the discount for cached tokens, which depends on what else the server has seen."""
    tokens = (pl.col(f"{prefix}{way}_tokens") * pl.col(f"{prefix}{way}_price") for way in ("input", "output"))
    return pl.sum_horizontal(tokens) / 10**6


class _Cost(NamedTuple):
    of_job: pl.Expr
    least_rise: float  # below which nobody would care
    is_peak: bool = False


_COSTS = {
    "note_tokens": _Cost(pl.col("note_tokens"), 100),
    "memory_model_tokens": _Cost(_sum("write_model_tokens", "all_read_model_tokens"), 100),
    "embedded_tokens": _Cost(pl.col("embedded_tokens"), 100),
    "endpoint_tokens": _Cost(_sum("input_tokens", "output_tokens"), 100),
    "cost": _Cost(_money("") + _money("memory_"), 0),
    "device_bytes": _Cost(pl.col("device_bytes"), 1000, is_peak=True),
    "external_bytes": _Cost(pl.col("external_bytes"), 1000, is_peak=True),
}
_LATENCIES = ("query_latency", "token_latency", "read_latency", "write_latency")
_LEAST_RISE_MS = 50
COST_METRICS = (*_COSTS, *(f"{name}_ms" for name in _LATENCIES))


def budget_change(before: Side, after: Side) -> Iterator[Change]:
    """Yields a change if the system went over budget or came back within it, which needs no test."""
    was, now = (float("over_budget" not in side.jobs["status"]) for side in (before, after))
    if was > now or (was < now and after.complete):
        verdict = "worse" if now < was else "better"
        yield Change(
            **_labels(before, after, BUDGET), before=was, after=now, change=now - was, verdict=verdict
        )


def cost_changes(before: Side, after: Side, gate: Gate) -> Iterator[Change]:
    """Yields a change for each cost that both sides measured. `change` is a share of the earlier figure."""
    job, stored = ["track", "condition", "shard", "data"], set(before.jobs.columns) & set(after.jobs.columns)
    # A database that an older version wrote lacks the newer columns until the next report.
    costs = {name: cost for name, cost in _COSTS.items() if stored.issuperset(cost.of_job.meta.root_names())}
    was, now = (
        side.jobs.drop_nulls("questions").select(*job, **{name: cost.of_job for name, cost in costs.items()})
        for side in (before, after)
    )
    both = was.join(now, on=job, suffix="_after", nulls_equal=True)
    for name, cost in costs.items():
        jobs = both.select(name, f"{name}_after").drop_nulls().cast(pl.Float64)
        old, new = (jobs.max() if cost.is_peak else jobs.sum()).row(0)
        if old or new:
            verdict = _verdict(old, new, gate.cost_rise, cost.least_rise)
            yield _change(_labels(before, after, name), old, new, jobs.height, verdict)
    yield from _latency_changes(before, after, gate.latency_rise)


def _latency_changes(before: Side, after: Side, rise: float) -> Iterator[Change]:
    """A median has changed only if the two intervals lie apart."""
    was, now = before.costs or {}, after.costs or {}
    if not was.get("timed_on") or was["timed_on"] != now.get("timed_on"):
        return
    for name in _LATENCIES:
        old, new = was[f"{name}_ms"], now[f"{name}_ms"]
        if old is not None and new is not None:
            faster, slower = (was, now) if old < new else (now, was)
            apart = (slower[f"{name}_low_ms"] or 0) > (faster[f"{name}_high_ms"] or math.inf)
            verdict = _verdict(old, new, rise, _LEAST_RISE_MS, is_sure=apart)
            yield _change(_labels(before, after, f"{name}_ms"), old, new, now[f"{name}_n"], verdict)


def _verdict(old: float, new: float, rise: float, least_rise: float, *, is_sure: bool = True) -> str:
    smaller, larger = sorted((old, new))
    if larger <= smaller * (1 + rise) or larger - smaller < least_rise:
        return "same" if old == new else "slight"
    if not is_sure:
        return "unconfirmed"
    return "worse" if new > old else "better"


def _change(labels: Row, old: float, new: float, n: int, verdict: str) -> Change:
    return Change(
        **labels, n=n, before=old, after=new, change=new / old - 1 if old else None, verdict=verdict
    )


def _labels(before: Side, after: Side, metric: str) -> Row:
    return pair_labels(before, after) | {"track": "", "condition": "plain", "metric": metric}
