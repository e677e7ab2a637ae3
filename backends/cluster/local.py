"""A Dask cluster on this machine."""

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

import dask
import torch
from dask.system import CPU_COUNT
from distributed import LocalCluster

from memhorizon.backends.capacity import largest_on, memory_bytes
from memhorizon.backends.cluster.child_process import START_SECONDS, python_module
from memhorizon.backends.cluster.worker_pool import Cluster, worker_arguments
from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.backends.models.devices import (
    SHARING_VARIABLE,
    WEIGHTS_SHARE,
    gpu_bytes,
    gpu_count,
    total_bytes,
)
from memhorizon.core.process.environment import same_imports
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Workload, required_devices
from memhorizon.core.suite.model import ScratchSpec

# Each worker holds a copy of the model, and a small model gains little from more threads than this.
_CORES_PER_WORKER = 8
_MAX_TINY_WORKERS = 16  # each still holds torch
_MEMORY_PER_WEIGHT_BYTE = 2  # leaves as much again for loading, keys and activations


GpuGroup: TypeAlias = tuple[int, ...]  # the GPUs that one worker sees


def local_gpus(work: Sequence[Workload]) -> list[GpuGroup]:
    """Returns the GPUs to share out among the workers: one at a time, or as many as the models need."""
    devices = required_devices(*work) - {"cpu"}
    # A numbered device means what it says only if every GPU stays visible.
    if not devices or not devices <= {"auto", "cuda"}:
        return []
    needed = total_bytes(largest_on("cuda", work))
    largest_first = sorted(range(gpu_count()), key=gpu_bytes, reverse=True)
    groups: list[GpuGroup] = []
    group: GpuGroup = ()
    for index in largest_first:
        group += (index,)
        if needed <= WEIGHTS_SHARE * sum(map(gpu_bytes, group)):
            groups.append(group)
            group = ()
    return sorted(groups) or ([group] if group else [])


def names_a_gpu(work: Sequence[Workload]) -> bool:
    return any(device.startswith("cuda:") for device in required_devices(*work))


def local_worker_count(work: Sequence[Workload], gpus: Sequence[GpuGroup]) -> int:
    """Returns the default number of workers, of which each holds its own copy of the models."""
    if gpus:
        count = len(gpus)  # workers that shared a GPU would be in each other's latencies
    elif names_a_gpu(work):
        count = 1  # they would all share it
    elif {type(model) for each in work for model in each.models} == {ScratchSpec}:
        count = min(CPU_COUNT, torch.get_num_threads(), _MAX_TINY_WORKERS)  # a second thread gains nothing
    else:
        count = CPU_COUNT // _CORES_PER_WORKER
    if weights := total_bytes(largest_on("cpu", work)):
        count = min(count, memory_bytes() // (_MEMORY_PER_WEIGHT_BYTE * weights))
    return max(1, count)


@contextmanager
def local_cluster(
    home: Home, count: int, gpus: Sequence[GpuGroup], *, numbered_gpu: bool = False
) -> Iterator[Cluster]:
    """Workers are separate programs, so a script that calls `memhorizon.run` needs no `__main__` guard."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="memhorizon-"))
        # Without a time to live, a worker that is busy in one long call is not taken for dead.
        stack.enter_context(dask.config.set({"distributed.scheduler.worker-ttl": None}))
        log = logging.getLogger("distributed")  # Prefect would print its every step until the flow starts
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.WARNING)
        scheduler = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            security=True,  # a key for this run, or any user of this machine could run code on the workers
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            # After Ctrl-C, the scheduler logs the client's closed connection as critical, with a traceback.
            silence_logs=logging.CRITICAL + 1,
        )
        stack.enter_context(scheduler)
        arguments = ["distributed.cli.dask_worker", scheduler.scheduler_address]
        arguments += ["--host", LOOPBACK, *worker_arguments(gpu=gpu_count() > 0)]
        arguments += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        arguments += ["--local-directory", scratch, "--preload", "memhorizon.backends.worker.preload"]
        tls = scheduler.security.get_tls_config_for_role("worker")
        for kind in ("ca_file", "cert", "key"):  # only this user can open the folder
            (file := Path(scratch, f"{kind}.pem")).write_text(tls[kind], encoding="ascii")
            arguments += [f"--tls-{kind.replace('_', '-')}", str(file)]
        environments = (_environment(i, count, gpus, numbered_gpu=numbered_gpu) for i in range(count))
        workers = [
            stack.enter_context(python_module(f"Worker {number}", arguments, env, home.logs, grace=0))
            for number, env in enumerate(environments, 1)
        ]
        yield Cluster(scheduler, count, START_SECONDS, tuple(workers))


def _environment(index: int, count: int, gpus: Sequence[GpuGroup], *, numbered_gpu: bool) -> dict[str, str]:
    # Dask's nanny sets one thread unless these are set already.
    threads = str(max(1, min(CPU_COUNT, torch.get_num_threads()) // count))
    env = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads)
    # It would also have glibc return memory after every tensor, which slows each pass.
    env["MALLOC_TRIM_THRESHOLD_"] = str(2**30)
    env["MALLOC_MMAP_THRESHOLD_"] = str(2**25)
    # Both wake many times a second and take the GIL, which would show in the latencies.
    env["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    env["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "1s"
    env |= same_imports()
    if gpus:  # even a lone worker sees only its own, or a trainer would spread its batches over all
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpu_count())))
        env["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[gpu] for gpu in gpus[index % len(gpus)])
        env[SHARING_VARIABLE] = str(len(range(index % len(gpus), count, len(gpus))))
    elif numbered_gpu:
        env[SHARING_VARIABLE] = str(count)
    return env
