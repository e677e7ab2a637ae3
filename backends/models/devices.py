"""Chooses a model's device, checks that its weights fit there, and loads it."""

import ctypes
import functools
import gc
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import safe_open
from transformers import AutoModelForCausalLM

from memhorizon.backends.models.files import load_config, load_model
from memhorizon.core.errors import InputError, first_line
from memhorizon.core.suite.model import ModelFiles, ModelSpec


class ModelSize(NamedTuple):
    spec: ModelSpec
    bytes: int  # of its weights


def gpu_count() -> int:
    """Returns how many GPUs torch can use. `device_count` alone also counts those that it cannot."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def check_driver() -> None:
    """Raises InputError if torch sees GPUs that it cannot use, where `auto` would quietly take the CPU."""
    if not torch.cuda.device_count() or torch.cuda.is_available():
        return
    reason = "CUDA is not available"
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # this names the driver's version
        reason = first_line(error).partition(". ")[0]
    raise InputError(
        f"torch {torch.__version__} sees a GPU but cannot use its driver ({reason}); "
        "update the driver, install a torch that was built for it, or set model.device=cpu"
    )


def choose_device(wanted: str) -> str:
    if wanted != "cpu":
        check_driver()
    return ("cuda" if torch.cuda.is_available() else "cpu") if wanted == "auto" else wanted


@functools.cache
def parameter_count(files: ModelFiles) -> int:
    """Counts a model's parameters from its configuration, without fetching its weights."""
    if weights := _weights_on_disk(files):  # their header is read at once, while a model's code takes seconds
        with safe_open(weights, "pt") as file:
            return sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
    with torch.device("meta"):
        return int(AutoModelForCausalLM.from_config(load_config(files)).num_parameters())


def _weights_on_disk(files: ModelFiles) -> Path | None:
    """Returns a model's only weights file, if it is here and holds one number for each parameter."""
    name = "model.safetensors"
    path = (
        Path(files.location, name)
        if files.local
        else try_to_load_from_cache(files.location, name, revision=files.revision)
    )
    is_plain = not getattr(load_config(files), "quantization_config", None)
    return Path(path) if isinstance(path, str | Path) and Path(path).is_file() and is_plain else None


@functools.cache
def model_size(spec: ModelSpec, files: ModelFiles) -> ModelSize:
    """A quantised model counts as 0 bytes, since its size is known only once it is loaded."""
    if getattr(load_config(files), "quantization_config", None):
        return ModelSize(spec, 0)
    return ModelSize(spec, parameter_count(files) * getattr(torch, spec.dtype).itemsize)


def gpu_bytes(device: str | int) -> int:
    return int(torch.cuda.get_device_properties(device).total_memory)


def total_bytes(models: Iterable[ModelSize]) -> int:
    return sum(model.bytes for model in models)


def check_fit(models: Sequence[ModelSize], capacity: int, place: str) -> None:
    """Raises InputError if these models, which are loaded together, are larger than the memory of `place`."""
    if (needed := total_bytes(models)) <= capacity:
        return
    advice = "serve the model, as with vLLM, and give its url as an endpoint"
    if needed - total_bytes(model for model in models if model.spec.dtype == "float32") // 2 <= capacity:
        advice = f"set dtype to bfloat16, or {advice}"
    names = " and ".join(f"{model.spec.name} in {model.spec.dtype}" for model in models)
    raise InputError(
        f"the weights of {names} take {needed / 1e9:.1f} GB, and {place} has {capacity / 1e9:.1f} GB; "
        f"a local model runs on one device, so {advice}"
    )


def release_memory() -> None:
    """Returns freed memory to the system, so that one job's peak is not charged to the next."""
    gc.collect()
    torch.cuda.empty_cache()
    with suppress(OSError, AttributeError):  # only glibc has this
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def load_on_device(spec: ModelSpec, files: ModelFiles) -> tuple[Any, str]:
    """Returns the transformers model, and the device that takes its inputs."""
    if (device := choose_device(spec.device)) != "cpu":
        check_fit([model_size(spec, files)], gpu_bytes(device), "the GPU")
    try:
        return load_model(files, spec.dtype).to(device), device
    except torch.OutOfMemoryError:
        raise InputError(
            f"the weights of {spec.name} do not fit in the GPU's free memory; stop what else runs there, use "
            "one worker for each GPU, or serve the model and give its url as an endpoint"
        ) from None
