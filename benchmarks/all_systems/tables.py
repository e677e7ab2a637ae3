"""Prints the tables of all systems, from runs of `suite.yaml` in a home. A system's newest run counts."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import polars as pl

from memhorizon.backends import warehouse
from memhorizon.backends.tracking.connection import Connection
from memhorizon.backends.tracking.suite_run import read_memory_log
from memhorizon.backends.warehouse.read import frame
from memhorizon.core.run.home import Home
from memhorizon.core.text.words import mentions
from memhorizon.tasks.benchmarks.threeh.templates import vocabulary
from memhorizon.tasks.runner.memory_log import replay_log

_COLUMNS = {"LoCoMo": ("longmemeval", "plain")} | {
    f"`{condition}`": ("threeh", condition) for condition in ("paraphrase", "implicit", "multi_hop")
}
# The actions of the memory log by which a model writes a fact.
_WRITES = ("add", "rewrite", "knowledge", "procedure", "core_memory_append", "archival_memory_insert")
# Runs of other suites may share the home, and a condition may have been run apart.
_NEWEST = """
    SELECT v.* FROM {view} v JOIN runs USING (run)
    SEMI JOIN (FROM costs WHERE complete) USING (run, model, budget, benchmark, system)
    WHERE model = 'HuggingFaceTB/SmolLM2-1.7B-Instruct(dtype=bfloat16)'
        AND budget = 'W=256 read=128 external=16MB' AND benchmark IN ('longmemeval', 'threeh')
    QUALIFY started = max(started) OVER (PARTITION BY system, benchmark, {part})"""


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def accuracy(scores: pl.DataFrame, benchmark: str, condition: str) -> str:
    found = scores.filter(benchmark=benchmark, condition=condition, metric="accuracy").drop_nulls("value")
    if found.is_empty():
        return "–"
    row = found.sort("n").row(-1, named=True)
    return f"{100 * row['value']:.0f} [{100 * row['low']:.0f}, {100 * row['high']:.0f}]"


def commonest_failure(samples: pl.DataFrame) -> str:
    """Leaves out the answers that `oracle` got wrong too, since no memory would have helped."""
    failures = samples.filter(pl.col("failure") != "reader_limit")["failure"]
    if failures.is_empty():
        return "–"
    name, count = min(failures.value_counts().rows(), key=lambda row: (-row[1], row[0]))
    return f"`{name}`, {count} of {len(failures)}"


def system_row(system: str, scores: pl.DataFrame, costs: pl.DataFrame, samples: pl.DataFrame) -> list[str]:
    """Its costs are those on LoCoMo."""
    flags = " (over budget)" * costs["over_budget"].any()
    cells = [f"`{system}`{flags}", *(accuracy(scores, *column) for column in _COLUMNS.values())]
    cost = next(costs.filter(benchmark="longmemeval").iter_rows(named=True), {})
    scales = {"device_bytes": 1e6, "external_bytes": 1e3, "write_tokens": 1, "mean_read_model_tokens": 1}
    cells += ["–" if cost.get(name) is None else f"{cost[name] / unit:,.0f}" for name, unit in scales.items()]
    return [*cells, commonest_failure(samples)]


def states(texts: Iterable[str], name: str, value: str) -> list[str]:
    sentences = (each for text in texts for each in re.split(r"(?<=[.!?])\s+|\n", text))
    return [each for each in sentences if mentions(each, name) and mentions(each, value)]


def fact_stages(sample: dict[str, Any], log: str) -> tuple[bool, bool, bool, bool]:
    """Returns whether the fact was written by the model, still held, in the notes, and answered."""
    name = next(each for each in vocabulary().names if mentions(sample["question"], each))
    held, decisions = replay_log(log, sample["history"], sample["probe"])
    value = sample["expected"].strip()
    written = states((each.text for each in decisions if each.action in _WRITES), name, value)
    kept = any(each.rstrip(".") in note for each in written for notes in held.values() for note in notes)
    return bool(written), kept, bool(states([sample["notes"] or ""], name, value)), bool(sample["correct"])


def writer_rows(home: Home, costs: pl.DataFrame, samples: pl.DataFrame) -> Iterator[list[object]]:
    mlflow = Connection(home)
    log_of = cache(lambda run_id: read_memory_log(mlflow, mlflow.client.get_run(run_id)))
    for system in costs.filter(pl.col("write_tokens") > 0)["system"].unique().sort():
        asked = samples.filter(system=system, condition="paraphrase").iter_rows(named=True)
        stages = [fact_stages(sample, log_of(sample["mlflow_run_id"])) for sample in asked]
        faults = costs.filter(system=system)["faults"].sum()
        counts = [str(sum(each)) for each in zip(*stages, strict=True)] or ["–"] * 4
        yield [f"`{system}`", len(stages), *counts, faults]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home")
    home = Home.find(parser.parse_args().home)
    with warehouse.reading(home) as db:
        scores, samples = (frame(db, _NEWEST.format(view=v, part="condition")) for v in ("scores", "samples"))
        costs = frame(db, _NEWEST.format(view="costs", part="benchmark"))
    rows = (
        system_row(system, *(each.filter(system=system) for each in (scores, costs, samples)))
        for system in costs["system"].unique().sort()
    )
    print(markdown(["System", *_COLUMNS, "Device MB", "External KB", "Write", "Read", "Failure"], rows))
    header = ["Store", "Facts", "Written", "Kept", "In the notes", "Answered", "Faults"]
    print(f"\n{markdown(header, writer_rows(home, costs, samples))}")


if __name__ == "__main__":
    main()
