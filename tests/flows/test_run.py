"""Runs of a tiny model through the real Prefect, Dask, MLflow and DuckDB."""

import json
import re
import signal
import sqlite3
import time
import urllib.request
from contextlib import closing

import duckdb
import psutil
import pytest
import yaml
from mlflow import MlflowClient

import memhorizon
from memhorizon.core.suite.schema import load_suite
from memhorizon.flows.report import report
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from tests.flows.commands import HOME, assert_gone, listening, started

CONTRACT = {
    "scores": "model benchmark track condition metric distance distance_tokens n value low high",
    "horizons": "model benchmark track condition metric threshold horizon low high status",
    "costs": "model benchmark device_bytes external_bytes read_tokens write_tokens "
    "token_latency_ms query_latency_ms",
    "samples": "benchmark track condition sample_id distance answer expected correct failure",
    "jobs": "job_key benchmark status mlflow_run_id worker seconds",
}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, model_folder):
    folder = tmp_path_factory.mktemp("run")
    suite = {
        "model": str(model_folder),
        "budget": {"window": 64, "read_tokens": 24, "external_bytes": "1KB"},
        "systems": ["sinks", "retrieval", "tests.plugins:Broken"],
        "benchmarks": [{"threeh": {"distances": [1, 2], "samples": 4, "spacing": 0.5, "length": 4}}],
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(suite))
    with started(folder, "run", "tiny.yaml") as process:
        output, errors = process.communicate(timeout=400)
    assert process.returncode == 1, errors
    return folder, suite, output


def rows(folder, sql):
    with duckdb.connect(folder / HOME / "results.duckdb", read_only=True) as db:
        return db.execute(sql).fetchall()


def test_the_views_hold_what_the_jobs_computed(first_run):
    folder, suite, _ = first_run
    for view, columns in CONTRACT.items():
        assert rows(folder, f"SELECT run, system, budget, {', '.join(columns.split())} FROM {view}")
    expected = {
        sample.sample_id: sample.correct if sample.loss is None else sample.loss
        for job in make_plan(load_suite(suite, ["systems=[sinks]"])).jobs
        if job.info.system == "sinks"
        for sample in run_job(job).samples
    }
    stored = rows(folder, "SELECT sample_id, correct, loss FROM samples WHERE system = 'sinks'")
    found = {name: correct if loss is None else loss for name, correct, loss in stored}
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_dashboard_is_attached_to_the_mlflow_run(first_run):
    folder, _, _ = first_run
    ((run, run_id),) = rows(folder, "SELECT run, mlflow_run_id FROM runs WHERE run LIKE 'tiny%'")
    page = (folder / HOME / "artifacts" / run_id / "artifacts" / "dashboard.html").read_text(encoding="utf-8")
    assert f"<title>memhorizon · {run}</title>" in page


def test_a_failure_and_a_breach_are_shown_and_spoil_nothing_else(first_run):
    folder, _, output = first_run
    statuses = dict(
        rows(folder, "SELECT DISTINCT system, status FROM jobs WHERE NOT reused AND run LIKE 'tiny%'")
    )
    assert statuses == {
        "sinks": "finished",
        "recompute": "finished",
        "oracle": "finished",
        "retrieval": "over_budget",
        "tests.plugins:Broken": "failed",
    }
    assert "RuntimeError: <b>the index</b> is corrupt" in output
    assert "retrieval [over budget]" in output
    assert f"Dashboard: {folder / HOME / 'dashboard' / 'index.html'}" in output


