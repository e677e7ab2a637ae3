"""Slurm's job script under a site's settings, and a cluster whose sbatch is a stand-in."""

import io
import logging
import os
import shlex
import signal
import socket
from contextlib import suppress
from importlib.metadata import entry_points

import dask
import pytest
import yaml
from dask_jobqueue import SLURMCluster

from memhorizon.backends.cluster.managed import ClusterFile
from memhorizon.backends.cluster.worker_pool import connect_pool
from memhorizon.core.errors import ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.run.progress import ProgressListener
from tests.flows.commands import eventually

SIZE = {"cores": 2, "memory": "4GB"}
LOOPBACK = socket.if_indextoname(1)


@pytest.fixture
def home(tmp_path):
    (home := Home(tmp_path / "home")).create()
    return home


def read(home, options, **settings):
    (path := home.path / "cluster.yaml").write_text(yaml.safe_dump({"slurm": options} | settings))
    return ClusterFile.read(str(path))


def script(home, site, given, **settings):
    """Returns the lines of the job's script, and the worker's options as `dask worker` parses them."""
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}):
        options = read(home, given, **settings).slurm_options(home)
        with SLURMCluster(**options | {"n_workers": 0}) as cluster:
            lines = cluster.job_script().strip().splitlines()
            assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
    words = shlex.split(lines[-1])
    worker = entry_points(group="dask_cli")["worker"].load()
    return lines, worker.make_context(
        "worker", words[words.index("distributed.cli.dask_worker") + 1 :]
    ).params


def test_the_site_s_settings_are_kept_beside_ours_and_the_file_s(home):
    site = SIZE | {
        "job-script-prologue": ["module load cuda", "export OMP_NUM_THREADS=1"],
        "job-extra-directives": ["--qos=long"],
        "worker-extra-args": ["--worker-port", "9000:9100", "--nthreads", "8"],
        "log-directory": str(home.path / "site-logs"),
        "scheduler-options": {"idle_timeout": "1h"},
    }
    lines, worker = script(
        home, site, {"job_script_prologue": "source env", "job_extra_directives": ["-C a100"]}
    )
    assert lines[-5:-1] == [
        "module load cuda",
        "export OMP_NUM_THREADS=1",
        "export OMP_NUM_THREADS=2 MKL_NUM_THREADS=2",
        "source env",
    ]
    assert {"#SBATCH --qos=long", "#SBATCH -C a100", "#SBATCH --gres=gpu:1"} <= set(lines)
    assert any("site-logs" in line for line in lines)
    assert (worker["worker_port"], worker["nthreads"], worker["host"]) == ("9000:9100", 1, "127.0.0.1")
    with dask.config.set({"jobqueue.slurm.scheduler-options": {"port": 9}}):
        assert read(home, SIZE).slurm_options(home)["scheduler_options"]["port"] == 9


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_site_s_settings_under_their_older_names_are_kept(home):
    lines, _ = script(home, {"env-extra": ["module load cuda"], "job-extra": ["--qos=long"]}, SIZE)
    assert {"module load cuda", "#SBATCH --qos=long"} <= set(lines)


@pytest.mark.parametrize(
    ("site", "given", "gpus", "expected"),
    [
        (["--gres=gpu:a100:1"], {}, True, ["--gres=gpu:a100:1"]),
        ([], {"job_extra_directives": ["--gpus-per-task=1"]}, True, ["--gpus-per-task=1"]),
        (["--gres=tmp:50G"], {}, True, ["--gres=gpu:1,tmp:50G"]),
        ([], {"job_extra_directives": ["-C gpu"], "job_directives_skip": ["--gres"]}, True, ["-C gpu"]),
        (["--gres=gpu:1"], {"job_extra_directives": ["--gres=tmp:5G"]}, True, ["--gres=gpu:1,tmp:5G"]),
        (["--gres tmp:5G"], {"job_extra_directives": ["--gres=gpu:h:2"]}, True, ["--gres=tmp:5G,gpu:h:2"]),
        (["--gres=gpu:1"], {"job_extra_directives": ["--gres=gpu:h:2"]}, True, ["--gres=gpu:h:2"]),
        (["--gres=gpumem:20g"], {}, True, ["--gres=gpu:1,gpumem:20g"]),
        (["--qos=long"], {}, False, ["--qos=long"]),
    ],
)
def test_a_gpu_is_asked_for_once(home, site, given, gpus, expected):
    with dask.config.set({"jobqueue.slurm.job-extra-directives": site}):
        assert read(home, SIZE | given, gpus=gpus).slurm_options(home)["job_extra_directives"] == expected


