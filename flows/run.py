"""Runs a suite: plan, reuse, fan out, record, report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from memhorizon.analysis.headline import run_metrics
from memhorizon.analysis.results import Results
from memhorizon.backends.lease import lease
from memhorizon.backends.tracking.journal import Journal
from memhorizon.backends.tracking.outbox import Outbox
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.disk import naming_a_full_disk
from memhorizon.core.errors import ServiceError, at
from memhorizon.core.home import Home
from memhorizon.core.patience import patience
from memhorizon.core.suite import load_suite
from memhorizon.flows.listener import Listener, patiently
from memhorizon.flows.placement import Placement
from memhorizon.flows.provenance import details, signature
from memhorizon.flows.recorder import Recorder
from memhorizon.flows.report import rebuild, report
from memhorizon.flows.weights import with_trained_weights
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.plan import Plan, make_plan
from memhorizon.tasks.scoring.verdicts import open_scorer


def run(
    suite: str | Path | Mapping[str, Any],
    home: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    cluster: str | Path | None = None,
    fresh: bool = False,
) -> Results:
    """Runs a suite file, a built-in suite or a mapping, and returns that run's rows as Polars frames.

    `overrides` are `KEY=VALUE` strings, as for `--set`. A mistake raises InputError before anything
    starts. A job that fails raises nothing: it is listed in the results' `unfinished`.
    """
    load_catalog()
    placement = Placement(scheduler, workers, str(cluster) if cluster else None)
    return run_plan(
        make_plan(load_suite(suite, overrides)), Home.find(home), Listener(), placement, fresh=fresh
    )


def run_plan(plan: Plan, home: Home, listener: Listener, placement: Placement, *, fresh: bool) -> Results:
    with measured(plan, home, listener, placement, fresh=fresh) as (results, _):
        return results


def check_plan(plan: Plan, listener: Listener, placement: Placement) -> None:
    patience()
    if plan.suite.judge:
        with at("judge"):
            plan.suite.judge.build().check_key()
    placement.check(plan.jobs, listener)


@contextmanager
def measured(
    plan: Plan, home: Home, listener: Listener, placement: Placement, *, fresh: bool, night: bool = False
) -> Iterator[tuple[Results, Journal]]:
    """Starts or resumes a run. It counts as interrupted until the block, too, has ended well."""
    check_plan(plan, listener, placement)
    for file, repairs in plan.repairs.items():
        listener.mended(file, repairs)
    listener.stage("opening MLflow")
    with naming_a_full_disk(home.path):
        tracker = Tracker(home)
        plan = with_trained_weights(plan, tracker, listener, placement)
        with lease(home) as token:
            infos, signed = [job.info for job in plan.jobs], signature(plan, fresh=fresh, night=night)
            journal = tracker.open_run(
                plan.suite.name, infos, details(plan), signature=signed, lease=token, night=night
            )
            if journal.resumed:
                listener.note(f"resuming {journal.name}")
            outbox = Outbox(home, journal.run_id)
            try:
                with (
                    open_scorer(plan.suite.judge) as scorer,
                    Recorder(journal, outbox, plan.jobs, listener, scorer) as recorder,
                ):
                    if pending := recorder.pending(tracker, fresh=fresh):
                        # Prefect and Dask take seconds to load, which a run with nothing to do is spared.
                        from memhorizon.flows.fan_out import fan_out

                        fan_out(journal.name, token, pending, recorder, home, placement)
            except BaseException:
                with suppress(ServiceError):  # the next command then marks it
                    journal.end("KILLED")
                raise
            patiently(lambda: journal.end("FAILED" if recorder.failed else "FINISHED"), listener)
            outbox.clear()
            listener.stage("building DuckDB and the dashboard")
            # A night draws its dashboard once it has a verdict.
            build = rebuild if night else partial(report, attach=journal.attach)
            results = patiently(lambda: build(home, tracker, journal.name), listener)
            patiently(lambda: journal.log(run_metrics(results), {}), listener)
            yield results, journal
            patiently(lambda: journal.close(infos), listener)
