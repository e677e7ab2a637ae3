"""Starts Prefect and Dask, runs the flow, and stops what it started."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from memhorizon.backends.cluster import Cluster, local_cluster, local_worker_count
from memhorizon.backends.servers import bypass_proxies, prefect_environment, prefect_server
from memhorizon.core.home import Home
from memhorizon.core.job import Job
from memhorizon.core.model import ModelSpec
from memhorizon.flows.recorder import Recorder
from memhorizon.flows.remote import check_workers_reach


def fan_out(
    run: str, jobs: Sequence[Job], recorder: Recorder, home: Home, scheduler: str | None, workers: int | None
) -> None:
    recorder.listener.stage("starting Prefect and Dask")
    bypass_proxies()
    with ExitStack() as stack:
        url = os.environ.get("PREFECT_API_URL")
        server = None if url else stack.enter_context(prefect_server(home, ui=False))
        # Prefect reads its profile and creates its folder on import, which here overlaps the server's start.
        with _environment(prefect_environment(home) if server else {}):
            from memhorizon.flows.suite_flow import Batch, logging_to, run_flow
        stack.enter_context(logging_to(home))

        if scheduler:
            cluster = Cluster(scheduler)
        else:
            gpus = any(
                isinstance(job.model, ModelSpec) and job.model.device in ("auto", "cuda") for job in jobs
            )
            count = min(len(jobs), workers or local_worker_count(gpus))
            cluster = stack.enter_context(local_cluster(home, count, gpus))
        if server:
            server.wait()
            url = f"{server.url}/api"
        size = check_workers_reach(scheduler, str(url)) if scheduler else len(cluster.workers)
        run_flow(run, Batch(jobs, recorder, cluster, size), str(url), home)


@contextmanager
def _environment(added: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in added if name in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(before)
