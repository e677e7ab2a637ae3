"""The commands that read one system's stored samples: `memory` and `export`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memhorizon.cli.files import write_jsonl
from memhorizon.cli.options import FilterOption, HomeOption, JsonOption, RunOption
from memhorizon.cli.terminal import say, show_table
from memhorizon.core.errors import require, require_known
from memhorizon.core.run.home import Home

if TYPE_CHECKING:
    from polars import DataFrame


def memory(
    sample: Annotated[str, typer.Argument(help="A sample_id, from the dashboard or the samples view.")],
    system: FilterOption = None,
    benchmark: FilterOption = None,
    model: FilterOption = None,
    budget: FilterOption = None,
    variant: FilterOption = None,
    run: RunOption = None,
    log: Annotated[bool, typer.Option("--log", help="Also print the decisions that led there.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Print what a system remembered when a sample's question was asked."""
    place = Home.find(home)
    place.require_runs()

    from memhorizon.analysis.results import read_results
    from memhorizon.backends import warehouse
    from memhorizon.backends.tracking.connection import Connection
    from memhorizon.backends.tracking.suite_run import read_memory_log
    from memhorizon.tasks.runner.memory_log import replay_log

    with warehouse.reading(place) as db:
        results = read_results(db, run)
    require("probe" in results.samples.columns, f"{place.results} is out of date; run `memhorizon report`")
    samples = results.samples.filter(sample_id=sample).drop_nulls("probe")
    require(samples.height, f'the run {results.run} asked no question with the sample_id "{sample}"')
    wanted = {"benchmark": benchmark, "model": model, "budget": budget, "variant": variant, "system": system}
    row, mlflow = _filter(samples, wanted).row(0, named=True), Connection(place)
    with mlflow.service_errors():
        lines = read_memory_log(mlflow, mlflow.client.get_run(row["mlflow_run_id"]))
    require(lines or not row["remembered"], f"the MLflow run {row['mlflow_run_id']} has lost its memory log")
    held, decisions = replay_log(lines, row["history"], row["probe"])
    if as_json:
        print(json.dumps({"held": held} | ({"log": [*map(asdict, decisions)]} if log else {}), indent=1))
        return
    for part, notes in held.items():
        say("\n".join([f"{part}:", *(f"  {note}" for note in notes)]))
    if not held:
        say(f"{row['system']} held nothing but its window.")
    if log:
        rows = [[entry.part, entry.action, entry.text, entry.reason] for entry in decisions]
        show_table(["part", "action", "text", "reason"], rows)


def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the answers.")],
    system: FilterOption = None,
    model: FilterOption = None,
    budget: FilterOption = None,
    variant: FilterOption = None,
    run: RunOption = None,
    home: HomeOption = None,
) -> None:
    """Write one system's answers as LongMemEval's official hypothesis file."""
    import polars as pl

    from memhorizon.analysis.results import read_results
    from memhorizon.backends import warehouse

    with warehouse.reading(Home.find(home)) as db:
        results = read_results(db, run)
    samples = results.samples.filter(pl.col("distance").is_null(), benchmark="longmemeval", track="answers")
    problem = f"the run {results.run} has no answers to a data file's questions"
    require(samples.height, f"{problem}; name another with --run")
    samples = _filter(samples, {"model": model, "budget": budget, "variant": variant, "system": system})
    answered = samples.drop_nulls("answer")
    write_jsonl(out, answered.select(question_id="sample_id", hypothesis="answer").to_dicts())
    say(f"{answered.height:,} answers: {out}")
    for status, count in samples.filter(pl.col("answer").is_null())["status"].value_counts(sort=True).rows():
        say(f"{count:,} are left out as {status}. The official script drops them from n; `score` does not.")
    if results.unfinished.height:
        say("Some jobs of this run did not finish, so answers may be missing.")


def _filter(samples: "DataFrame", wanted: dict[str, str | None]) -> "DataFrame":
    """Returns the samples with the wanted values. A column that is None must have only one value left."""
    for column, value in sorted(wanted.items(), key=lambda pair: pair[1] is None):
        known = samples[column].unique().sort().to_list()
        if value is None:
            require(len(known) == 1, f"give --{column}, one of: {'; '.join(known)}")
        else:
            require_known(column, [value], known)
            samples = samples.filter(samples[column] == value)
    return samples
