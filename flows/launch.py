"""Starts the services that a flow needs, and calls it.

The flows are imported late, since Prefect chooses its folder on import, and that folder is in the home.
"""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.cluster.servers import Server
from memhorizon.backends.orchestration.driver import Driver, start_driver
from memhorizon.core.errors import error_context, first_line, require_known
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Workload
from memhorizon.core.run.patience import patience_seconds
from memhorizon.core.run.progress import ProgressListener
from memhorizon.core.suite.options import option_types
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.planning.plan import Plan, make_plan
from memhorizon.tasks.run_services import users_of, writers_of
from memhorizon.tasks.training.recipes import Training

if TYPE_CHECKING:
    from memhorizon.analysis.results import Results
    from memhorizon.backends.tracking.pick import Pick
    from memhorizon.flows.run import Night, Run
    from memhorizon.tasks.pick.options import PickOptions


def run(
    suite: str | Path | Mapping[str, Any],
    home: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    cluster: str | Path | None = None,
    fresh: bool = False,
) -> "Results":
    """Runs a suite file, a built-in suite or a mapping, and returns that run's rows as Polars frames.

    `overrides` are `KEY=VALUE` strings, as for `--set`. A mistake raises InputError before anything
    starts. A job that fails raises nothing: it is listed in the results' `unfinished`.
    """
    load_catalog()
    placement = Placement(scheduler, workers, str(cluster) if cluster else None)
    plan = make_plan(load_suite(suite, overrides), placement.has_gpu)
    return run_plan(plan, Home.find(home), ProgressListener(), placement, fresh=fresh)


def check_plan(plan: Plan, placement: Placement) -> None:
    """Refuses what would fail later: a missing key, device or worker, or a wrong MEMHORIZON_PATIENCE."""
    patience_seconds()
    if plan.suite.judge:
        with error_context("judge"):
            plan.suite.judge.build().check_key()
    for writer in writers_of(plan):
        with error_context("writer"):
            writer.check_key()
    for user in users_of(plan):
        with error_context("user"):
            user.check_key()
    placement.check(plan.jobs)


def run_plan(
    plan: Plan,
    home: Home,
    progress: ProgressListener,
    placement: Placement,
    *,
    fresh: bool,
    prefect: Server | None = None,
) -> "Results":
    with launch_run(plan, home, progress, placement, fresh=fresh, prefect=prefect) as run:
        return run.results


@contextmanager
def launch_run(
    plan: Plan,
    home: Home,
    progress: ProgressListener,
    placement: Placement,
    *,
    fresh: bool,
    night: "Night | None" = None,
    prefect: Server | None = None,
) -> Iterator["Run"]:
    """Starts or resumes the run of a plan. It yields when the flow has ended, and holds the run's lock."""
    with _started(plan, home, progress, placement, prefect) as driver:
        from memhorizon.flows.run import Run, run_suite

        run = Run(plan, placement, fresh=fresh, night=night)
        _call_flow(lambda: run_suite(run, driver, driver.lease), run, progress)
        yield run


def pick(
    model: str | Mapping[str, Any] | None = None,
    logs: str | Path | None = None,
    *,
    home: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    cluster: str | Path | None = None,
    fresh: bool = False,
    **options: Any,
) -> "Pick":
    """Finds the memory to ship. `options` are those of `memhorizon pick`, such as `window` and `suite`."""
    from memhorizon.tasks.pick.options import PickOptions

    started = time.monotonic()
    load_catalog()
    require_known("option", options, option_types(PickOptions))
    placement = Placement(scheduler, workers, str(cluster) if cluster else None)
    wanted = PickOptions(model=model, logs=logs, **options)
    return launch_pick(wanted, Home.find(home), ProgressListener(), placement, fresh=fresh, started=started)


def launch_pick(
    options: "PickOptions",
    home: Home,
    progress: ProgressListener,
    placement: Placement,
    *,
    fresh: bool,
    started: float,
    prefect: Server | None = None,
) -> "Pick":
    """The time limit counts from `started`, on the monotonic clock."""
    from memhorizon.tasks.pick.rounds import Rounds

    rounds = Rounds.of(options, functools.cache(placement.has_gpu))
    with _started(rounds.first, home, progress, placement, prefect) as driver:
        from memhorizon.flows.pick import Picking, pick_system
        from memhorizon.flows.run import Run

        run, picking = (
            Run(rounds.first, placement, fresh=fresh),
            Picking(rounds, started + 60 * rounds.minutes),
        )
        _call_flow(lambda: pick_system(run, picking, driver, driver.lease), run, progress)
    assert run.results.pick
    return run.results.pick


def _started(
    plan: Plan, home: Home, progress: ProgressListener, placement: Placement, prefect: Server | None
) -> AbstractContextManager[Driver]:
    check_plan(plan, placement)
    for file, repairs in plan.repairs.items():
        progress.note(f"{file}: " + "; ".join(f"{count:,} {name}" for name, count in repairs.items()))
    if plan.asks_a_files_questions:
        from memhorizon.tasks.scoring.offline import OfflineScorer

        OfflineScorer().check()
    work: list[Workload] = [*plan.trainings, *plan.jobs]
    return start_driver(home, work, placement, progress, prefect)


def _call_flow(flow: Callable[[], object], run: "Run", progress: ProgressListener) -> None:
    from memhorizon.flows.run import JobsFailedError

    try:
        with suppress(JobsFailedError):
            flow()
    except httpx.HTTPError as error:
        if not hasattr(run, "results"):
            raise
        progress.note(f"Prefect went away ({first_line(error)}), so its record of this run is incomplete")


def launch_training(
    trainings: Sequence[Training],
    home: Home,
    progress: ProgressListener,
    placement: Placement,
    *,
    fresh: bool = False,
) -> bool:
    """Puts the trainings' weights in the home. Returns whether any had to be trained."""
    from memhorizon.backends.tracking.tracker import Tracker
    from memhorizon.tasks.planning.stored_weights import fetch_weights

    # The model behind a teacher's URL may have changed, unless its `version` is pinned.
    fresh = fresh or any(each.teacher and not each.teacher.version for each in trainings)
    if not fresh and all(fetch_weights(training, Tracker(home)) for training in trainings):
        return False
    with start_driver(home, trainings, placement, progress) as driver:
        from memhorizon.flows.train import train

        train(driver, driver.lease, fresh)
    return True


def with_trained_weights(plan: Plan, home: Home, progress: ProgressListener) -> Plan:
    """Returns the plan with the weights that its systems need, which are trained here if they are missing."""
    from memhorizon.tasks.planning.stored_weights import with_stored_weights

    launch_training(plan.trainings, home, progress, Placement())
    return with_stored_weights(plan, home)