def test_mlflow_and_prefect_each_record_every_job(first_run):
    folder, _, output = first_run
    name = re.search(r"Run: +(\S+)", output)[1]
    client = MlflowClient(f"sqlite:///{folder / HOME / 'mlflow.db'}")
    experiment = [client.get_experiment_by_name("memhorizon").experiment_id]
    (parent,) = client.search_runs(experiment, f"run_name = '{name}'")
    children = client.search_runs(experiment, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert sorted(child.info.status for child in children) == ["FAILED"] * 3 + ["FINISHED"] * 9
    (access,) = [child for child in children if child.info.run_name == "sinks access"]
    query = f"SELECT avg(correct::INT) FROM samples WHERE mlflow_run_id = '{access.info.run_id}'"
    assert [(access.data.metrics["accuracy"],)] == rows(folder, query)

    with closing(sqlite3.connect(folder / HOME / "prefect" / "prefect.db")) as db:
        query = "SELECT t.name, t.state_name FROM task_run t JOIN flow_run f ON f.id = t.flow_run_id"
        tasks = db.execute(f"{query} WHERE f.name = ? ORDER BY t.start_time", [name]).fetchall()
        ((state, parameters),) = db.execute(
            "SELECT state_type, parameters FROM flow_run WHERE name = ?", [name]
        )
    states = sorted(state for task, state in tasks if " " in task)
    assert states == ["Completed"] * 6 + ["Failed"] * 3 + ["OverBudget"] * 3
    assert [(task.partition("-")[0], state) for task, state in tasks if " " not in task] == [
        (step, "Completed")
        for step in ("train_missing_weights", "open_run", "run_jobs", "record", "build_report")
    ]
    assert state == "FAILED"
    assert json.loads(parameters).items() >= {"run": "<Run>", "driver": "<Driver>"}.items()
    assert not (folder / "user" / ".prefect").exists()


def test_finished_jobs_are_reused_and_the_views_are_rebuilt_from_mlflow(first_run, shared_prefect):
    folder, suite, _ = first_run
    query = "SELECT system, metric, distance, value FROM scores WHERE run LIKE 'tiny%' ORDER BY ALL"
    before = rows(folder, query)
    (folder / HOME / "results.duckdb").unlink()
    again = memhorizon.run(suite, home=folder / HOME, overrides=["systems=[sinks, retrieval]"])
    assert again.jobs["reused"].to_list() == [True] * 9
    assert rows(folder, query) == before
    assert set(again.scores.select("system", "metric", "distance", "value").rows()) == set(before)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_servers_bind_loopback_and_go_with_the_command(first_run, stop):
    folder, _, _ = first_run
    flag = folder / f"stuck-{stop}"
    system = json.dumps([{"tests.plugins:Stuck": {"signal": str(flag)}}])
    with started(
        folder, "run", "tiny.yaml", "--set", f"systems={system}", "--set", "name=stopped"
    ) as process:
        while not flag.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.2)
        driver = psutil.Process(process.pid)
        children = driver.children(recursive=True)
        assert len(children) >= 5
        assert listening([driver, *children]) == {"127.0.0.1"}
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
    assert_gone(children)
    assert "Traceback" not in errors
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)


@pytest.mark.slow
def test_ui_serves_all_three_on_loopback_until_ctrl_c(first_run):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    forward = first_run[0] / HOME / "dashboard" / "mlflow.html"
    with started(first_run[0], "ui") as process:
        for name, title in (("Dashboard", "memhorizon"), ("MLflow", "MLflow"), ("Prefect", "Prefect")):
            said, url = process.stdout.readline().split()
            assert said == f"{name}:"
            with direct.open(url, timeout=60) as page:
                assert f"<title>{title}" in page.read().decode()
            if name == "MLflow":
                assert f'"{url.partition("/#")[0]}"' in forward.read_text()
        children = psutil.Process(process.pid).children(recursive=True)
        assert listening(children) == {"127.0.0.1"}
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert_gone(children)
    assert "not being served" in forward.read_text()


@pytest.mark.slow
def test_the_workers_have_stopped_before_the_report_is_built(suite, tmp_path, shared_prefect, monkeypatch):
    def workers():
        return [p for p in psutil.Process().children() if "distributed.cli.dask_worker" in p.cmdline()]

    def counting_report(*arguments):
        during_report.append(len(workers()))
        return report(*arguments)

    during_report = []
    monkeypatch.setattr("memhorizon.flows.report.report", counting_report)
    assert memhorizon.run(suite, tmp_path, overrides=["systems=[sinks]"]).unfinished.is_empty()
    assert during_report == [0]


@pytest.mark.slow
def test_jobs_go_on_when_prefect_goes_away(suite, tmp_path):
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    with started(tmp_path, "run", "suite.yaml") as process:
        next(line for line in process.stderr if line.startswith("[1/9]"))
        for child in psutil.Process(process.pid).children(recursive=True):
            if child.cmdline()[1:5] == ["-P", "-m", "prefect", "server"]:
                child.kill()
        _, errors = process.communicate(timeout=400)
    assert process.returncode == 0 and "its record of this run is incomplete" in errors, errors
    assert rows(tmp_path, "SELECT status, count(*) FROM jobs GROUP BY 1") == [("finished", 9)]
