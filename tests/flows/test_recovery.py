"""Nothing lost and nothing twice. All but the first test run jobs in this process, in place of Dask."""

import errno
import hashlib
import json
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import duckdb
import pytest

import memhorizon
from benchmarks import faults
from memhorizon.backends import warehouse
from memhorizon.backends.cluster.child_process import free_port, python_module
from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.cluster.servers import Server, without_docker
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.backends.tracking import connection, outbox
from memhorizon.backends.tracking.suite_run import SuiteRun
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import JobFailure
from memhorizon.flows.report import PageRefresher, report
from memhorizon.tasks import recorder
from memhorizon.tasks.job import run_job
from tests.datafiles import longmemeval, write
from tests.flows.commands import ROOT, holding
from tests.server import completion, serving

JOBS = 9
MODELS = ModelCache()


@pytest.mark.slow
def test_kills_at_random_points_change_no_sample(tmp_path, model_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ROOT)
    plan = ["driver, starting", "worker", "driver, running", "worker"]
    made, problems = faults.trial(tmp_path, faults.suite_of(str(model_folder), seeds=4), plan, seed=1000)
    assert (made.total(), problems) == (4, [])
    with closing(sqlite3.connect(tmp_path / "disturbed" / "prefect" / "prefect.db")) as db:
        assert sorted(db.execute("SELECT state_type FROM flow_run")) == [("COMPLETED",), ("CRASHED",)]


@pytest.fixture
def ran(monkeypatch, shared_prefect):
    """The jobs that were run. `ran.before[n]` is called before the n-th, and may return its failure."""

    class Ran(list):
        pass

    found, lock = Ran(), threading.Lock()
    found.before = {}

    def here(run, jobs, recorder, driver):
        for job in jobs:
            recorder.has_room()
            failure = found.before.pop(len(found), lambda: None)()
            found.append(job.info.job_key)
            with lock:
                recorder.add(job, failure or run_job(job, MODELS))

    monkeypatch.setattr("memhorizon.flows.run.run_jobs", here)
    monkeypatch.setattr(Placement, "is_local", False)  # so that no worker is started ahead
    monkeypatch.setenv("MEMHORIZON_PATIENCE", "0")
    return found


def interrupt():
    raise KeyboardInterrupt


def test_a_served_page_follows_a_run_in_progress(suite, tmp_path, ran):
    home, seen = Home(tmp_path / "home"), []

    def look():
        PageRefresher(home, Tracker(home)).poll()
        seen.extend(warehouse.query(home, "FROM verdicts")["headline"].to_pylist())
        assert home.dashboard.is_file()

    ran.before[1] = look
    results = memhorizon.run(suite, home.path)
    assert seen == ["This run is still going."] != results.verdicts["headline"].to_list()


def statuses(home):
    report(Home(home), Tracker(Home(home)))
    return [row["status"] for row in warehouse.query(Home(home), "FROM runs ORDER BY started").to_pylist()]


def assert_once(results, ran, home):
    assert results.jobs["status"].to_list() == ["finished"] * JOBS
    assert results.samples.select("system", "track", "sample_id").is_unique().all()
    assert len(ran) == len(set(ran)) == JOBS
    assert statuses(home) == ["finished"]
    assert not list(Home(home).outbox.rglob("*.parquet"))


def test_a_fresh_run_resumes_retries_its_failures_and_then_is_over(suite, tmp_path, ran):
    ran.before = {1: lambda: JobFailure("boom"), 4: interrupt}
    with pytest.raises(KeyboardInterrupt):
        memhorizon.run(suite, tmp_path, fresh=True)
    assert statuses(tmp_path) == ["killed"]
    del ran[1]
    assert_once(memhorizon.run(suite, tmp_path, fresh=True), ran, tmp_path)
    assert len(Tracker(Home(tmp_path)).mlflow.search({})) == JOBS + 1
    memhorizon.run(suite, tmp_path, fresh=True)
    assert (len(ran), statuses(tmp_path)) == (2 * JOBS, ["finished"] * 2)


@pytest.mark.slow
def test_changed_data_is_not_resumed_and_its_hash_is_recorded(suite, tmp_path, ran):
    data = write(tmp_path / "data", longmemeval("q", question="How many cats?"))
    suite |= {"budget": "small", "benchmarks": [{"longmemeval": {"data": str(data), "tracks": ["answers"]}}]}
    ran.before = {2: interrupt}
    with pytest.raises(KeyboardInterrupt):
        memhorizon.run(suite, tmp_path / "home")
    write(data, longmemeval("q", question="How many dogs?"))
    results = memhorizon.run(suite, tmp_path / "home")
    assert set(results.samples["question"]) == {"How many dogs?"}
    assert statuses(tmp_path / "home") == ["killed", "finished"]
    plan = json.loads(
        max((tmp_path / "home").rglob("plan.json"), key=lambda p: p.stat().st_mtime).read_bytes()
    )
    assert plan["data"] == {str(data): hashlib.sha256(data.read_bytes()).hexdigest()}
    assert plan["packages"]["duckdb"] == duckdb.__version__
    assert list(plan["revisions"].values()).count(results.jobs["model_revision"][0]) == 1
    assert "cores" in plan["hardware"] and set(results.jobs["hardware"]) == {plan["hardware"]}


