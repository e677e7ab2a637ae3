"""A scheduler and workers that are started apart from the driver."""

import json
import os
import time
from collections import deque
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import yaml
from distributed import Client
from prefect import flow

from memhorizon.backends import warehouse
from memhorizon.backends.cluster import worker_pool
from memhorizon.backends.cluster.child_process import free_port, python_module
from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.cluster.worker_pool import Cluster
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.models.files import locate_model
from memhorizon.backends.orchestration.dispatcher import Dispatcher
from memhorizon.backends.orchestration.steps import flow_settings, job_threads, step
from memhorizon.backends.worker import checks
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.run.progress import ProgressListener
from memhorizon.core.suite.limits import JobBounds
from memhorizon.core.suite.model import ModelFiles, ModelSpec
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from tests.flows.commands import HOME, ROOT, command, eventually
from tests.server import serving

QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def worker(folder, address, name, options):
    arguments = ["distributed.cli.dask_worker", address, "--host", "127.0.0.1", "--name", name]
    arguments += ["--local-directory", str(folder), *QUIET, *options.split()]
    return python_module(f"Worker {name}", arguments, {"PYTHONPATH": ROOT}, folder)


@contextmanager
def cluster(folder, *workers):
    address = f"tcp://127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        arguments = ["distributed.cli.dask_scheduler", "--host", address, *QUIET]
        stack.enter_context(python_module("Scheduler", arguments, {"PYTHONPATH": ROOT}, folder))
        for index, options in enumerate(workers):
            stack.enter_context(worker(folder, address, str(index), options))
        with Client(address, timeout=120, set_as_default=False) as client:
            eventually(lambda: len(client.nthreads()) == len(workers))
            yield address, client


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    workers = ("--nthreads 1 --resources GPU=1", "--nthreads 1")
    with cluster(tmp_path_factory.mktemp("cluster"), *workers) as found:
        yield found


def require_workers(address, suite):
    jobs = make_plan(load_suite(suite)).jobs
    with worker_pool.connect_pool(Cluster(address, 0, 0), jobs, ProgressListener()):
        pass


@pytest.mark.slow
def test_a_run_gives_the_local_answers_and_only_model_jobs_wait_for_the_gpu(two_workers, suite, tmp_path):
    address, client = two_workers
    with serving() as server:
        suite["model"] = [suite["model"], {"name": "m", "url": server.url, "tokenizer": suite["model"]}]
        suite["benchmarks"][0]["threeh"] |= {"tracks": ["access"]}
        suite["benchmarks"].append({"threeh": {"tracks": ["utility"], "distances": [2], "samples": 2}})
        suite["systems"] = ["retrieval"]
        suite["budget"]["window"] = 128
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
        code, output = command(tmp_path, "run", "suite.yaml", "--scheduler", address)
    assert code == 0, output

    def rows(sql):
        return [tuple(row.values()) for row in warehouse.query(Home(tmp_path / HOME), sql).to_pylist()]

    jobs = [job for job in make_plan(load_suite(suite)).jobs if job.info.model_revision]
    local = [(job.info.system, s.sample_id, s.answer) for job in jobs for s in run_job(job).samples]
    assert sorted(rows("SELECT system, sample_id, answer FROM samples WHERE model NOT LIKE 'm(%'")) == sorted(
        local
    )
    workers = client.run(lambda dask_worker: (int(dask_worker.name), __import__("os").getpid())).values()
    pids = {number: psutil.Process(pid).children()[0].pid for number, pid in workers}
    ran = rows("SELECT DISTINCT model LIKE 'm(%', split_part(worker, ':', 2)::INT FROM jobs")
    assert {pid for endpoint, pid in ran if not endpoint} == {pids[0]}
    assert (True, pids[1]) in ran


@dataclass(frozen=True)
class Work:
    number: int
    files: ModelFiles | None = None
    models: tuple = ()
    classes = ()

    def __reduce__(self):  # the workers cannot import this module under pytest's name for it
        work = SimpleNamespace(**vars(self))
        located = lambda locate: SimpleNamespace(**vars(work) | {"files": work.files and locate(work.files)})  # noqa: E731
        return SimpleNamespace, (), {"with_files": located}


def submit_all(address, home, function, works, notes=None, meanwhile=lambda: None):
    """Returns the result of `function` on each work, by its number, through a real flow."""

    @flow(task_runner=job_threads())
    def submitting():
        task = step(lambda call: call.run())
        with Dispatcher(
            pool, Gateway([]), lambda work, _: function(work), JobBounds(), lambda _, call: task.submit(call)
        ) as dispatcher:
            return {work.number: result for work, result in dispatcher.results([deque(works)])}

    progress = ProgressListener()
    progress.note = [].append if notes is None else notes.append
    with (
        worker_pool.connect_pool(Cluster(address, 0, 2), works, progress) as pool,
        flow_settings(os.environ["PREFECT_API_URL"], home),
    ):
        meanwhile()
        return submitting()


def test_each_worker_has_one_task_at_a_time_and_a_failure_stops_no_other(two_workers, shared_prefect):
    def count_tasks(work):
        start = time.time()
        time.sleep(0.3)
        assert work.number != 2, "not this one"
        return os.getppid(), (start, time.time())

    results = submit_all(two_workers[0], shared_prefect, count_tasks, [Work(n) for n in range(6)])
    assert "not this one" in results.pop(2).error and len(results) == 5
    assert len({worker for worker, _ in results.values()}) == 2
    spans = [span for _, span in results.values()]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 2


