"""The commands that watch for regressions: `nightly`, `compare` and `baseline`."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import typer

from memhorizon.analysis.statistics.min_effect import MIN_EFFECT, check_min_effect
from memhorizon.cli import options
from memhorizon.cli.terminal import say, show_rows, show_table
from memhorizon.core.errors import require
from memhorizon.core.run.home import Home


def nightly(
    suite: options.SuiteArgument,
    cron: Annotated[str, typer.Option(metavar="SCHEDULE", help='When to run, as in "0 2 * * *".')],
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The schedule's time zone.")] = "UTC",
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="A webhook or Apprise URL; else MEMHORIZON_WEBHOOK.")
    ] = None,
    notify: Annotated[
        list[str] | None, typer.Option(metavar="TYPE/NAME", help="A notification block in Prefect.")
    ] = None,
    min_effect: options.MinEffectOption = MIN_EFFECT,
    overrides: options.SetOption = None,
    scheduler: options.SchedulerOption = None,
    workers: options.WorkersOption = None,
    cluster: options.ClusterOption = None,
    port: options.PortOption = None,
    home: options.HomeOption = None,
) -> None:
    """Serve a suite on a schedule, and notify of regressions and failed jobs, until Ctrl-C."""
    from memhorizon.backends.cluster.placement import Placement
    from memhorizon.backends.notifications import WEBHOOK, check_webhook
    from memhorizon.core.suite.schema import load_suite
    from memhorizon.flows.schedule.cron import check_schedule
    from memhorizon.tasks.catalog import load_catalog

    check_min_effect(min_effect)
    check_schedule(cron, timezone)
    if webhook := webhook or os.environ.get(WEBHOOK):
        check_webhook(webhook)
        os.environ[WEBHOOK] = webhook
    load_catalog()
    overrides = overrides or []
    loaded, placement = load_suite(suite, overrides), Placement(scheduler, workers, cluster)
    place = Home.find(home)

    from memhorizon.backends.orchestration.nightly_config import NightlyConfig
    from memhorizon.flows.launch import check_plan
    from memhorizon.flows.schedule.serve import serve
    from memhorizon.tasks.planning.plan import make_plan

    plan = make_plan(loaded, placement.has_gpu)
    check_plan(plan, placement)
    config = NightlyConfig(
        loaded.name, suite, overrides, str(place.path), placement, cron, timezone, min_effect, notify or []
    )
    with suppress(KeyboardInterrupt):
        serve(config, plan, port, say)


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A run, `baseline`, `latest`, or a system.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The run or system to compare with A.")],
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run of the two systems; else the newest.")
    ] = None,
    min_effect: options.MinEffectOption = MIN_EFFECT,
    as_json: options.JsonOption = False,
    home: options.HomeOption = None,
) -> None:
    """Compare two runs or two systems on paired samples. Exits 3 if B is worse than A."""
    from memhorizon.analysis.regression import compare as comparing
    from memhorizon.analysis.regression.wording import change_table, conclusion
    from memhorizon.backends import warehouse

    check_min_effect(min_effect)
    with warehouse.reading(Home.find(home)) as db:
        changes = comparing.compare(db, first, second, run, min_effect)
    if as_json:
        print(json.dumps(asdict(changes) | {"regression": bool(changes.regressions)}, indent=1))
    else:
        table = change_table(changes)
        say(f"{changes.after} against {changes.before}\n")
        show_table(table.header, table.rows)
        say("\n" + "\n".join(conclusion(changes)))
    if changes.regressions:
        raise typer.Exit(3)
    if changes.unfinished:
        raise typer.Exit(1)
    raise typer.Exit(0 if changes.rows else 2)


def baseline(
    run: Annotated[
        str | None, typer.Argument(help="The run to pin, or `latest`. Without it, lists the baselines.")
    ] = None,
    home: options.HomeOption = None,
) -> None:
    """Show or move the run that a suite's nights are compared with."""
    place = Home.find(home)
    place.require_runs()

    from memhorizon.backends import warehouse
    from memhorizon.backends.tracking.tracker import Tracker
    from memhorizon.flows.report import rebuild

    tracker = Tracker(place)
    results = rebuild(place, tracker, None if run == "latest" else run)
    if run:
        gaps = results.unfinished.height
        require(not gaps, f"{gaps} jobs of {results.run} have no result, so it cannot be a baseline")
        lacking = f"the scorer gave no verdict on too many answers of {', '.join(results.unscored)}"
        require(not results.unscored, f"{lacking}, so {results.run} cannot be a baseline")
        tracker.set_baseline(results.run)
        rebuild(place, tracker)
    baselines = warehouse.query(place, "SELECT suite, run AS baseline FROM runs WHERE is_baseline")
    show_rows(baselines)
