"""Checks that the models which a worker holds at once fit its memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from memhorizon.backends.models.devices import (
    ModelSize,
    check_driver,
    check_fit,
    check_fit_on_gpus,
    choose_device,
    gpu_count,
    model_size,
    total_bytes,
)
from memhorizon.core.errors import require
from memhorizon.core.run.job import Workload, required_devices
from memhorizon.core.suite.model import ModelSpec


def loaded_together(work: Iterable[Workload]) -> list[tuple[ModelSize, ...]]:
    """Returns each distinct set of pretrained models that a worker holds at once."""
    found = []
    for each in work:
        files = (getattr(each, name, None) for name in ("files", "memory_files"))
        pairs = dict(zip(each.models, files, strict=False)).items()
        models = [(spec, own) for spec, own in pairs if own and type(spec) is ModelSpec]
        if getattr(each, "recipe", None) == "proactive":  # it trains a float32 copy beside the actor
            models += [(replace(spec, dtype="float32"), own) for spec, own in models]
        found.append(tuple(model_size(spec, own) for spec, own in models))
    return list(dict.fromkeys(found))


def group_by_device(models: Iterable[ModelSize]) -> dict[str, list[ModelSize]]:
    """Groups models by where this process would load them."""
    groups = defaultdict(list)
    for model in models:
        groups[choose_device(model.spec.device)].append(model)
    return groups


def largest_on(device: str, work: Sequence[Workload]) -> list[ModelSize]:
    """Returns the largest set of models that this device, as `choose_device` names it, holds at once."""
    groups = (group_by_device(models).get(device, []) for models in loaded_together(work))
    return max(groups, key=total_bytes, default=[])


def memory_bytes() -> int:
    """Returns the machine's memory, or its container's limit."""
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT


def check_local_devices(work: Sequence[Workload]) -> None:
    """Raises InputError if this machine lacks a device that the work needs, or the memory for its weights."""
    wanted = required_devices(*work)
    if wanted - {"cpu"}:
        check_driver()
    gpus = gpu_count()
    for device in sorted({choose_device(each) for each in wanted}):
        if device == "cpu":
            check_fit(largest_on(device, work), memory_bytes(), "this machine")
            continue
        require(
            int(device.partition(":")[2] or 0) < gpus,
            f'device is "{device}", and this machine has {gpus} GPUs; use auto, or give --scheduler',
        )
        check_fit_on_gpus(largest_on(device, work), device)
