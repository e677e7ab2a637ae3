"""`memhorizon gc`, checked against the files on disk and the rows of MLflow's database."""

import errno
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from mlflow.store.artifact.http_artifact_repo import HttpArtifactRepository
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from requests import HTTPError

from memhorizon.backends.cluster.child_process import free_port, python_module
from memhorizon.backends.cluster.servers import Server, without_docker
from memhorizon.backends.tracking import removal
from memhorizon.backends.tracking.driver_lock import driver_lock
from memhorizon.backends.tracking.outbox import Outbox
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.meter import Meter
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Job, JobOutcome, JobResult
from memhorizon.core.suite.model import ModelSpec
from memhorizon.flows.report import report
from tests.stored import answers, info

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "home-format-1.tar.xz"
RESULT = JobResult(answers({1: "11 10"}), Meter(questions=4), 2.0, "worker", "cpu")


def store(tracker, name, suite="suite", lease="0" * 32, *, closed=True):
    """Stores a run of one job, whose first attempt is superseded. Returns the run's MLflow id."""
    job = Job(info(f"system-of-{name}"), ModelSpec("m"), None, {}, None, None, None, 0)
    with patch.object(tracker, "_new_name", return_value=name):
        run = tracker.open_run(suite, [job.info], {}, signature=name, lease=lease)
    run.log_job(0, job, JobOutcome("failed", error="boom"), None, {})
    run.log_job(0, job, JobOutcome("finished"), RESULT, {"accuracy": 0.75})
    if closed:
        run.end("FINISHED")
        run.close()
    return run.run_id


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    tracker = Tracker(home)
    home.journal.mkdir()
    for name in ("first", "second", "third"):
        run_id = store(tracker, name)
        Outbox(home, run_id).put("key", RESULT)
        (home.journal / f"{run_id}.jsonl").write_text(name)
        (home.cache / run_id).mkdir(parents=True)
        (home.cache / run_id / "plan.json").write_text(name)
    report(home, tracker)
    return home


@pytest.fixture
def home(original, tmp_path, monkeypatch):
    home = Home(shutil.copytree(original.path, tmp_path / "it's 100% é#"))
    monkeypatch.setenv("MEMHORIZON_HOME", str(home.path))
    return home


def rows(database, query, *values):
    with closing(sqlite3.connect(database)) as db, db:
        return [row[0] for row in db.execute(query, values)]


def ids_of(database, name):
    """Returns the MLflow ids of a run and then of its children."""
    (parent,) = rows(database, "SELECT run_uuid FROM runs WHERE name = ?", name)
    return [parent, *rows(database, "SELECT run_uuid FROM tags WHERE value = ?", parent)]


