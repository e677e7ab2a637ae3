"""A Dask cluster under Slurm. Its options are the site's, then ours, then those of the cluster file.

dask-jobqueue takes a setting from Dask's configuration only where the option is unset. Whatever is set here
therefore has to include the site's.
"""

import logging
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed.core import Status

from memhorizon.backends.cluster.worker_pool import Cluster, worker_arguments
from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.core.run.home import Home

# The options that are lists, each with the older name that dask-jobqueue still reads.
_LISTS = {
    "job_script_prologue": "env_extra",
    "job_extra_directives": "job_extra",
    "worker_extra_args": "extra",
    "job_directives_skip": "header_skip",
}
_ADDRESS_OPTIONS = {"host", "interface"}  # the scheduler takes only one of them
_GPU_REQUEST = re.compile(r"(^|\s)(--gpus|-G|--(gres|tres-per-task)[= ]\S*\bgpu\b)")
_GRES = re.compile(r"(?:^|\s)--gres[= ][\"']?([^\s\"']+)[\"']?")
_WORKER_ADDRESS = re.compile(r"(^|\s)--(host|interface|listen-address)\b")


class _Job(SLURMJob):
    async def close(self) -> None:
        await super().close()  # type: ignore[no-untyped-call]
        self.status = Status.closed  # or a job that sbatch refused keeps the cluster from closing


@contextmanager
def start_cluster(options: Mapping[str, Any], workers: int, wait: float) -> Iterator[Cluster]:
    async def submit() -> None:
        for _ in range(workers):  # not `scale`, which would log a refusal as a traceback
            cluster.worker_spec.update(cluster.new_worker_spec())
        await cluster  # which submits the jobs, and raises what sbatch says

    def advice() -> str:
        if reasons := _why_pending([job.job_id for job in cluster.workers.values() if job.job_id]):
            return f"Slurm keeps their jobs pending, and its reason is {reasons}"
        text = f"see their logs in {options['log_directory']}"
        if options["scheduler_options"].get("host") == LOOPBACK:
            text += ". Workers on other nodes cannot reach the scheduler unless you give interface"
        return text

    with SLURMCluster(**{**options, "n_workers": 0, "job_cls": _Job}) as cluster:
        try:
            cluster.sync(submit)
            # Scaling to the same size submits again the jobs that have ended, as at their walltime.
            yield Cluster(cluster, workers, wait, advice=advice, replenish=lambda: cluster.scale(workers))
        finally:
            for name in ("ca_file", "cert", "key"):  # the workers' TLS files must not outlast the run
                if file := getattr(cluster, f"_job_{name}", None):
                    file.close()


def _why_pending(jobs: Sequence[str]) -> str:
    command = ["squeue", "--noheader", "--states=PENDING", "--format=%r", f"--jobs={','.join(jobs)}"]
    with suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
        return ", ".join(dict.fromkeys(listed.splitlines()))
    return ""


def missing_options(given: Mapping[str, Any]) -> list[str]:
    return [option for option in ("cores", "memory") if not _setting(given, option)]


def _site_setting(given: Mapping[str, Any], option: str) -> Any:
    return dask.config.get(f"jobqueue.{given.get('config_name') or 'slurm'}.{option}", None)


def _setting(given: Mapping[str, Any], option: str) -> Any:
    return given.get(option) or _site_setting(given, option)


def slurm_options(given: Mapping[str, Any], workers: int, gpus: bool, home: Home) -> dict[str, Any]:
    site = {
        new: _as_list(_site_setting(given, new) or _site_setting(given, old)) for new, old in _LISTS.items()
    }
    own = {new: _as_list(given.get(new) or given.get(old)) for new, old in _LISTS.items()}
    cores, scheduler = _setting(given, "cores"), _scheduler_options(given)

    skipped = site["job_directives_skip"] + own["job_directives_skip"]
    directives = list(dict.fromkeys(site["job_extra_directives"] + own["job_extra_directives"]))
    skips_gpu = any(skip in "#SBATCH --gres=gpu:1" for skip in skipped)
    directives = _with_one_gres(directives)
    if gpus and not skips_gpu and not any(map(_GPU_REQUEST.search, directives)):
        directives = _with_one_gres(["--gres=gpu:1", *directives])

    arguments = [*site["worker_extra_args"], *worker_arguments(gpu=gpus), "--no-dashboard"]
    arguments += [*own["worker_extra_args"], "--dashboard-address", f"{LOOPBACK}:0"]
    has_address = _setting(given, "interface") or _WORKER_ADDRESS.search(" ".join(arguments))
    if scheduler.get("host") == LOOPBACK and not has_address:
        arguments += ["--host", LOOPBACK]

    defaults = {
        "name": "memhorizon",
        "job_name": "memhorizon",
        "security": True,  # certificates for this run alone
        "silence_logs": logging.CRITICAL + 1,  # the scheduler shares the driver's terminal
        "log_directory": _site_setting(given, "log_directory") or str(home.logs),
        "shared_temp_directory": _site_setting(given, "shared_temp_directory") or str(home.path),
    }
    threads = f"export OMP_NUM_THREADS={cores} MKL_NUM_THREADS={cores}"
    return {**defaults, **given} | {
        "n_workers": workers,
        "processes": 1,
        "scheduler_options": scheduler,
        "job_script_prologue": [*site["job_script_prologue"], threads, *own["job_script_prologue"]],
        "job_extra_directives": directives,
        "job_directives_skip": skipped,
        "worker_extra_args": arguments,
    }


def _scheduler_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The scheduler listens where the cluster file says, or else where the site does, or else on loopback."""
    site, own = dict(_site_setting(given, "scheduler_options") or {}), given.get("scheduler_options") or {}
    if given.get("interface") or _ADDRESS_OPTIONS & own.keys():
        site = {key: value for key, value in site.items() if key not in _ADDRESS_OPTIONS}
    options = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0", **site, **own}
    options = {key: value for key, value in options.items() if value or key not in _ADDRESS_OPTIONS}
    if _ADDRESS_OPTIONS & options.keys() or _setting(given, "interface"):
        return options
    return options | {"host": LOOPBACK}


def _with_one_gres(directives: Sequence[str]) -> list[str]:
    """Joins all --gres options, since one would replace another. For each resource, the last stands."""
    requests = (each for line in directives for value in _GRES.findall(line) for each in value.split(","))
    resources = {request.partition(":")[0]: request for request in requests}
    others = [rest for line in directives if (rest := _GRES.sub("", line).strip())]
    return [*others, f"--gres={','.join(resources.values())}"] if resources else others


def _as_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [str(item) for item in value or ()]