@pytest.mark.parametrize(
    ("site", "given"),
    [
        ({"interface": LOOPBACK}, {}),
        ({"scheduler-options": {"interface": LOOPBACK}}, {}),
        ({"worker-extra-args": [f"--interface {LOOPBACK}"]}, {}),
        ({}, {"interface": LOOPBACK}),
        ({}, {"scheduler_options": {"interface": LOOPBACK}}),
        ({"interface": LOOPBACK}, {"scheduler_options": {"host": "127.0.0.1"}}),
        ({"scheduler-options": {"host": "127.0.0.1"}}, {"scheduler_options": {"interface": LOOPBACK}}),
    ],
)
def test_no_host_is_added_beside_an_interface(home, site, given):
    _, worker = script(home, site, SIZE | given)
    assert worker["host"] is None


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Puts an sbatch and an squeue with these bodies on the path, and a scancel that only notes its job."""

    def install(sbatch, squeue=""):
        scancel = f'echo "$1" >> "{tmp_path}/cancelled"'
        for name, body in (("sbatch", sbatch), ("squeue", squeue), ("scancel", scancel)):
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


def test_a_job_that_sbatch_refuses_stops_the_run_at_once(home, slurm):
    slurm("echo 'sbatch: error: invalid partition specified: gpus' >&2; exit 1")
    with pytest.raises(ServiceError, match="invalid partition specified: gpus"), read(home, SIZE).start(home):
        pass
    assert not list(home.path.glob(".dask-jobqueue*"))


def test_a_job_that_sbatch_refuses_logs_no_traceback(home, slurm, caplog):
    slurm("echo 'sbatch: error: Invalid generic resource (gres) specification' >&2; exit 1")
    with pytest.raises(ServiceError, match="gres"), read(home, SIZE, workers=2).start(home):
        pass
    assert not [record.getMessage() for record in caplog.records if record.exc_info]


@pytest.mark.parametrize(("given", "shown"), [({}, False), ({"silence_logs": "error"}, True)])
def test_the_scheduler_s_log_stays_off_the_terminal_unless_asked_for(home, slurm, monkeypatch, given, shown):
    slurm("echo Submitted batch job 7")
    terminal = io.StringIO()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [logging.StreamHandler(terminal)])
    with read(home, SIZE | given).start(home):
        logging.getLogger("distributed.scheduler").critical("Closed comm")  # as when the driver disconnects
    assert ("Closed comm" in terminal.getvalue()) == shown


def test_workers_that_never_come_are_cancelled_with_advice(home, slurm, tmp_path):
    slurm(f'ls -A "{home.path}" > "{tmp_path}/seen"; echo Submitted batch job 7')
    with (
        pytest.raises(ServiceError, match=r"after 0\.5 s; .*logs.* unless you give interface"),
        read(home, SIZE, wait=0.5).start(home) as cluster,
        connect_pool(cluster, [], ProgressListener()),
    ):
        pass
    assert set((tmp_path / "cancelled").read_text().split()) == {"7"}
    assert ".dask-jobqueue.worker.key" in (tmp_path / "seen").read_text()
    assert not list(home.path.glob(".dask-jobqueue*"))


def test_slurm_s_reason_is_given_for_jobs_that_stay_pending(home, slurm):
    slurm("echo Submitted batch job 7", squeue='[ "$4" = --jobs=7 ] && echo PartitionConfig')
    with (
        pytest.raises(ServiceError, match="pending, and its reason is PartitionConfig"),
        read(home, SIZE, wait=0.5).start(home) as cluster,
        connect_pool(cluster, [], ProgressListener()),
    ):
        pass


@pytest.mark.slow
def test_a_worker_that_reaches_its_walltime_is_replaced(home, slurm, tmp_path):
    started = tmp_path / "started"
    slurm(
        f'cp "$1" "{tmp_path}/$$"; setsid bash "{tmp_path}/$$" >/dev/null 2>&1 & echo $! | tee -a "{started}"'
    )
    try:
        with (
            dask.config.set({"distributed.deploy.lost-worker-timeout": "100ms"}),
            read(home, SIZE, gpus=False, wait=200).start(home) as cluster,
            connect_pool(cluster, [], ProgressListener()) as pool,
        ):
            first = set(pool.workers)
            os.killpg(int(started.read_text()), signal.SIGTERM)
            eventually(lambda: pool.refresh() - first, seconds=200)
            assert len(started.read_text().split()) == 2
    finally:
        for job in map(int, started.read_text().split()):
            with suppress(OSError):
                os.killpg(job, signal.SIGKILL)
