"""The Dask worker plug-in that checks a worker for a run, and keeps its models loaded between jobs."""

import asyncio
import functools
import importlib
import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import TypedDict

import httpx
from distributed import Scheduler, SchedulerPlugin, Status, Worker, WorkerPlugin, get_worker

from memhorizon.backends.capacity import group_by_device, loaded_together
from memhorizon.backends.hardware import describe_hardware
from memhorizon.backends.http_proxy import bypass_proxies
from memhorizon.backends.models.devices import check_driver, check_fit, gpu_bytes, gpu_count
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.errors import ServiceError, error_context, first_line, require
from memhorizon.core.run.job import Workload, required_devices
from memhorizon.core.run.plugin_versions import plugin_code_version
from memhorizon.core.run.versions import VERSION, code_version, library_versions
from memhorizon.core.suite.endpoint import Endpoint

GPU = "GPU"  # the Dask resource that a local model's jobs ask for
_MODEL_CACHE = "memhorizon-models"


class WorkerInfo(TypedDict):
    """What a worker's check found."""

    machine: str
    gpus: tuple[str, ...]  # the names of those that torch can use
    problem: str | None
    is_outage: bool  # whether the problem is a service that is away, and not the worker's set-up


class MemhorizonPlugin(WorkerPlugin):
    """Checks each worker as it joins. Those that pass offer the resource `name`, which every job asks for."""

    def __init__(self, name: str, work: Sequence[Workload], prefect_url: str | None) -> None:
        self.name = name
        self.prefect_url = prefect_url
        self.gpu_devices = required_devices(*work) - {"cpu"}
        self.models = loaded_together(work)
        # A class from the user's script is pickled by value, so the worker needs no copy of it.
        modules = {cls.__module__ for each in work for cls in each.classes}
        self.modules = sorted(m for m in modules if m.partition(".")[0] not in ("memhorizon", "__main__"))
        endpoints = {model for each in work for model in each.models if isinstance(model, Endpoint)}
        self.key_variables = {spec.key_variable or "" for spec in endpoints if spec.key() or spec.key_env}
        self.versions = installed_versions(self.modules)

    async def setup(self, worker: Worker) -> None:
        info = WorkerInfo(machine="", gpus=(), problem=None, is_outage=False)
        try:
            info["machine"], info["gpus"] = await asyncio.to_thread(describe_hardware)
            await asyncio.to_thread(self._check, worker)
        except Exception as error:
            info["problem"], info["is_outage"] = first_line(error), isinstance(error, ServiceError)
        await worker.scheduler.set_metadata(keys=[self.name, worker.address], value=info)
        if info["problem"] is None:
            # Runs that share the worker share one cache, so that the GPU never holds a model for each.
            worker.extensions.setdefault(_MODEL_CACHE, ModelCache())
            await worker.set_resources(**{self.name: 1})
            # The scheduler places waiting jobs when a worker resumes, but not when it gains a resource.
            status, worker.status = worker.status, Status.paused
            worker.status = status

    def _check(self, worker: Worker) -> None:
        name, threads = f"the worker {worker.address}", worker.state.nthreads
        # Jobs share the worker's model and its meters, and time themselves.
        require(threads == 1, f"{name} runs {threads} jobs at once; start it with --nthreads 1")
        for package, there in installed_versions(self.modules).items():
            here = self.versions.get(package)
            require(
                there == here,
                f"{package} is {there} on {name} and {here} here; install the same there, and start it again",
            )
        unset = sorted(key for key in self.key_variables if not os.environ.get(key, "").strip())
        require(not unset, f"{name} lacks the key in {', '.join(unset)}; export it there")
        if self.prefect_url and (reason := _why_unreachable(self.prefect_url)):
            raise ServiceError(
                f"{name} cannot reach Prefect at {self.prefect_url} ({reason}); "
                "set PREFECT_API_URL to a server that all workers can reach"
            )
        if self.gpu_devices:
            with error_context(name):
                self._check_gpu(offered=GPU in worker.state.total_resources)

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
                        check_fit(group, gpu_bytes(device), "its GPU")


class RemoveOnDisconnect(SchedulerPlugin):
    """Takes the worker plug-in `name` off a cluster that outlives the run, even if the driver is killed."""

    def __init__(self, name: str, driver_client: str) -> None:
        self.name = name
        self.driver_client = driver_client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.driver_client:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def worker_model_cache() -> ModelCache:
    """Returns the model cache of the worker on which this task runs."""
    cache: ModelCache = get_worker().extensions[_MODEL_CACHE]
    return cache


def installed_versions(plugin_modules: Sequence[str]) -> dict[str, str]:
    """Returns what must match on driver and worker. The first mismatch is shown, so hashes are last."""
    return {
        "memhorizon": VERSION,
        "Python": ".".join(platform.python_version_tuple()[:2]),
        **{name: version(name) for name in ("prefect", "prefect-dask")},
        **library_versions(),
        "memhorizon's code": code_version(),
        **{f"the plug-in {name}": _source_hash(name) for name in plugin_modules},
    }


def _why_unreachable(prefect_url: str) -> str | None:
    bypass_proxies()
    try:
        status = httpx.get(f"{prefect_url}/health", timeout=10, follow_redirects=True).status_code
    except httpx.HTTPError as error:
        return first_line(error)
    return None if status in (200, 401, 403) else f"HTTP {status}"  # the last two only ask for a key


@functools.cache  # a long-lived worker keeps running the code that it first imported
def _source_hash(module: str) -> str:
    try:
        importlib.import_module(module)
    except ImportError:
        return "missing"
    return plugin_code_version(module)
