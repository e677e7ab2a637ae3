"""Runs a suite: plan, reuse, fan out, record, report."""

import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import memhorizon
from memhorizon.analysis.headline import run_metrics
from memhorizon.analysis.results import Results
from memhorizon.backends.hardware import check_local_device
from memhorizon.backends.tracking import Tracker
from memhorizon.core.errors import at, require
from memhorizon.core.home import Home
from memhorizon.core.model import Endpoint, ModelSpec
from memhorizon.core.suite import load_suite
from memhorizon.flows.recorder import Listener, Recorder
from memhorizon.flows.report import report
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.keys import code_version, library_versions
from memhorizon.tasks.plan import Plan, make_plan
from memhorizon.tasks.scoring.verdicts import open_scorer


def run(
    suite: str | Path | Mapping[str, Any],
    home: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    fresh: bool = False,
) -> Results:
    """Runs a suite file, a built-in suite or a mapping, and returns that run's rows as Polars frames.

    `overrides` are `KEY=VALUE` strings, as for `--set`. A mistake raises InputError before anything
    starts. A job that fails raises nothing: it is listed in the results' `unfinished`.
    """
    load_catalog()
    plan = make_plan(load_suite(suite, overrides))
    return run_plan(plan, Home.find(home), Listener(), scheduler=scheduler, workers=workers, fresh=fresh)


def run_plan(
    plan: Plan, home: Home, listener: Listener, *, scheduler: str | None, workers: int | None, fresh: bool
) -> Results:
    require(workers is None or workers >= 1, f"workers is {workers}; it must be 1 or more")
    require(not (scheduler and workers), "workers sizes a local cluster, so it does not go with a scheduler")
    if scheduler:
        from memhorizon.flows.remote import check_scheduler

        check_scheduler(scheduler)
    else:
        for model in plan.suite.models:
            with at("model"):
                _check_locally(model.build())
    if plan.suite.judge:
        with at("judge"):
            _check_locally(plan.suite.judge.build())
    for file, repairs in plan.repairs.items():
        listener.mended(file, repairs)
    listener.stage("opening MLflow")
    tracker = Tracker(home)
    name, run_id = tracker.start_run(plan.suite.name, [job.info for job in plan.jobs], _details(plan))
    try:
        with open_scorer(plan.suite.judge) as scorer:
            recorder = Recorder(tracker, run_id, plan.jobs, listener, scorer)
            if pending := recorder.pending(fresh=fresh):
                # Prefect and Dask take seconds to load, which a run with nothing to do is spared.
                from memhorizon.flows.fan_out import fan_out

                fan_out(name, pending, recorder, home, scheduler, workers)
    except BaseException as error:
        tracker.end_run(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise
    tracker.end_run(run_id, "FAILED" if recorder.failed else "FINISHED")
    listener.stage("building DuckDB and the dashboard")
    results = report(home, tracker, name)
    tracker.log_metrics(run_id, run_metrics(results))
    return results


def _check_locally(spec: ModelSpec | Endpoint) -> None:
    if isinstance(spec, Endpoint):
        spec.check_key()
    else:
        check_local_device(spec.device)


def _details(plan: Plan) -> dict[str, Any]:
    """What it takes to run the suite again."""
    suite = plan.suite
    versions = {
        "memhorizon": memhorizon.__version__,
        "code": code_version(),
        "python": platform.python_version(),
    }
    return {
        "suite": suite.document,
        "systems": {s.label: [{part.name: part.options} for part in s.parts] for s in suite.systems},
        "benchmarks": [{v.benchmark.name: v.benchmark.options, "seed": v.seed} for v in suite.variants],
        "repairs": plan.repairs,
        "versions": versions | library_versions(),
    }
