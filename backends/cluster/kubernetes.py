"""A Dask cluster that the Kubernetes operator starts. It needs the extra [kubernetes]."""

import asyncio
import copy
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import kr8s.asyncio
from dask_kubernetes.operator import KubeCluster, make_cluster_spec

from memhorizon.backends.cluster.worker_pool import Cluster, worker_arguments
from memhorizon.core.errors import ServiceError, first_line
from memhorizon.core.suite.yaml_file import parse_yaml

_DELETE_SECONDS = 60
_STATUS_SECONDS = 10


class BoundedKubeCluster(KubeCluster):  # type: ignore[misc]
    """A KubeCluster that waits only so long for its scheduler, and is deleted if that does not start."""

    def __init__(self, wait: float, **options: Any) -> None:
        self._wait, self._is_ours = wait, False
        try:
            super().__init__(**options)
        except BaseException as error:
            try:
                if self._is_ours:
                    self.sync(self._close, timeout=_DELETE_SECONDS, callback_timeout=2 * _DELETE_SECONDS)
            except Exception as failure:
                raise ServiceError(
                    f"{first_line(error)}; it could not be deleted ({first_line(failure)}), "
                    f"so run `kubectl delete daskcluster {self.name}`"
                ) from error
            raise

    async def _create_cluster(self) -> None:
        self._is_ours = True  # and not one of that name that was there before
        await super()._create_cluster()

    async def _start(self) -> None:
        try:
            async with asyncio.timeout(self._wait) as limit:
                await super()._start()
        except TimeoutError:
            if not limit.expired():
                raise
            reason = "its pod was not found"
            with suppress(Exception):
                reason = await asyncio.wait_for(self._describe_scheduler(), _STATUS_SECONDS)
            raise ServiceError(f"its scheduler was not ready after {self._wait:g} s: {reason}") from None

    async def _describe_scheduler(self) -> str:
        labels = f"dask.org/component=scheduler,dask.org/cluster-name={self.name}"
        pods = kr8s.asyncio.get("pods", namespace=self.namespace, label_selector=labels)
        status = [pod.raw["status"] async for pod in pods][-1]
        waiting = (each["state"].get("waiting") for each in status.get("containerStatuses", ()))
        unmet = (each for each in status.get("conditions", ()) if each["status"] != "True")
        cause: Mapping[str, str] = next(filter(None, [*waiting, *unmet]), {})
        details = ": ".join(filter(None, map(cause.get, ("reason", "message"))))
        return f"its pod is {status['phase']}" + (f" ({details})" if details else "")


@contextmanager
def start_cluster(options: Mapping[str, Any], workers: int, wait: float) -> Iterator[Cluster]:
    with BoundedKubeCluster(wait, **options) as cluster:
        yield Cluster(cluster, workers, wait, advice=lambda: "see their pods' events and logs")


def missing_options(given: Mapping[str, Any]) -> list[str]:
    return [] if {"image", "custom_cluster_spec"} & given.keys() else ["image"]


def kubernetes_options(given: Mapping[str, Any], workers: int, gpus: bool, wait: float) -> dict[str, Any]:
    # The operator removes a cluster whose driver was killed once it has been idle this long.
    options = {"name": f"memhorizon-{uuid4().hex[:8]}", "idle_timeout": round(wait), "quiet": True, **given}
    if custom := options.get("custom_cluster_spec"):
        spec = parse_yaml(Path(custom).read_bytes()) if isinstance(custom, str) else copy.deepcopy(custom)
        spec["spec"].setdefault("idleTimeout", options["idle_timeout"])
        return options | {"custom_cluster_spec": spec}

    # KubeCluster would apply Dask's configuration only to a spec that it makes itself.
    site = {
        key: dask.config.get(f"kubernetes.{key}", None) for key in ("resources", "scheduler_service_type")
    }
    known = inspect.signature(make_cluster_spec).parameters
    arguments = {key: value for key, value in (site | options).items() if key in known and value is not None}
    variables = [*_variables(dask.config.get("kubernetes.env", None)), *_variables(options.get("env"))]
    arguments |= {
        "env": list({each["name"]: each for each in variables}.values()),
        "n_workers": workers,
        "worker_command": ["dask", "worker", *worker_arguments(gpu=gpus)],
    }
    spec = make_cluster_spec(**arguments)
    # The operator's default is a program that Dask no longer installs.
    (scheduler,) = spec["spec"]["scheduler"]["spec"]["containers"]
    if scheduler["args"][0] == "dask-scheduler":
        scheduler["args"][:1] = ["dask", "scheduler"]
    if gpus:  # given as `resources`, it would go to the scheduler too
        (worker,) = spec["spec"]["worker"]["spec"]["containers"]
        resources = worker["resources"] or {}
        worker["resources"] = resources | {"limits": {"nvidia.com/gpu": "1"} | resources.get("limits", {})}
    return options | {"custom_cluster_spec": spec}


def _variables(env: Any) -> list[dict[str, Any]]:
    if isinstance(env, dict):
        return [{"name": name, "value": str(value)} for name, value in env.items()]
    return list(env or ())
