"""Measures the machine: peak memory, and how fast it multiplies matrices."""

import ctypes
import functools
import gc
import platform
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from memhorizon.core.errors import require
from memhorizon.core.meter import Meter


@contextmanager
def peak_memory(device: str, meter: Meter, weights: int) -> Iterator[None]:
    """Records the bytes of `weights` plus the most that memory rose: allocated on a GPU, or resident.

    A worker's whole size would also charge a job for what earlier ones left loaded.
    """
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        start = torch.cuda.memory_allocated(device)
        yield
        meter.peak_memory_bytes = weights + torch.cuda.max_memory_allocated(device) - start
        return

    release_memory()
    process, done = psutil.Process(), threading.Event()
    start = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    meter.peak_memory_bytes = weights + max(peak, process.memory_info().rss) - start


@functools.cache
def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))[0]
    parts = [processor, f"{psutil.cpu_count()} cores", f"{psutil.virtual_memory().total / 1e9:.0f} GB"]
    return ", ".join([*parts, f"{platform.system()} {platform.machine()}", f"torch {torch.__version__}"])


def check_local_device(device: str) -> None:
    if device.startswith("cuda"):
        found = torch.cuda.device_count()
        require(
            int(device.partition(":")[2] or 0) < found,
            f'device is "{device}", and this machine has {found} GPUs; use auto, or give --scheduler',
        )


def release_memory() -> None:
    """Hands freed memory back to the system, so that one job's peak is not charged to the next."""
    gc.collect()
    torch.cuda.empty_cache()
    with suppress(OSError, AttributeError):  # only glibc has this
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def matmul_rate(device: str, dtype: str) -> float:
    """Floating-point operations a second, from a fraction of a second of matrix products."""
    size = 4096 if device.startswith("cuda") else 768
    matrix = torch.ones(size, size, device=device, dtype=getattr(torch, dtype))
    fastest = float("inf")
    for _ in range(8):
        start = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        fastest = min(fastest, time.perf_counter() - start)
    return 2 * size**3 / fastest
