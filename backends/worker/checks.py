"""Checks, in a worker's job process, that the worker can run a run's jobs."""

import functools
import importlib
import platform
from collections.abc import Sequence

from memhorizon.backends.capacity import group_by_device, loaded_together
from memhorizon.backends.hardware import describe_hardware
from memhorizon.backends.models.devices import check_driver, check_fit_on_gpus, gpu_count, workers_per_gpu
from memhorizon.backends.worker.messages import GPU, WorkerInfo
from memhorizon.core.errors import error_context, first_line, require
from memhorizon.core.run.job import Workload, required_devices
from memhorizon.core.run.plugin_versions import plugin_code_version
from memhorizon.core.run.versions import VERSION, code_version, library_versions, source_version


class WorkerCheck:
    """It is made by the driver, and called on each worker."""

    def __init__(self, work: Sequence[Workload]) -> None:
        self.gpu_devices = required_devices(*work) - {"cpu"}
        self.models = loaded_together(work)
        # A class from the user's script is pickled by value, so the worker needs no copy of it.
        modules = {cls.__module__ for each in work for cls in each.classes}
        self.modules = sorted(m for m in modules if m.partition(".")[0] not in ("memhorizon", "__main__"))
        self.versions = installed_versions(self.modules)

    def __call__(self, name: str, *, offers_gpu: bool) -> WorkerInfo:
        info = WorkerInfo(machine="", gpus=(), problem=None)
        try:
            info["machine"], info["gpus"] = describe_hardware()
            for package, there in installed_versions(self.modules).items():
                here = self.versions.get(package)
                advice = "install the same there, and start it again"
                require(there == here, f"{package} is {there} on {name} and {here} here; {advice}")
            if self.gpu_devices:
                with error_context(name):
                    self._check_gpu(offered=offers_gpu)
        except Exception as error:
            info["problem"] = first_line(error)
        return info

    def _check_gpu(self, *, offered: bool) -> None:
        check_driver()
        if offered and not gpu_count():
            require(
                self.gpu_devices == {"auto"},
                f"it offers the resource {GPU}, but torch finds none there; check its driver and its torch",
            )
        elif offered:
            for models in self.models:
                for device, group in group_by_device(models).items():
                    if device != "cpu":
                        check_fit_on_gpus(group, device, workers_per_gpu())


def installed_versions(plugin_modules: Sequence[str]) -> dict[str, str]:
    """Returns what must match on driver and worker. The first mismatch is shown, so hashes are last."""
    return {
        "memhorizon": VERSION,
        "Python": ".".join(platform.python_version_tuple()[:2]),
        **library_versions(),
        "memhorizon's code": code_version() + source_version("backends/worker/*.py"),
        **{f"the plug-in {name}": _source_hash(name) for name in plugin_modules},
    }


@functools.cache  # a long-lived worker keeps running the code that it first imported
def _source_hash(module: str) -> str:
    try:
        importlib.import_module(module)
    except ImportError:
        return "missing"
    return plugin_code_version(module)
