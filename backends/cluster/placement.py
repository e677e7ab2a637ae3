"""Where a run's jobs go: to a local cluster, a scheduler, or a cluster that a manager starts."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memhorizon.core.errors import error_context, require
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Workload, endpoints_of
from memhorizon.core.run.patience import patience_seconds
from memhorizon.core.run.progress import ProgressListener

if TYPE_CHECKING:  # Dask takes seconds to load, so it is imported only once the options have been checked
    from memhorizon.backends.cluster.worker_pool import Cluster, WorkerPool
    from memhorizon.backends.hardware import Hardware


@dataclass(frozen=True)
class Placement:
    scheduler: str | None = None
    workers: int | None = None
    cluster: str | None = None  # a cluster file

    def __post_init__(self) -> None:
        workers = self.workers
        require(workers is None or workers >= 1, f"workers is {workers}; it must be 1 or more")
        require(not (self.scheduler and self.cluster), "give a scheduler or a cluster file, not both")
        require(
            not (workers and (self.scheduler or self.cluster)),
            "workers sizes a local cluster, so it does not go with a scheduler or a cluster file",
        )

    @property
    def is_local(self) -> bool:
        return not (self.scheduler or self.cluster)

    def check(self, work: Sequence[Workload]) -> None:
        """Refuses what can be seen to fail before anything is started or stored."""
        with error_context("model"):
            for endpoint in endpoints_of(work):
                endpoint.check_key()
        if self.scheduler:
            from memhorizon.backends.cluster.worker_pool import Cluster, connect_pool

            with connect_pool(Cluster(self.scheduler, 0, 0), work, ProgressListener()):
                return
        if self.cluster:
            from memhorizon.backends.cluster.managed import ClusterFile

            ClusterFile.read(self.cluster)
            return
        from memhorizon.backends.capacity import check_local_devices

        with error_context("model"):
            check_local_devices(work)

    def has_gpu(self) -> bool:
        """Returns whether a model whose device is `auto` will run on a GPU."""
        if self.scheduler:
            from memhorizon.backends.cluster.worker_pool import Cluster, connect_pool

            with connect_pool(Cluster(self.scheduler, 0, 0), [], ProgressListener()) as pool:
                return any(worker.gpus for worker in pool.hardware())
        if self.cluster:
            from memhorizon.backends.cluster.managed import ClusterFile

            return ClusterFile.read(self.cluster).gpus
        from memhorizon.backends.models.devices import gpu_count

        return gpu_count() > 0

    def hardware(self, workers: Callable[[], "WorkerPool"]) -> list["Hardware"]:
        """Describes the workers. Those of a cluster file are unknown, since they are yet to be allocated."""
        from memhorizon.backends.hardware import describe_hardware

        if self.cluster:
            return []
        return workers().hardware() if self.scheduler else [describe_hardware()]

    def start_cluster(self, home: Home, work: Sequence[Workload]) -> AbstractContextManager["Cluster"]:
        from memhorizon.backends.cluster.local import local_cluster, local_gpus, names_a_gpu
        from memhorizon.backends.cluster.managed import ClusterFile
        from memhorizon.backends.cluster.worker_pool import Cluster

        if self.scheduler:
            return nullcontext(Cluster(self.scheduler, 0, patience_seconds()))
        if self.cluster:
            return ClusterFile.read(self.cluster).start(home)
        return local_cluster(home, self.local_workers(work), local_gpus(work), numbered_gpu=names_a_gpu(work))

    def local_workers(self, work: Sequence[Workload]) -> int:
        from memhorizon.backends.cluster.local import local_gpus, local_worker_count

        return min(len(work), self.workers or local_worker_count(work, local_gpus(work)))
