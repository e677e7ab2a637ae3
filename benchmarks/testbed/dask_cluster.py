"""A Dask cluster with TLS on test hosts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.testbed.hosts import CHECKOUT, Environment, Host, Process

TLS_FOLDER = "/srv/dask-tls"
_NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class DaskCluster:
    """`dask scheduler` and `dask worker` with TLS, as docs/guides/deployment.md starts them."""

    def __init__(self, host: Host, env: Environment | None = None) -> None:
        self.host = host
        self.address = f"tls://{host.address}:8786"
        self.env = {"DASK_CONFIG": f"{TLS_FOLDER}/dask.yaml", **(env or {})}
        self.workers: dict[Host, Process] = {}
        host.run([CHECKOUT / "infra" / "tls.sh", TLS_FOLDER])
        command = ["dask", "scheduler", "--protocol", "tls", "--host", host.address, *_NO_DASHBOARD]
        self.scheduler = host.start(command, self.env)

    def copy_tls(self, host: Host) -> dict[str, str]:
        """Gives a host the TLS files, and returns the environment for a client or a worker there."""
        if host is not self.host:
            host.put(self.host.path(TLS_FOLDER), TLS_FOLDER)
        return dict(self.env)

    def add_worker(self, host: Host, *options: str, env: Environment | None = None) -> Process:
        """Starts a worker and waits until it has joined. The options are added to `dask worker`."""
        if host in self.workers:
            raise ValueError(f"{host.name} has a worker already; remove it first")
        command = ["dask", "worker", self.address, "--host", host.address, *_NO_DASHBOARD]
        command += ["--nthreads", "1", "--memory-limit", "0", *options]
        self.workers[host] = host.start(command, {**self.copy_tls(host), **(env or {})})
        self.workers[host].wait_for("Registered to:")
        return self.workers[host]

    def remove_worker(self, host: Host) -> None:
        self.workers.pop(host).stop()

    def close(self) -> None:
        for host in list(self.workers):
            self.remove_worker(host)
        self.scheduler.stop()


@contextmanager
def dask_cluster(
    scheduler: Host, workers: Sequence[Host] = (), env: Environment | None = None
) -> Iterator[DaskCluster]:
    """Yields a cluster whose workers have joined. `env` is for the scheduler and every worker."""
    cluster = DaskCluster(scheduler, env)
    try:
        cluster.scheduler.wait_for("Scheduler at:")
        for host in workers:
            cluster.add_worker(host)
        yield cluster
    finally:
        cluster.close()
