"""Chooses a model's devices and dtype, checks that its weights fit there, and loads it."""

import ctypes
import functools
import gc
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import safe_open
from transformers import AutoModelForCausalLM

from memhorizon.backends.engine.memory import free_memory
from memhorizon.backends.models.files import is_quantised, load_config, load_model
from memhorizon.core.errors import InputError, first_line, require
from memhorizon.core.suite.model import Dtype, ModelFiles, ModelSpec

SHARING_VARIABLE = "MEMHORIZON_WORKERS_PER_GPU"
WEIGHTS_SHARE = 0.85  # of a GPU's memory, above which a model takes another, to leave room for keys


class ModelSize(NamedTuple):
    spec: ModelSpec  # with its dtype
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


def workers_per_gpu() -> int:
    """Returns how many workers, this one included, use this process's GPUs."""
    given = os.environ.get(SHARING_VARIABLE) or "1"
    require(
        given.isdecimal() and int(given) >= 1, f'{SHARING_VARIABLE} is "{given}"; give a count, such as 2'
    )
    return int(given)


def checkpoint_dtype(files: ModelFiles) -> Dtype:
    """Returns the dtype that a model was saved in."""
    config = load_config(files)
    name = str(config.dtype or config.get_text_config().dtype).removeprefix("torch.")
    if name in get_args(Dtype):
        return cast(Dtype, name)
    return "bfloat16" if is_quantised(files) else "float32"


def choose_dtype(spec: ModelSpec, files: ModelFiles) -> Dtype:
    """Returns the dtype that the model has in this process. A planned job's model always names its own."""
    return spec.dtype or (checkpoint_dtype(files) if spec.device != "cpu" and gpu_count() else "float32")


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
    is_here = isinstance(path, str | Path) and Path(path).is_file()
    return Path(str(path)) if is_here and not is_quantised(files) else None


def model_size(spec: ModelSpec, files: ModelFiles) -> ModelSize:
    """A quantised model counts as 0 bytes, since its size is known only once it is loaded."""
    dtype = choose_dtype(spec, files)
    count = 0 if is_quantised(files) else parameter_count(files)
    return ModelSize(replace(spec, dtype=dtype), count * getattr(torch, dtype).itemsize)


def gpu_bytes(device: str | int) -> int:
    return int(torch.cuda.get_device_properties(device).total_memory)


def check_fit_on_gpus(models: Sequence[ModelSize], device: str, sharers: int = 1) -> None:
    """Raises InputError if the models are larger than a numbered GPU, or for "cuda" than all GPUs."""
    sizes = [gpu_bytes(device)] if ":" in device else list(map(gpu_bytes, range(gpu_count())))
    place = "the GPU" if len(sizes) == 1 else f"the set of {len(sizes)} GPUs"
    check_fit(
        models,
        sum(sizes) // sharers,
        place if sharers == 1 else f"a share of {place} among {sharers} workers",
    )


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
        + advice
    )


def release_memory() -> None:
    """Returns freed memory to the system, so that one job's peak is not charged to the next."""
    gc.collect()
    torch.cuda.empty_cache()
    with suppress(OSError, AttributeError):  # only glibc has this
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def load_on_device(spec: ModelSpec, files: ModelFiles) -> tuple[Any, str]:
    """Returns the transformers model, and the device that takes its inputs."""
    if (device := choose_device(spec.device)) == "cpu":
        return load_model(files, choose_dtype(spec, files)), device
    size, sharers = model_size(spec, files), workers_per_gpu()
    check_fit_on_gpus([size], device, sharers)
    for index in range(gpu_count()) if sharers > 1 else ():  # passes are sized to this share, too
        torch.cuda.set_per_process_memory_fraction(1 / sharers, index)
    with suppress(torch.OutOfMemoryError):
        if not (gpus := _gpus_to_span(device, size.bytes)):
            return load_model(files, choose_dtype(spec, files)).to(device), device
        model = load_model(files, choose_dtype(spec, files), gpus)
        if all(weight.is_cuda for weight in model.parameters()):  # or else some were offloaded
            return model, device
    raise InputError(
        f"the weights of {spec.name} do not fit in the GPU's free memory; stop what else runs there, use "
        "fewer workers, or serve the model and give its url as an endpoint"
    )


def _gpus_to_span(device: str, weight_bytes: int) -> dict[int, int]:
    """Returns each GPU's free bytes if the weights need more than the first, and otherwise nothing."""
    if (
        device != "cuda"
        or gpu_count() == 1
        or weight_bytes <= WEIGHTS_SHARE * free_memory(torch.device("cuda", 0))
    ):
        return {}
    return {index: free_memory(torch.device("cuda", index)) for index in range(gpu_count())}
