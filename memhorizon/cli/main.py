"""The `memhorizon` command."""

import os
import signal
import sys
from collections.abc import Sequence
from gc import set_threshold
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memhorizon import __version__
from memhorizon.cli.commands import gc, init, pick, proxy, regressions, samples, status, train, users
from memhorizon.cli.options import (
    REGRESSION,
    SMALL_MODEL,
    ClusterOption,
    FreshOption,
    HomeOption,
    JsonOption,
    ModelOption,
    PortOption,
    SchedulerOption,
    SetOption,
    SuiteArgument,
    WorkersOption,
)
from memhorizon.cli.terminal import show_rows
from memhorizon.core.errors import InputError, ServiceError, require
from memhorizon.core.run.home import Home

if TYPE_CHECKING:
    from memhorizon.backends.cluster.placement import Placement
    from memhorizon.tasks.planning.plan import Plan

_ErrataOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Corrections to the data's questions, or ones to leave out."),
]

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


@app.callback(invoke_without_command=True)
def about(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """How far back does a language model's memory keep working, at the same budget?"""
    if version:
        print(f"memhorizon {__version__}")
        raise typer.Exit


app.command()(pick.pick)
app.command()(init.init)


@app.command()
def run(
    suite: SuiteArgument,
    overrides: SetOption = None,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the jobs, tokens, cost and time to expect.")
    ] = False,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="With --dry-run, send a sample of the requests to measure them.")
    ] = False,
    fresh: FreshOption = False,
    home: HomeOption = None,
) -> None:
    """Run a suite, and print its scores and horizons."""
    from memhorizon.backends.cluster.placement import Placement
    from memhorizon.backends.orchestration.server import early_prefect
    from memhorizon.cli import output, progress

    require(dry_run or not pilot, "--pilot goes with --dry-run")
    place, placement = Home.find(home), Placement(scheduler, workers, cluster)
    if dry_run:
        with progress.Reporter():
            plan = _plan(suite, overrides or (), Placement())  # it estimates for this machine
        from memhorizon.cli.commands.dry_run import dry_run as show_plan

        show_plan(plan, place, placement, pilot=pilot)
        return
    with early_prefect(place) as prefect, progress.Reporter() as reporter:
        plan = _plan(suite, overrides or (), placement)
        from memhorizon.flows.launch import run_plan

        results = run_plan(plan, place, reporter, placement, fresh=fresh, prefect=prefect)
    output.show_results(results, place)
    raise typer.Exit(1 if results.unfinished.height else REGRESSION if results.failed_checks else 0)


def _plan(suite: str, overrides: Sequence[str], placement: "Placement") -> "Plan":
    from memhorizon.core.suite.schema import load_suite
    from memhorizon.tasks.catalog import load_catalog

    load_catalog()
    loaded = load_suite(suite, overrides)  # before transformers loads, so that a mistake is reported at once

    from memhorizon.tasks.planning.plan import make_plan

    return make_plan(loaded, placement.has_gpu)


@app.command()
def report(
    run: Annotated[str | None, typer.Option(metavar="NAME", help="The run to show; else the newest.")] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Analyse even the runs that have not changed.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Rebuild DuckDB and the dashboard from MLflow."""
    place = Home.find(home)
    place.require_runs()

    from memhorizon.backends.tracking.tracker import Tracker
    from memhorizon.cli.output import show_results
    from memhorizon.flows.report import report as rebuild

    show_results(rebuild(place, Tracker(place), run, fresh=fresh), place)


@app.command()
def ui(port: PortOption = None, home: HomeOption = None) -> None:
    """Serve the dashboard, MLflow and Prefect on loopback, until Ctrl-C."""
    place = Home.find(home)
    place.require_runs()

    from memhorizon.cli.commands.ui import serve

    serve(place, port)


for command in (
    regressions.nightly,
    regressions.compare,
    regressions.baseline,
    train.train,
    samples.memory,
    proxy.proxy,
    status.status,
    gc.gc,
):
    app.command()(command)
app.add_typer(users.app, name="users")


@app.command()
def sql(query: str, as_json: JsonOption = False, home: HomeOption = None) -> None:
    """Run a read-only query on the views, such as runs, samples, scores, horizons and costs."""
    from memhorizon.backends import warehouse

    show_rows(warehouse.query(Home.find(home), query), as_json=as_json)


@app.command()
def systems(
    as_json: JsonOption = False,
    checked: Annotated[
        str | None,
        typer.Option(
            "--check", metavar="NAME", help="Check a system: a name, module:Class or a suite's entry."
        ),
    ] = None,
    model: ModelOption = None,
    home: HomeOption = None,
) -> None:
    """List the memory systems with their options, or check that one behaves."""
    from memhorizon.cli.commands.systems import check_system, show_systems

    if checked is None:
        show_systems(as_json=as_json)
    elif not check_system(checked, model or SMALL_MODEL, Home.find(home), as_json=as_json):
        raise typer.Exit(1)


@app.command()
def check(
    file: str,
    errata: _ErrataOption = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND=NAME", help="Name a column of a log: text, role, conversation, user or time."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Read a data file, a log or a suite, and report on it."""
    from memhorizon.cli.commands.check import show_check

    show_check(file, errata, column or (), as_json=as_json)


@app.command()
def score(
    data: Annotated[str, typer.Argument(help="A LongMemEval, LoCoMo or conversations file.")],
    hypotheses: Annotated[str, typer.Argument(help="JSON Lines with question_id and hypothesis.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write a verdict for each question.")],
    judge: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Judge with a model: --judge name=NAME --judge url=URL."),
    ] = None,
    errata: _ErrataOption = None,
    tools: Annotated[
        str | None, typer.Option(metavar="FILE", help="The tools on offer, where a question expects a call.")
    ] = None,
    checkout: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Score by the official protocol, read from your clone of it."),
    ] = None,
) -> None:
    """Score answers that were made elsewhere."""
    if checkout is not None:
        from memhorizon.cli.commands.score_official import score_official

        require(tools is None, "--tools is no part of an official protocol; remove it, or --checkout")
        raise typer.Exit(0 if score_official(data, hypotheses, out, checkout, judge or (), errata) else 1)

    from memhorizon.cli.commands.score import score as score_file

    raise typer.Exit(0 if score_file(data, hypotheses, out, judge or (), errata, tools) else 1)


app.command()(samples.export)
app.command()(init.schema)


def main() -> None:
    set_threshold(50_000)  # by default, collecting garbage takes a fifth of the time of all imports
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # it logs a traceback for each error it raises
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # Being told to stop, or losing the terminal, cleans up as Ctrl-C does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="memhorizon")
    except (InputError, ServiceError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