def files(folder, ids=("",)):
    """Returns the size of each file that has one of the ids in its path."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.stat().st_size for path in paths if any(each in str(path) for each in ids)}


def listed(command):
    return {run["run"]: run for run in json.loads(command("gc", "--json")[1])["runs"]}


def in_views(command, query="SELECT run FROM runs ORDER BY started"):
    return [value for row in json.loads(command("sql", query, "--json")[1]) for value in row.values()]


def assert_gone(home, ids):
    assert not [path for path in home.path.rglob("*") if path.stem in ids]
    for table in ("runs", "tags", "params", "metrics", "latest_metrics"):
        assert not set(ids) & set(rows(home.mlflow, f"SELECT run_uuid FROM {table}"))


def test_the_list_accounts_for_every_byte_and_removes_nothing(command, home):
    tracker = Tracker(home)
    tracker.set_baseline("third")
    tracker.mlflow.client.delete_run(ids_of(home.mlflow, "second")[0])
    for size, folder in enumerate((home.weights, home.logs, home.prefect), 1):
        folder.mkdir(exist_ok=True)
        (folder / "file").write_bytes(bytes(1000 * size))
    before = files(home.path)

    found = json.loads(command("gc", "--json")[1])
    assert [(run["run"], run["status"], run["jobs"], run["kept_because"]) for run in found["runs"]] == [
        ("first", "finished", 1, None),
        ("second", "deleted", 1, None),
        ("third", "finished", 1, 'it is the baseline of "suite"'),
    ]
    for run in found["runs"]:
        assert run["bytes"] == sum(files(home.path, ids_of(home.mlflow, run["run"])).values())
    assert [found["rest"][name] for name in ("weights", "logs", "prefect")] == [1000, 2000, 3000]
    assert sum(run["bytes"] for run in found["runs"]) + sum(found["rest"].values()) == sum(before.values())
    assert ["Prefect", "3.0", "kB"] in map(str.split, command("gc")[1].splitlines())
    assert files(home.path) == before


@pytest.mark.parametrize("in_bin", [False, True])
def test_exactly_the_named_run_is_removed(command, home, original, in_bin):
    ids, untouched = ids_of(home.mlflow, "second"), files(original.path)
    assert len(ids) == 3
    if in_bin:
        Tracker(home).mlflow.client.delete_run(ids[0])
    others = ids_of(home.mlflow, "first") + ids_of(home.mlflow, "third")
    size, kept = sum(files(home.path, ids).values()), files(home.path, others)

    code, output, _ = command("gc", "second", "second", "--json")
    assert code == 0
    assert json.loads(output)["removed"] == [
        {"run": "second", "freed_bytes": size, "left_in_bin": [], "artifacts_left": False}
    ]
    assert json.loads(output)["home_bytes_after"] == sum(files(home.path).values())
    assert_gone(home, ids)
    assert ids[0].encode() not in home.mlflow.read_bytes()
    assert files(home.path, others) == kept and files(original.path) == untouched
    assert set(rows(home.mlflow, "SELECT run_uuid FROM runs")) == set(others)
    assert in_views(command) == ["first", "third"]
    assert ids[0] not in home.dashboard.read_text() and others[0] in home.dashboard.read_text()
    assert len(files(home.dashboard_data)) == len(files(original.dashboard_data)) * 2 / 3
    assert command("gc", "second")[0] == 2


def test_the_last_run_can_be_removed(command, home):
    ids = rows(home.mlflow, "SELECT run_uuid FROM runs")
    assert command("gc", "first", "second", "third")[0] == 0
    assert_gone(home, ids)
    assert in_views(command) == in_views(command, "SELECT run FROM scores") == []
    assert "No run is stored" in home.dashboard.read_text() and not files(home.dashboard_data)
    assert command("gc")[0] == 0
    store(Tracker(home), "fourth")
    assert command("report")[0] == 0 and "fourth" in home.dashboard.read_text()


def test_one_refused_name_keeps_every_run(command, home):
    tracker = Tracker(home)
    tracker.set_baseline("second")
    with driver_lock(home) as lease:
        store(tracker, "running", lease=lease, closed=False)
        store(tracker, "ending", lease=lease)
        before = files(home.path)
        for name, message in {
            "thrid": 'no run "thrid"; did you mean "third"?',
            "*": 'no run "*"',
            "latest": 'no run "latest"',
            "second": 'second cannot be removed, since it is the baseline of "suite"',
            "running": "running cannot be removed, since its driver is alive",
            "ending": "ending cannot be removed, since its driver is alive",
        }.items():
            code, _, error = command("gc", "first", name)
            assert code == 2 and message in error
            assert files(home.path) == before
    assert command("gc", "running", "ending")[0] == 0


def test_the_baselines_that_reports_use_are_kept(command, home):
    def kept():
        assert command("report")[0] == 0
        names = [name for name, run in listed(command).items() if run["kept_because"]]
        return names, in_views(command, "SELECT run FROM runs WHERE is_baseline ORDER BY started")

    tracker = Tracker(home)
    store(tracker, "other", "another suite")
    for name in ("other", "third", "second", "first"):
        tracker.set_baseline(name)
    assert kept() == (["first", "other"],) * 2
    tracker.mlflow.client.delete_run(ids_of(home.mlflow, "first")[0])
    assert kept() == (["second", "other"],) * 2
    (home.artifacts / ids_of(home.mlflow, "second")[0] / "artifacts" / "plan.json").unlink()
    assert kept() == (["second", "third", "other"], ["third", "other"])


@pytest.mark.parametrize(
    ("owner", "step", "calls"),
    [
        (shutil, "rmtree", 2),
        (SqlAlchemyStore, "_hard_delete_run", 1),
        (SqlAlchemyStore, "_hard_delete_run", 3),  # the first run is wholly gone
        (Tracker, "runs", 0),
    ],
)
def test_the_same_command_finishes_an_interrupted_one(command, home, owner, step, calls):
    ids, real = ids_of(home.mlflow, "first") + ids_of(home.mlflow, "second"), getattr(owner, step)
    allowed = iter([True] * calls + [False])

    def interrupt(*arguments, **options):
        if not next(allowed, True):
            raise KeyboardInterrupt
        return real(*arguments, **options)

    with patch.object(owner, step, interrupt):
        assert command("gc", "first", "second")[0] == 130
    assert command("gc")[0] == 0
    assert command("gc", "first", "second")[0] == 0
    assert_gone(home, ids)
    assert in_views(command) == ["third"]


def test_files_are_freed_before_anything_is_written_to_a_full_disk(command, home):
    ids = ids_of(home.mlflow, "first")
    with patch.object(removal, "write_atomically", side_effect=OSError(errno.ENOSPC, "No space")):
        code, _, error = command("gc", "first")
    assert code == 1 and "is full" in error and not files(home.path, ids)
    assert command("gc", "first")[0] == 0
    assert_gone(home, ids)


def test_a_name_that_two_runs_share_names_neither(command, home):
    (first, *_), (second, *_) = ids_of(home.mlflow, "first"), ids_of(home.mlflow, "second")
    Tracker(home).mlflow.client.set_tag(second, "memhorizon.run", "first")
    assert list(listed(command)) == [f"first-{first[:6]}", f"first-{second[:6]}", "third"]
    assert command("gc", "first")[0] == 2
    assert command("gc", f"first-{first[:6]}")[0] == 0
    assert in_views(command, "SELECT mlflow_run_id FROM runs WHERE run = 'first'") == [second]


def test_nothing_outside_the_runs_own_folders_is_deleted(command, home, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("kept")
    linked, moved = ids_of(home.mlflow, "first"), ids_of(home.mlflow, "second")
    (home.artifacts / linked[0] / "artifacts" / "link").symlink_to(outside)
    (home.cache / linked[1]).symlink_to(outside)
    Tracker(home)
    rows(home.mlflow, "UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", outside.as_uri(), moved[1])
    assert listed(command)["second"]["bytes"] is None

    code, output, _ = command("gc", "first", "second")
    assert code == 0 and "The artifacts of second are outside the home" in output
    assert (outside / "file").read_text() == "kept"
    assert_gone(home, linked)


def test_a_night_outlives_the_baseline_whose_results_it_reused(command, tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    home, expected = Home(tmp_path / "home"), json.loads((tmp_path / "expected.json").read_text())
    monkeypatch.setenv("MEMHORIZON_HOME", str(home.path))
    earlier, night = sorted(run["run"] for run in expected["views"]["runs"])
    ids = ids_of(home.mlflow, earlier)
    assert [run["jobs"] for run in listed(command).values()] == [3, 3]
    assert command("gc", earlier)[0] == 2
    assert command("baseline", night)[0] == 0
    assert in_views(command, f"SELECT count(*) FROM jobs WHERE reused AND run = '{night}'") == [2]
    views = ("jobs", "samples", "scores", "changes")
    queries = [f"SELECT * FROM {view} WHERE run = '{night}' ORDER BY ALL" for view in views]
    before = [in_views(command, query) for query in queries]

    assert command("gc", earlier)[0] == 0
    assert_gone(home, ids)
    for bundle in home.artifacts.rglob("results.parquet"):
        bundle.unlink()
    assert command("report", "--fresh", "--run", night)[0] == 0
    assert all(before) and [in_views(command, query) for query in queries] == before
    assert in_views(command, "SELECT run, baseline, verdict FROM runs") == [night, earlier, "regression"]
    assert len(list(home.path.rglob("*.safetensors"))) == 2


def test_a_database_of_the_users_own_loses_the_rows_too(command, home, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Tracker(home).mlflow.uri)
    ids = ids_of(home.mlflow, "first")
    with patch.dict(os.environ):
        store(Tracker(home), "elsewhere", closed=False)  # only its heartbeat shows that it is alive
        assert command("gc", "elsewhere")[0] == 2
        assert command("gc", "first")[0] == 0
    assert_gone(home, ids)


@pytest.mark.slow
def test_a_server_deletes_the_artifacts_and_its_administrator_the_rest(command, tmp_path):
    port, database, served = free_port(), tmp_path / "server.db", tmp_path / "served"
    url, backend = f"http://127.0.0.1:{port}", f"sqlite:///{database}"
    arguments = ["mlflow", "server", "--port", str(port), "--workers", "1", "--backend-store-uri", backend]
    arguments += ["--artifacts-destination", str(served)]
    home = Home(tmp_path / "home")
    with (
        python_module("MLflow", arguments, without_docker(), tmp_path) as process,
        patch.dict(os.environ, MLFLOW_TRACKING_URI=url, MEMHORIZON_HOME=str(home.path), no_proxy="127.0.0.1"),
    ):
        Server(process, url, "/health").wait()
        for name in ("first", "second"):
            store(Tracker(home), name)
        ids, others = ids_of(database, "first"), ids_of(database, "second")
        kept = files(served, others)
        assert listed(command)["first"]["bytes"] is None and "unknown" in command("gc")[1]

        with patch.object(HttpArtifactRepository, "delete_artifacts", side_effect=HTTPError("403")):
            assert "could not be removed" in command("gc", "first")[1]
        assert files(served, ids) and not files(home.path, ids)
        code, output, _ = command("gc", "first")
        assert code == 0 and "administrator" in output
        assert files(served) == kept and in_views(command) == ["second"]
        assert listed(command)["first"]["status"] == "deleted"

        advice = output.splitlines()[-1].replace("DATABASE", backend).replace("URL", url)
        subprocess.run([sys.executable, "-m", *advice.split()], check=True, capture_output=True)
        assert set(rows(database, "SELECT run_uuid FROM runs")) == set(others)