@pytest.mark.slow
def test_a_new_model_behind_a_url_is_measured_unless_a_version_is_pinned(suite, tmp_path, ran):
    data = write(tmp_path / "data", longmemeval("q"))
    suite |= {"budget": "small", "systems": ["oracle"]}
    suite["benchmarks"] = [{"longmemeval": {"data": str(data), "tracks": ["answers"]}}]
    with serving() as server:
        suite["model"] = {"name": "m", "url": server.url, "tokenizer": suite["model"]}

        def answer_when_it_says(text, *overrides):
            server.reply = lambda _: completion(text)
            return memhorizon.run(suite, tmp_path / "home", overrides=overrides).samples["answer"].item()

        assert [answer_when_it_says(text) for text in ("One.", "Two.")] == ["One.", "Two."]
        pinned = [answer_when_it_says(text, "model.version=a") for text in ("Three.", "Four.")]
        assert (pinned, answer_when_it_says("Five.", "model.version=b")) == (["Three.", "Three."], "Five.")


@pytest.mark.parametrize("behind", ["service", "memory model"])
def test_a_second_run_measures_a_store_behind_a_url_again(suite, tmp_path, ran, behind):
    data = write(tmp_path / "data", longmemeval("q"))
    suite |= {"budget": {"window": 512, "read_tokens": 128, "write_tokens": 9000}}
    suite["benchmarks"] = [{"longmemeval": {"data": str(data), "tracks": ["answers"]}}]
    with serving() as server:
        model = {"every": 2, "memory_model": {"name": "m", "url": server.url}}
        suite["systems"] = [{"http": {"url": server.url}} if behind == "service" else {"compaction": model}]

        def notes_when_it_says(text):
            served = 200, {"bytes": 99, "notes": [{"text": text}]}
            server.reply = lambda _: served if behind == "service" else completion(text)
            samples = memhorizon.run(suite, tmp_path / "home").samples
            return samples.filter(samples["system"] != "oracle")["notes"].item().strip()

        assert [notes_when_it_says(text) for text in ("One.", "Two.")] == ["One.", "Two."]


def test_a_run_does_not_show_another_machines_latency(suite, tmp_path, ran, monkeypatch):
    suite |= {"systems": ["sinks"]}
    suite["benchmarks"][0]["threeh"]["tracks"] = ["access"]
    run_here = run_job
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "run_job", lambda *job: replace(run_here(*job), hardware="another"))
        first = memhorizon.run(suite, tmp_path)
    second = memhorizon.run(suite, tmp_path)
    before, now = (each.costs.filter(system="sinks")["query_latency_ms"].item() for each in (first, second))
    assert now is not None and now != before


def test_an_unfit_judge_stops_a_run_before_any_job(suite, tmp_path, ran):
    with serving(lambda _: completion("no")) as server, pytest.raises(InputError, match="cannot tell right"):
        memhorizon.run(suite | {"judge": {"name": "j", "url": server.url}}, tmp_path)
    assert ran == []


