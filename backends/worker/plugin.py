"""The Dask plug-ins of one run, and the Dask task that runs a job. None of them imports torch."""

import asyncio
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Status, Worker, WorkerPlugin, get_worker, secede

from memhorizon.backends.worker.job_host import JobHost
from memhorizon.backends.worker.mailbox import Mailbox
from memhorizon.backends.worker.messages import GPU, Assignment, Outcome, WorkerInfo, call_pickled

_HOST = "memhorizon-jobs"
_ANY_NUMBER = 10**6


class MemhorizonPlugin(WorkerPlugin):
    """Checks each worker as it joins. Those that pass offer the resource `name`, which every job asks for."""

    def __init__(self, name: str, check: bytes) -> None:
        self.name = name
        self.check = check  # a pickled WorkerCheck

    async def setup(self, worker: Worker) -> None:
        host, mailbox = job_host(worker), Mailbox()
        worker.extensions[self.name], worker.handlers[self.name] = mailbox, mailbox.exchange
        info = await asyncio.to_thread(self._check, host, worker)
        await worker.scheduler.set_metadata(keys=[self.name, worker.address], value=info)
        if info["problem"] is None:
            await worker.set_resources(**{self.name: _ANY_NUMBER})
            # The scheduler places waiting jobs when a worker resumes, but not when it gains a resource.
            status, worker.status = worker.status, Status.paused
            worker.status = status

    def teardown(self, worker: Worker) -> None:
        job_host(worker).end_run(self.name)
        worker.extensions.pop(self.name, None)
        worker.handlers.pop(self.name, None)

    def _check(self, host: JobHost, worker: Worker) -> WorkerInfo:
        name, threads = f"the worker {worker.address}", worker.state.nthreads
        if threads != 1:  # Dask would give it several models' jobs, while other workers had none
            return WorkerInfo(
                machine="", gpus=(), problem=f"{name} runs {threads} jobs at once; start it with --nthreads 1"
            )
        call = pickle.dumps(
            partial(call_pickled, self.check, name, offers_gpu=GPU in worker.state.total_resources)
        )
        return host.check(self.name, call)


class RunOnScheduler(SchedulerPlugin):
    """Passes the driver's calls on to workers. It removes the run's plug-ins even if the driver is killed."""

    def __init__(self, name: str, driver_client: str) -> None:
        self.name = name
        self.driver_client = driver_client

    async def start(self, scheduler: Scheduler) -> None:
        # The scheduler's own `proxy` opens a new connection for every call.
        async def forward(worker: str, **arguments: Any) -> Any:
            return await getattr(scheduler.rpc(worker), self.name)(**arguments)

        scheduler.handlers[self.name] = forward

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.driver_client:
            scheduler.remove_plugin(self.name)
            scheduler.handlers.pop(self.name, None)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def job_host(worker: Worker) -> JobHost:
    def forward(run: str, batch: bytes, on_result: Callable[[bytes], None]) -> None:
        if mailbox := worker.extensions.get(run):
            mailbox.put(batch, on_result)

    if _HOST not in worker.extensions:
        worker.extensions[_HOST] = JobHost(worker.local_directory, forward)
    host: JobHost = worker.extensions[_HOST]
    return host


def run_on_worker(assignment: Assignment) -> Outcome:
    worker = get_worker()
    if assignment.shared:
        secede()  # it mostly waits for replies, so it frees the worker's thread for the next
    return replace(job_host(worker).run(assignment), worker=worker.address)