def test_a_scheduler_s_workers_describe_their_hardware_as_their_results_do(two_workers, suite):
    recorded = run_job(make_plan(load_suite(suite)).jobs[0]).hardware
    with worker_pool.connect_pool(Cluster(two_workers[0], 0, 2), [], ProgressListener()) as pool:
        eventually(lambda: len(pool.refresh()) == 2)
        assert [each.machine for each in Placement(two_workers[0]).hardware(lambda: pool)] == [recorded] * 2
    assert [each.machine for each in Placement().hardware(None)] == [recorded]
    assert Placement(cluster="slurm.yaml").hardware(None) == []


def test_a_driver_that_vanishes_leaves_no_plug_in_on_the_scheduler(two_workers):
    address, client = two_workers

    def plugins():
        names = client.run_on_scheduler(
            lambda dask_scheduler: [*dask_scheduler.worker_plugins, *dask_scheduler.plugins]
        )
        return [name for name in names if name.startswith("memhorizon")]

    with worker_pool.connect_pool(Cluster(address, 0, 2), [], ProgressListener()) as pool:
        assert plugins().count(pool.name) == 2
        pool.client.loop.add_callback(pool.client.scheduler_comm.comm.abort)
        eventually(lambda: not plugins(), seconds=30)


def test_a_folder_that_a_worker_lacks_is_copied_to_it(two_workers, model_folder, monkeypatch, shared_prefect):
    def location(work):
        return Path(work.files.location)

    files = locate_model(str(model_folder), None, Path())
    assert submit_all(two_workers[0], shared_prefect, location, [Work(0, files)]) == {0: model_folder}
    monkeypatch.chdir(model_folder.parent)  # so that the relative path leads nowhere on the worker
    monkeypatch.setattr("memhorizon.backends.cluster.model_upload._CHUNK_BYTES", 100_000)
    relative = replace(files, location=model_folder.name)
    works = [Work(0, relative), Work(1, replace(relative, revision="another"))]
    results = submit_all(two_workers[0], shared_prefect, location, works)
    assert results[0] != model_folder
    assert (results[0] / "model.safetensors").read_bytes() == (
        model_folder / "model.safetensors"
    ).read_bytes()
    assert "has changed" in results[1].error


@pytest.mark.slow
def test_a_late_worker_that_fails_its_check_gets_no_task(tmp_path, shared_prefect):
    def parent(work):
        time.sleep(0.3)
        return os.getppid()

    with cluster(tmp_path, "--nthreads 1") as (address, client), ExitStack() as stack:

        def join():
            stack.enter_context(worker(tmp_path, address, "late", "--nthreads 2"))
            eventually(lambda: any(len(each) == 2 for each in client.get_metadata([]).values()))

        notes, works = [], [Work(n) for n in range(4)]
        first = set(client.run(os.getpid).values())
        assert set(submit_all(address, shared_prefect, parent, works, notes, join).values()) == first
    assert len(notes) == 1 and "runs 2 jobs at once" in notes[0]


@pytest.mark.slow
def test_a_run_whose_last_worker_dies_stops_after_its_wait(tmp_path, shared_prefect):
    def die(work):
        os.kill(os.getppid(), 9)
        time.sleep(60)

    with (
        cluster(tmp_path, "--nthreads 1 --no-nanny") as (address, _),
        pytest.raises(ServiceError, match="for 2 s there has been no worker"),
    ):
        submit_all(address, shared_prefect, die, [Work(0)])


@pytest.mark.slow
def test_cpu_tasks_go_on_when_the_last_gpu_worker_dies(tmp_path, shared_prefect):
    def die_on_a_gpu(work):
        if work.models:
            os.kill(os.getppid(), 9)
        time.sleep(1)
        (tmp_path / f"done-{work.number}").touch()

    works = [Work(0, models=(ModelSpec(name="m"),)), *(Work(n) for n in range(1, 6))]
    with (
        cluster(tmp_path, "--nthreads 1 --no-nanny --resources GPU=1", "--nthreads 1") as (address, _),
        pytest.raises(ServiceError, match="for 2 s there has been no worker"),
    ):
        submit_all(address, shared_prefect, die_on_a_gpu, works)
    assert len(list(tmp_path.glob("done-*"))) == 5


def test_what_is_wrong_with_a_worker_is_said(two_workers, suite, monkeypatch):
    address, _ = two_workers
    installed = checks.installed_versions
    monkeypatch.setattr(checks, "installed_versions", lambda names: installed(names) | {"torch": "1.0"})
    with pytest.raises(InputError, match=r"torch is \S+ on the worker .* and 1.0 here"):
        require_workers(address, suite)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workers", "message"),
    [([], "has no workers"), (["--nthreads 2"], "--nthreads 1"), (["--nthreads 1"], "--resources GPU=1")],
)
def test_a_cluster_that_would_hang_is_refused(tmp_path, suite, workers, message, monkeypatch):
    monkeypatch.setattr(worker_pool, "_CONNECT_SECONDS", 2)
    with cluster(tmp_path, *workers) as (address, _), pytest.raises(InputError, match=message):
        require_workers(address, suite | {"model": {"name": suite["model"], "device": "cuda"}})


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_process_fails_alone(suite, tmp_path):
    suite["systems"] = ["sinks", "tests.plugins:Fatal"]
    suite["benchmarks"][0]["threeh"] |= {"tracks": ["access"]}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    code, output = command(tmp_path, "run", "suite.yaml")
    assert code == 1 and "has died or left" not in output, output
    assert "Fatal failed on threeh/access: its process was killed" in output and "each of 3 tries" in output
    found = warehouse.query(
        Home(tmp_path / HOME), "SELECT system, status, horizon FROM horizons WHERE headline"
    )
    assert {"system": "tests.plugins:Fatal", "status": "missing", "horizon": None} in found.to_pylist()
    assert warehouse.query(Home(tmp_path / HOME), "FROM jobs WHERE status = 'finished'").num_rows == 2
