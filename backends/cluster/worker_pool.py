"""The driver's view of a Dask cluster: the workers that passed their check, and which of them offer a GPU."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from distributed import Client
from distributed.protocol.pickle import dumps

from memhorizon.backends.cluster.child_process import ChildProcess
from memhorizon.backends.hardware import Hardware
from memhorizon.backends.worker.checks import WorkerCheck
from memhorizon.backends.worker.messages import GPU, WorkerInfo
from memhorizon.backends.worker.plugin import MemhorizonPlugin, RunOnScheduler
from memhorizon.core.errors import InputError, ServiceError, first_line, require
from memhorizon.core.run.job import Workload, required_devices
from memhorizon.core.run.progress import ProgressListener

_CONNECT_SECONDS = 10
DASK_SETTINGS = {
    "distributed.scheduler.allowed-failures": 2,  # a task fails when a third worker dies while it runs
    "distributed.admin.large-graph-warning-threshold": "1GB",  # a job carries its histories on purpose
}
_REPLY_SECONDS = 180  # a worker's check waits for torch to load


@dataclass(frozen=True)
class Cluster:
    scheduler: Any  # an address, or one of Dask's clusters
    size: int  # the workers that were asked for; 0 if they are the user's own
    wait: float  # seconds without a worker, after which the run stops
    processes: tuple[ChildProcess, ...] = ()  # the workers on this machine
    advice: Callable[[], str] = lambda: "see their logs"  # if no worker starts
    replenish: Callable[[], object] = lambda: None  # replaces lost workers, where nothing else does


def worker_arguments(*, gpu: bool) -> list[str]:
    """Returns the options of `dask worker`. A memory limit would pause it for good under a large model."""
    return ["--nthreads", "1", "--memory-limit", "0", *(["--resources", f"{GPU}=1"] if gpu else [])]


class WorkerPool:
    def __init__(self, client: Client, cluster: Cluster, progress: ProgressListener) -> None:
        self.client = client
        self.cluster = cluster
        self.progress = progress
        self.name = f"memhorizon-{uuid4().hex}"  # of the worker plug-in, and of the resource that it adds
        self.workers: set[str] = set()
        self.gpu_workers: set[str] = set()
        self._checked: dict[str, WorkerInfo] = {}
        self._auto_is_gpu = False

    def wants_gpu(self, work: Workload) -> bool:
        return any(
            d.startswith("cuda") or (d == "auto" and self._auto_is_gpu) for d in required_devices(work)
        )

    def hardware(self) -> list[Hardware]:
        checked = (self._checked[address] for address in sorted(self.workers))
        return [Hardware(info["machine"], tuple(info["gpus"])) for info in checked]

    def require_workers(self, work: Sequence[Workload]) -> None:
        """Has every worker checked, and waits for the first. Raises where the jobs would wait for ever."""
        plugin = dumps(MemhorizonPlugin(self.name, cloudpickle.dumps(WorkerCheck(work))))
        try:
            on_scheduler = dumps(RunOnScheduler(self.name, self.client.id))
            self._ask_scheduler("register_scheduler_plugin", plugin=on_scheduler, idempotent=False)
            self._ask_scheduler("register_worker_plugin", plugin=plugin, name=self.name, idempotent=False)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"the scheduler or a worker cannot run this memhorizon: {error}; install it there"
            ) from error
        seconds = self.cluster.wait if self.cluster.size else _CONNECT_SECONDS
        deadline = time.monotonic() + seconds
        while not self.refresh(_raise_problem):
            if time.monotonic() > deadline and self.cluster.size:
                raise ServiceError(f"no worker has started after {seconds:g} s; {self.cluster.advice()}")
            require(
                time.monotonic() <= deadline or self.cluster.size,
                f"the scheduler at {self.cluster.scheduler} has no workers; start one with `dask worker`",
            )
            time.sleep(0.1)
        self._auto_is_gpu, devices = bool(self.gpu_workers), required_devices(*work)
        has_gpus = {address for address in self.workers if self._checked[address]["gpus"]}
        require(
            self.gpu_workers or not (devices - {"auto", "cpu"} or ("auto" in devices and has_gpus)),
            f"the model needs a worker with the resource {GPU}, and none has it; "
            f"start them with --resources {GPU}=1, or set model.device=cpu",
        )
        for address in self.gpu_workers - has_gpus if "auto" in devices else ():
            self.progress.note(f"torch finds no GPU on the worker {address}, so it runs models on its CPU")

    def refresh(self, on_problem: Callable[[WorkerInfo], None] | None = None) -> set[str]:
        """Returns the usable workers, and reports each one that has newly failed its check."""
        local = self.cluster.processes
        if local and all(worker.popen.poll() is not None for worker in local):
            local[0].check()  # it raises, since no other worker will come
        self.cluster.replenish()
        present = self._ask_scheduler("identity", n_workers=-1)["workers"]
        self.workers = {address for address, about in present.items() if self.name in about["resources"]}
        self.gpu_workers = {address for address in self.workers if GPU in present[address]["resources"]}
        known, self._checked = (
            self._checked,
            self._ask_scheduler("get_metadata", keys=[self.name], default={}),
        )
        for address, info in self._checked.items():
            if info["problem"] and info != known.get(address):
                (on_problem or self._note_problem)(info)
        return self.workers

    def ask_worker(self, address: str, seconds: float, **arguments: object) -> Any:
        """Calls a worker's mailbox through the scheduler."""
        call = getattr(self.client.scheduler, self.name)
        return self.client.sync(call, callback_timeout=seconds, worker=address, **arguments)

    def _note_problem(self, info: WorkerInfo) -> None:
        self.progress.note(f"{info['problem']}. It gets no jobs.")

    def _ask_scheduler(self, call: str, **arguments: object) -> Any:
        """Calls the scheduler with a time limit, which the client's own methods lack."""
        try:
            if self.client.scheduler is None:
                raise OSError("the connection was lost")
            return self.client.sync(
                getattr(self.client.scheduler, call), callback_timeout=_REPLY_SECONDS, **arguments
            )
        except OSError as error:
            raise ServiceError(f"the Dask scheduler or a worker went away: {first_line(error)}") from error


def _raise_problem(info: WorkerInfo) -> None:
    raise InputError(info["problem"])


@contextmanager
def connect_pool(
    cluster: Cluster, work: Sequence[Workload], progress: ProgressListener
) -> Iterator[WorkerPool]:
    """Connects to a cluster, and yields its workers once one of them has passed its check for this work."""
    require(
        not str(cluster.scheduler).startswith("tls://") or dask.config.get("distributed.comm.tls.ca-file"),
        f"{cluster.scheduler} needs certificates; set distributed.comm.tls in Dask's configuration",
    )
    try:
        client = Client(cluster.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"no Dask scheduler answers at {cluster.scheduler}: {first_line(error)}") from error
    with closing(client):
        pool = WorkerPool(client, cluster, progress)
        pool.require_workers(work)
        yield pool
