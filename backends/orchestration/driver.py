"""The services that a flow uses: Prefect, MLflow and, once a step asks for workers, Dask."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import httpx

from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.cluster.servers import Server
from memhorizon.backends.disk import explain_full_disk
from memhorizon.backends.orchestration.server import connect_prefect
from memhorizon.backends.tracking.driver_lock import driver_lock
from memhorizon.backends.tracking.job_names import JobNames
from memhorizon.core.errors import ServiceError, first_line
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Job, Workload
from memhorizon.core.run.progress import ProgressListener

if TYPE_CHECKING:
    from memhorizon.backends.cluster.worker_pool import WorkerPool
    from memhorizon.backends.orchestration.prefect_log import PrefectLog
    from memhorizon.backends.tracking.tracker import Tracker


class Driver:
    """What the steps of a flow share in the process that runs it."""

    # Prefect would store the `__dict__` of a flow's argument, and MLflow's address may hold a password.
    __slots__ = ("home", "lease", "progress", "stop_workers", "tracker", "work", "workers")

    def __init__(
        self,
        tracker: "Tracker",
        lease: str,
        progress: "PrefectLog",
        work: Sequence[Workload],
        workers: Callable[[], "WorkerPool"],
        stop_workers: Callable[[], None],
    ) -> None:
        self.home, self.tracker, self.lease = tracker.mlflow.home, tracker, lease
        self.progress, self.work = progress, work
        self.workers = workers  # the first call waits for them, so a run with nothing to do never does
        self.stop_workers = stop_workers


@contextmanager
def start_driver(
    home: Home,
    work: Sequence[Workload],
    placement: Placement,
    progress: ProgressListener,
    prefect: Server | None = None,
) -> Iterator[Driver]:
    """Starts the services for this work, each once, and stops them when the block ends."""
    progress.stage("starting Prefect and opening MLflow")
    home.create()
    import dask

    from memhorizon.backends.cluster.worker_pool import DASK_SETTINGS, Cluster, WorkerPool, connect_pool

    @functools.cache
    def cluster() -> Cluster:
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        return stack.enter_context(placement.start_cluster(home, work))

    @functools.cache
    def workers() -> WorkerPool:
        log.stage("starting Dask and waiting for the first worker")
        return stack.enter_context(connect_pool(cluster(), work, log))

    with explain_full_disk(home.path), ExitStack() as stack:
        if placement.is_local:  # its workers load torch meanwhile; another cluster waits until it is needed
            cluster()
        with connect_prefect(home, started=prefect) as (_, wait_for_api):
            from memhorizon.backends.orchestration.prefect_log import PrefectLog
            from memhorizon.backends.orchestration.steps import flow_settings
            from memhorizon.backends.tracking.tracker import Tracker

            tracker, api_url = Tracker(home), wait_for_api()
            log = PrefectLog(progress, JobNames([each.info for each in work if isinstance(each, Job)]))
            try:
                with driver_lock(home) as lease, flow_settings(api_url, home), stack:
                    yield Driver(tracker, lease, log, work, workers, stack.close)
            except httpx.HTTPError as error:
                raise ServiceError(
                    f"Prefect at {api_url} went away ({first_line(error)}); "
                    "the same command goes on from there"
                ) from error
