"""Clocks for work on a device, and that device's best rate of matrix products."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from memhorizon.backends.engine.model.cpu_fusion import prepack

T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    _synchronize()
    start = time.perf_counter()
    result = work(*arguments)
    _synchronize()
    return result, time.perf_counter() - start


def _synchronize() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


@torch.inference_mode()
def peak_flops(device: str, dtype: torch.dtype) -> float:
    """Returns the best FLOP/s of many square products, with plain weights and with packed ones."""
    rates = []
    for size in (4096, 8192) if device == "cuda" else (512, 1024, 2048):
        layer = torch.nn.Sequential(torch.nn.Linear(size, size, bias=False, device=device, dtype=dtype))
        x = torch.randn(size, size, device=device, dtype=dtype)
        for _ in ("plain", "packed"):
            rates += [2 * size**3 / timed(layer, x)[1] for _ in range(8)]
            prepack(layer)
    return max(rates)


def print_kernels(work: Callable[[], object], count: int = 14) -> None:
    """Prints how busy the GPU is during some work, and the kernels that take the most of its time."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        _, seconds = timed(work)
    kernels = [each for each in profiler.key_averages() if each.self_device_time_total]
    busy, launches = sum(each.self_device_time_total for each in kernels), sum(each.count for each in kernels)
    print(f"Profiled: {seconds:.2f} s, {launches:,} kernels, GPU busy for {busy / 1e6 / seconds:.0%} of it")
    for kernel in sorted(kernels, key=lambda each: -each.self_device_time_total)[:count]:
        print(f"{kernel.self_device_time_total / busy:6.1%} {kernel.count:8,} {kernel.key[:130]}")


def describe(device: str) -> str:
    return torch.cuda.get_device_name() if device == "cuda" else f"cpu, {torch.get_num_threads()} threads"