def test_a_full_disk_stops_the_run_with_its_cause(suite, tmp_path, ran, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        ran.before = {3: lambda: patch.setattr(connection, "write_atomically", full)}
        ran.before[6] = lambda: patch.setattr(outbox, "write_atomically", full)
        with pytest.raises(ServiceError, match="is full; free some space"):
            memhorizon.run(suite, tmp_path, fresh=True)
    del ran[6:]  # their results could be written nowhere
    assert_once(memhorizon.run(suite, tmp_path, fresh=True), ran, tmp_path)


@pytest.mark.slow
def test_a_result_that_mlflow_refuses_holds_up_no_other(suite, tmp_path, ran, monkeypatch):
    def picky(suite_run, index, *rest):
        if index == 0:
            raise ServiceError("not this one")
        log_job(suite_run, index, *rest)

    log_job = SuiteRun.log_job
    monkeypatch.setattr(SuiteRun, "log_job", picky)
    monkeypatch.setattr(recorder, "_RETRY_SECONDS", 0.01)
    monkeypatch.setenv("MEMHORIZON_PATIENCE", "5")
    with pytest.raises(ServiceError, match="not this one"):
        memhorizon.run(suite, tmp_path)
    found = report(Home(tmp_path), Tracker(Home(tmp_path)))
    assert found.jobs["status"].to_list() == ["missing"] + ["finished"] * (JOBS - 1)


@pytest.mark.slow
def test_the_wait_for_mlflow_starts_again_after_it_was_back(suite, tmp_path, ran, monkeypatch):
    def away_twice(suite_run, *arguments):
        now = time.monotonic()
        if len(ran) < JOBS or (len(logged) in (0, 4) and now < away_since.setdefault(len(logged), now) + 5):
            raise ServiceError("away")
        log_job(suite_run, *arguments)
        logged.append(arguments)

    log_job, logged, away_since = SuiteRun.log_job, [], {}
    monkeypatch.setattr(SuiteRun, "log_job", away_twice)
    monkeypatch.setattr(recorder, "_RETRY_SECONDS", 0.01)
    monkeypatch.setenv("MEMHORIZON_PATIENCE", "6")  # longer than each outage, and shorter than both
    assert_once(memhorizon.run(suite, tmp_path), ran, tmp_path)


@pytest.mark.slow
def test_a_kill_before_the_report_repeats_nothing(suite, tmp_path, ran, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SuiteRun, "close", lambda *_: interrupt())
        memhorizon.run(suite, tmp_path, fresh=True)
    assert_once(memhorizon.run(suite, tmp_path, fresh=True), ran, tmp_path)


@pytest.mark.slow
def test_a_tracking_server_that_goes_away(suite, tmp_path, ran, monkeypatch, shared_prefect):
    port, home = free_port(), tmp_path / "home"
    arguments = ["mlflow", "server", "--port", str(port), "--workers", "1"]
    arguments += [
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/server.db",
        "--artifacts-destination",
        str(tmp_path),
    ]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2hunter2@127.0.0.1:{port}")
    with ExitStack() as stack:

        def start():
            process = stack.enter_context(python_module("MLflow", arguments, without_docker(), tmp_path))
            Server(process, f"http://127.0.0.1:{port}", "/health").wait()

        start()
        ran.before = {2: stack.close}
        with pytest.raises(ServiceError, match=f"MLflow at http://127.0.0.1:{port} cannot be used") as away:
            memhorizon.run(suite, home, fresh=True)
        assert len(ran) == JOBS  # the jobs went on without it
        start()
        results = memhorizon.run(suite, home, fresh=True)
        assert_once(results, ran, home)
        assert not Home(home).mlflow.exists()
        assert "hunter2" not in str(away.value) and not holding(home, "hunter2")
        assert not holding(shared_prefect.path, "hunter2")

        elsewhere = Home(tmp_path / "elsewhere")
        assert report(elsewhere, Tracker(elsewhere)).scores.equals(results.scores)


@pytest.mark.slow
def test_two_runs_in_one_home_and_an_open_shell(suite, tmp_path, ran):
    memhorizon.run(suite, tmp_path, overrides=["systems=[window]"])
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); db.sql('CREATE TABLE t AS SELECT 1')"
    hold += "; print(); input()"
    command = [sys.executable, "-u", "-c", hold, str(Home(tmp_path).results)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        assert warehouse.query(Home(tmp_path), "FROM runs").num_rows == 1
        waiting, go = threading.Event(), threading.Event()

        def pause():
            waiting.set()
            go.wait(120)

        ran.before = {len(ran) + 1: pause}
        with ThreadPoolExecutor() as pool:
            first = pool.submit(memhorizon.run, suite, tmp_path, fresh=True)
            assert waiting.wait(120)
            second = memhorizon.run(suite, tmp_path, fresh=True)
            assert statuses(tmp_path) == ["finished", "running", "finished"]
            go.set()
        shell.communicate(b"\n")
    assert first.result().run != second.run
    assert first.result().scores.drop("run").equals(second.scores.drop("run"))
    assert warehouse.query(Home(tmp_path), "FROM runs WHERE status = 'finished'").num_rows == 3


def test_a_database_that_was_never_finished_is_made_again(tmp_path):
    Home(tmp_path).mlflow.write_bytes(b"half a database")
    (tmp_path / "mlflow.db.creating").touch()
    assert list(Tracker(Home(tmp_path)).runs()) == []


@pytest.mark.parametrize(
    ("uri", "kind", "message"),
    [
        ("postgresql+psycopg2://me:hunter2@127.0.0.1:{port}/runs", ServiceError, "refused"),
        ("mysql+pymysql://me:hunter2@127.0.0.1:{port}/runs", InputError, "needs a driver"),
        ("./mlruns", InputError, "give a server's or a database's URL"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_without_its_password(tmp_path, monkeypatch, uri, kind, message):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(port=free_port()))
    with pytest.raises(kind, match=message) as raised:
        Tracker(Home(tmp_path))
    assert "hunter2" not in str(raised.value)
