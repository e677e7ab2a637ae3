"""Formats scores and costs as tables of text."""

import math
from typing import NamedTuple

import polars as pl

from memhorizon.analysis.views.ranking import Row, system_text
from memhorizon.core.benchmark import MAX_TRIALS
from memhorizon.core.conditions import HEADLINE, MAIN
from memhorizon.core.sample import FALSE_PASS

METRIC_NAMES = {
    "accuracy": "accuracy",
    "type_mean_accuracy": "mean over types",
    "twin_accuracy": "twin accuracy",
    "abstention_accuracy": "abstention accuracy",
    "token_f1": "token F1",
    "tool_name": "tool name",
    "slot_f1": "slot F1",
    "value_f1": "value F1",
    "bleu1": "BLEU-1",
    "locomo_f1": "LoCoMo F1",
    "beam_score": "BEAM score",
    "exact_match": "exact match",
    "whole_call": "whole call",
    "schema_validity": "schema validity",
    "stale_rate": "stale values",
    "returned_rate": "still returned",
    "acted_rate": "still acted on",
    "decisive_accuracy": "decisive step right",
    **{f"passed_by_trial_{number}": f"passed by trial {number}" for number in range(1, MAX_TRIALS + 1)},
    "broken_rule_rate": "broke a rule",
    "repeated_failure_rate": "repeated a failure",
    "spoke_rate": "steps with a note",
    "needed_rate": "notes that were needed",
    "helped_rate": "notes that helped",
    "harmed_rate": "notes that harmed",
    "evidence_recall": "evidence recall",
    "evidence_f1": "evidence F1",
    "perplexity_ratio": "perplexity ratio",
    "first_window_ratio": "perplexity ratio",
}
# What the literature on agents calls them.
AGENT_NAMES = {"accuracy": "pass@1 (micro)", "type_mean_accuracy": "pass@1 (macro)"}
_BY_KIND = ("accuracy", "returned_rate", "acted_rate", "locomo_f1", "beam_score")


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def overall_table(scores: pl.DataFrame) -> Table:
    """Formats one track's scores over all distances, with a line for each question type under the total."""
    systems = {row["system"]: system_text(row) for row in scores.iter_rows(named=True)}
    names = METRIC_NAMES | (AGENT_NAMES if "agent" in scores["benchmark"] else {})
    main = _headline_condition(scores)
    metrics = scores.filter(pl.col("metric") != FALSE_PASS, condition=main)["metric"].to_list()
    rows = []
    for metric in dict.fromkeys([*(name for name in names if name in metrics), *metrics]):
        kinds = set(scores.filter(metric=metric)["condition"]) - {main} if metric in _BY_KIND else set()
        for condition in [main, *sorted(kinds, key=lambda kind: (kind not in MAIN, kind))]:
            line = scores.filter(metric=metric, condition=condition).iter_rows(named=True)
            by_system = {row["system"]: row for row in line}
            cells = [by_system.get(system) for system in systems]
            chances = (f"{row['chance']:.0%}" for row in cells if row and row["chance"] is not None)
            name = names.get(metric, metric) if condition == main else f"· {condition}"
            rows.append([name, *(_cell(row) if row else "–" for row in cells), next(chances, "–")])
    return Table(["", *systems.values(), "chance"], rows)


def _headline_condition(scores: pl.DataFrame) -> str:
    return next((name for name in HEADLINE if name in scores["condition"]), "plain")


def _cell(row: Row) -> str:
    value = "–"
    if row["value"] is not None:
        value = "{}% [{}, {}]".format(*(_hundredths(row[name]) for name in ("value", "low", "high")))
    return "; ".join(filter(None, [f"{value}\nn = {row['n']:,}", row["exclusions"], row["reference"]]))


def _hundredths(share: float) -> str:
    """Gives a share in percent as the page does, which rounds nothing to exactly 0 or 100."""
    if 0 < share < 0.005:
        return f"{100 * share:.1g}"
    return f"{math.floor(1000 * share) / 10:g}" if 0.995 <= share < 1 else f"{100 * share:.0f}"


def agent_cost_table(costs: pl.DataFrame) -> Table:
    """Formats the steps and tokens that an agent's task took, on average."""

    def cells(row: Row) -> list[str]:
        if not row["tasks"]:
            return ["–"] * 3
        writing = row["write_tokens"] * row["stream_tokens"] / row["questions"]
        per_step = writing + row["mean_read_model_tokens"]
        return [f"{row['steps']:.1f}", *(f"{row['steps'] * n:,.0f}" for n in (row["read_tokens"], per_step))]

    rows = [[system_text(row), *cells(row)] for row in costs.iter_rows(named=True)]
    return Table(["a task", "steps", "tokens retrieved", "memory model's tokens"], rows)


def networks_table(costs: pl.DataFrame) -> Table:
    names = ("parameters", "training_tokens", "device_bytes")
    rows = [
        [system_text(row), *("–" if row[name] is None else f"{row[name]:,}" for name in names)]
        for row in costs.iter_rows(named=True)
    ]
    return Table(["network", "parameters", "training tokens", "state bytes"], rows)


def overall_note(scores: pl.DataFrame) -> str:
    """Says which scorer judged a track, and what would pass without any memory."""
    main = scores.filter(condition=_headline_condition(scores))
    parts = ["Brackets hold 95% intervals. What follows n was left out of it."]
    if scorers := ", ".join(main["scorer"].drop_nulls().unique().sort()):
        parts.append(f"Scorer: {scorers}.")
    for rate, n in main.filter(pl.col("n") > 0, metric=FALSE_PASS).select("value", "n").rows():
        parts.append(f"It passes {rate:.0%} of the wrong answers put to it for {n:,} questions.")
    floors = main.filter(metric="accuracy").drop_nulls("always_abstain").sort("n")["always_abstain"]
    if floors.len():
        floor = pl.col("always_abstain")  # a type of question that only asks for abstention has 100%
        higher = scores.filter(floor > floors[-1], floor < 1, metric="accuracy").unique(
            "condition", maintain_order=True
        )
        others = "".join(
            f", and {rate:.0%} on {name}" for name, rate in higher.select("condition", floor).rows()
        )
        parts.append(f"Always abstaining would earn {floors[-1]:.0%}{others}.")
    return " ".join(parts)
