"""Starts Prefect and Dask, runs the flow, and stops what it started."""

from collections.abc import Sequence
from contextlib import ExitStack

from memhorizon.core.home import Home
from memhorizon.core.job import Job
from memhorizon.flows.orchestrator import orchestrator
from memhorizon.flows.placement import Placement
from memhorizon.flows.recorder import Recorder


def fan_out(
    run: str, lease: str, jobs: Sequence[Job], recorder: Recorder, home: Home, placement: Placement
) -> None:
    recorder.listener.stage("starting Prefect and Dask")
    with ExitStack() as stack:
        _, ready = stack.enter_context(orchestrator(home))
        from memhorizon.flows.roster import roster_of
        from memhorizon.flows.suite_flow import Batch, logging_to, run_flow

        stack.enter_context(logging_to(home))
        cluster = stack.enter_context(placement.started(home, jobs))
        roster = stack.enter_context(roster_of(cluster, jobs, recorder.listener))
        url = ready()
        if placement.cluster:
            recorder.listener.stage("waiting for the first worker")
        roster.require_workers(url)
        recorder.listener.started(cluster.size or len(roster.workers))
        run_flow(run, lease, Batch(jobs, recorder, roster), url, home)
