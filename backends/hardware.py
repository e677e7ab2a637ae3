"""Measures the machine: what it is, peak memory, and its rate of matrix products."""

import functools
import platform
import re
import threading
import timeit
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from memhorizon.backends.engine.gpu.support import has_triton
from memhorizon.backends.models.devices import gpu_count, release_memory, workers_per_gpu
from memhorizon.core.meter import Meter


class Hardware(NamedTuple):
    """A process's machine and GPUs, in the words that a job's result records as its hardware and device."""

    machine: str
    gpus: tuple[str, ...]


@contextmanager
def peak_memory(device: str, meter: Meter, weights: int) -> Iterator[None]:
    """Records the bytes of `weights` plus the peak rise in allocated GPU memory, or in RSS on a CPU.

    A worker's whole size would also charge a job for what earlier ones left loaded.
    """
    if device.startswith("cuda"):
        gpus = [
            index for index in range(gpu_count()) if torch.cuda.memory_reserved(index)
        ]  # that hold weights
        for index in gpus:
            torch.cuda.reset_peak_memory_stats(index)
        start = sum(map(torch.cuda.memory_allocated, gpus))
        yield
        meter.peak_memory_bytes = weights + sum(map(torch.cuda.max_memory_allocated, gpus)) - start
        return

    release_memory()
    process, done = psutil.Process(), threading.Event()
    start = peak = process.memory_info().rss

    def poll() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    poller = threading.Thread(target=poll, daemon=True)
    poller.start()
    try:
        yield
    finally:
        done.set()
        poller.join()
    meter.peak_memory_bytes = weights + max(peak, process.memory_info().rss) - start


@functools.cache
def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))[0]
    size = f"{psutil.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB"
    # Latencies from a shared GPU are marked, and so are never reused as those of an unshared one.
    shared = f", {workers_per_gpu()} workers to a GPU" if workers_per_gpu() > 1 else ""
    slower = ", without Triton" if gpu_count() and not has_triton() else ""  # and so are these
    system = f"{platform.system()} {platform.machine()}"
    return f"{processor}, {size}, {system}, torch {torch.__version__}{slower}{shared}"


def describe_hardware() -> Hardware:
    return Hardware(describe_machine(), tuple(map(torch.cuda.get_device_name, range(gpu_count()))))


def matmul_rate(device: str, dtype: str) -> float:
    """Measures FLOP/s, in a fraction of a second of matrix products."""
    size = 4096 if device.startswith("cuda") else 768
    matrix = torch.ones(size, size, device=device, dtype=getattr(torch, dtype))
    return 2 * size**3 / min(timeit.repeat(lambda: float((matrix @ matrix)[0, 0]), number=1, repeat=8))
