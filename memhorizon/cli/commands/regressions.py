"""The commands that watch for regressions: `nightly`, `compare` and `baseline`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from memhorizon.analysis.statistics.min_effect import MIN_EFFECT, check_min_effect
from memhorizon.cli import options
from memhorizon.cli.files import write_file
from memhorizon.cli.terminal import say, show_rows, show_table
from memhorizon.core.errors import require
from memhorizon.core.run.home import Home

_MAX_FLIPS = 20
_STATUSES = {"regression": options.REGRESSION, "too_few_samples": options.TOO_FEW_SAMPLES}
_STATUSES |= {"no_regression": 0, "incomplete": 1, "not_comparable": 2}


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
    reserve: Annotated[bool, typer.Option(help="Ask further questions where a fall is suspected.")] = True,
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
    settings = placement, cron, timezone, min_effect, notify or [], reserve
    config = NightlyConfig(loaded.name, suite, overrides, str(place.path), *settings)
    with suppress(KeyboardInterrupt):
        serve(config, plan, port, say)


def compare(
    first: Annotated[
        str,
        typer.Argument(metavar="A", help="A run, `baseline`, `latest`, RUN@HOME, a saved run, or a system."),
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="The run or system to compare with A.")],
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="The run of the two systems; else the newest.")
    ] = None,
    budget: Annotated[
        list[str] | None, typer.Option(metavar="LIMITS", help="As in W=256. Give it twice, for A and for B.")
    ] = None,
    min_effect: options.MinEffectOption = MIN_EFFECT,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The largest fall that may go unseen; else the suite's, or 0.1."),
    ] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    as_json: options.JsonOption = False,
    home: options.HomeOption = None,
) -> None:
    """Compare two runs or two systems on paired samples. Exits 3 if B is worse, and 4 on too few samples."""
    from memhorizon.analysis.regression import compare as comparing
    from memhorizon.analysis.regression import reports, wording

    changes = comparing.compare(
        first, second, home, run=run, budgets=budget or (), min_effect=min_effect, tolerance=tolerance
    )
    if markdown:
        write_file(markdown, reports.markdown_report(changes).encode(), "--markdown")
    if junit:
        write_file(junit, reports.junit_report(changes), "--junit")
    if as_json:
        print(json.dumps(changes.as_dict(), indent=1))
    else:
        say(f"{changes.after} against {changes.before}\n")
        show_table(*wording.change_table(changes))
        if flips := wording.flip_table(changes, _MAX_FLIPS):
            more = sum(not flip.correct for flip in changes.flipped) > _MAX_FLIPS
            say(f"\nAnswers that are now wrong{f' (the first {_MAX_FLIPS}; --json has all)' * more}:\n")
            show_table(*flips)
        say("\n" + "\n".join(wording.conclusion(changes)))
    raise typer.Exit(_STATUSES[changes.outcome])


def baseline(
    run: Annotated[
        str | None, typer.Argument(help="The run to pin, or `latest`. Without it, lists the baselines.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the run as one file for `compare`, and pin nothing."),
    ] = None,
    home: options.HomeOption = None,
) -> None:
    """Show, move or save the run that a suite's nights are compared with."""
    place = Home.find(home)
    place.require_runs()

    from memhorizon.analysis.regression.sources import find_run
    from memhorizon.backends import warehouse
    from memhorizon.backends.tracking.run_file import encode_run_file
    from memhorizon.backends.tracking.tracker import Tracker
    from memhorizon.flows.report import rebuild

    tracker = Tracker(place)
    results = rebuild(place, tracker, None if run in ("latest", "baseline") else run)
    if run == "baseline" or (out and not run):
        results = find_run("baseline", place)
    if run or out:
        gaps = results.unfinished.height
        require(not gaps, f"{gaps} jobs of {results.run} have no result, so it cannot be a baseline")
        lacking = f"the scorer gave no verdict on too many answers of {', '.join(results.unscored)}"
        require(not results.unscored, f"{lacking}, so {results.run} cannot be a baseline")
    if out:
        require(out.suffix == ".zip", f"{out} would be a zip file; end its name with .zip")
        stored = tracker.find_run(results.run).read()
        assert stored
        write_file(out, encode_run_file(stored))
        say(f"Saved {results.run} as {out}, with its questions, notes and answers.")
        return
    if run:
        tracker.set_baseline(results.run)
        rebuild(place, tracker)
    baselines = warehouse.query(place, "SELECT suite, run AS baseline FROM runs WHERE is_baseline")
    show_rows(baselines)
