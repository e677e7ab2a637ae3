"""Measures the machine: peak memory, and how fast it multiplies matrices."""

import ctypes
import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import torch

from memhorizon.core.meter import Meter


@contextmanager
def peak_memory(device: str, meter: Meter) -> Iterator[None]:
    """Records the peak with the model included: allocated on a GPU, or the process's resident size."""
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        yield
        meter.peak_memory_bytes = torch.cuda.max_memory_allocated(device)
        return

    release_memory()
    process, done = psutil.Process(), threading.Event()
    meter.peak_memory_bytes = process.memory_info().rss

    def watch() -> None:
        while not done.wait(0.02):
            meter.peak_memory_bytes = max(meter.peak_memory_bytes or 0, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def release_memory() -> None:
    """Hands freed memory back to the system, so that one job's peak is not charged to the next."""
    gc.collect()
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
