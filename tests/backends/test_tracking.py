import math
import os
import shutil
import socket
import time
from dataclasses import replace
from unittest.mock import patch

import pytest
from mlflow import MlflowClient

from memhorizon.backends import warehouse
from memhorizon.backends.tracking.bundle import read_bundle
from memhorizon.backends.tracking.driver_lock import driver_is_alive, driver_lock
from memhorizon.backends.tracking.outbox import Outbox
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.backends.tracking.training_run import find_training, log_training
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.meter import Meter
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Job, JobOutcome, JobResult
from memhorizon.core.suite.model import ModelSpec
from memhorizon.flows.report import report
from tests.stored import answers, info

RESULT = JobResult(answers({1: "11 10"}), Meter(questions=4, token_seconds=[0.5]), 2.0, "worker", "cpu")


def opened(tracker, infos, signature="plan", lease="0" * 32):
    return tracker.open_run("it's a suite", infos, {}, signature=signature, lease=lease)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    tracker, infos = Tracker(home), [info("a"), info("failed"), info("never")]
    suite_run = opened(tracker, infos)
    jobs = [Job(about, ModelSpec("m"), None, {}, None, None, None, 0) for about in infos]
    outcome = JobOutcome("finished", seconds=2.0, worker="worker", device="cpu")
    suite_run.log_job(0, jobs[0], outcome, RESULT, {"pass@1": 0.5, "ratio": float("inf")})
    suite_run.log_job(1, jobs[1], JobOutcome("failed", error="boom"), None, {})
    return home


@pytest.fixture
def home(original, tmp_path):
    """A copy under an awkward name, which must stand on its own."""
    return Home(shutil.copytree(original.path, tmp_path / "it's 100% é#"))


def test_a_result_comes_back_as_it_was_stored(home):
    tracker = Tracker(home)
    assert tracker.find_result(info("a")) == RESULT
    assert tracker.find_result(info("failed")) is None
    found = report(home, tracker)
    assert found.jobs["status"].to_list() == ["finished", "failed", "missing"]
    assert MlflowClient(tracker.mlflow.uri).get_run(found.jobs["mlflow_run_id"][0]).data.metrics == {
        "pass_1": 0.5
    }


def test_a_copied_home_keeps_its_files_to_itself_and_mlflow_finds_them(home, original):
    before = set(original.artifacts.rglob("*"))
    tracker = Tracker(home)
    added = opened(tracker, [info("a")], "other")
    assert set(original.artifacts.rglob("*")) == before
    assert all(run.info.artifact_uri.startswith(home.artifacts.as_uri()) for run in tracker.mlflow.search({}))
    assert [file.path for file in tracker.mlflow.client.list_artifacts(added.run_id)] == ["plan.json"]


def test_a_run_is_resumed_only_once_its_driver_is_gone(home):
    tracker = Tracker(home)
    with pytest.raises(KeyboardInterrupt), driver_lock(home) as token:
        first = opened(tracker, [info("a")], "other", token)
        assert Tracker(home).find_interrupted("other") is None
        raise KeyboardInterrupt
    assert (driver_is_alive(home, token), driver_is_alive(home, "0" * 32)) == (False, None)
    assert next(Tracker(home).runs()).status == "killed"
    second = opened(tracker, [info("a")], "other")
    assert (first.resumed, second.resumed, second.name) == (False, True, first.name)
    second.close()
    assert tracker.find_interrupted("other") is None


def test_a_run_with_gaps_is_resumed_for_a_day_however_often_it_is_tried(home, monkeypatch):
    start = time.time()

    def resumes_after(hours):
        monkeypatch.setattr(time, "time", lambda: start + 3600 * hours)
        with pytest.raises(KeyboardInterrupt), driver_lock(home) as token:
            run = opened(Tracker(home), [info("a")], "gaps", token)
            run.leave_open()
            raise KeyboardInterrupt
        return run.resumed

    assert [resumes_after(hours) for hours in (0, 20, 25)] == [False, True, False]


def test_the_outbox_returns_a_result_to_any_run(tmp_path):
    own, other = Outbox(Home(tmp_path), "own"), Outbox(Home(tmp_path), "other")
    own.put("key", RESULT)
    assert (own.get("key"), other.get("key"), other.get_from_any_run("key")) == (RESULT, None, RESULT)
    own.remove("key")
    assert own.get("key") is None


def test_only_a_finished_training_is_found_again(home):
    mlflow, about = Tracker(home).mlflow, {"recipe": "retention"}
    log_training(mlflow, "key", about, 1.0, (b"weights", {"loss": {0: 2.0, 5: 1.0}}, {"f1": 0.5}))
    log_training(mlflow, "key", about, 2.0, "boom")
    path, metrics = find_training(mlflow, "key")
    assert (path.read_bytes(), metrics) == (b"weights", {"loss": 1.0, "f1": 0.5})
    assert mlflow.search({"memhorizon.kind": "training"})[0].data.tags["mlflow.note.content"] == "    boom\n"


def test_a_server_that_is_down_is_named_by_the_root_cause(tmp_path):
    with socket.socket() as closed, patch.dict(os.environ, no_proxy="127.0.0.1"):
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        os.environ["MLFLOW_TRACKING_URI"] = f"http://me:hunter2@{address}"
        with pytest.raises(ServiceError) as raised:
            Tracker(Home(tmp_path))
    assert str(raised.value) == f"MLflow at http://{address} cannot be used: [Errno 111] Connection refused"


def test_a_damaged_result_is_missing_and_is_run_again(home):
    (samples,) = home.artifacts.rglob("samples.parquet")
    samples.write_bytes(samples.read_bytes()[:100])
    tracker = Tracker(home)
    assert tracker.find_result(info("a")) is None
    assert report(home, tracker).jobs["status"][0] == "missing"


def test_a_closed_run_reads_the_same_from_its_bundle_or_without_it(home):
    tracker, infos = Tracker(home), [info("a"), info("failed"), info("never")]
    suite_run = opened(tracker, infos)
    other = replace(RESULT, samples=answers({2: "00"}))
    suite_run.log_job(
        2, Job(infos[2], ModelSpec("m"), None, {}, None, None, None, 0), JobOutcome("finished"), other, {}
    )
    suite_run.end("FAILED")
    (before,) = tracker.runs()
    suite_run.close()
    (bundle,) = home.artifacts.rglob("results.parquet")
    read = [(job.row(), job.complete_result()) for job in read_bundle(bundle, infos)]
    assert read == [(job.row(), job.complete_result()) for job in before.jobs]
    assert [job.complete_result() is None for job in before.jobs] == [False, True, False]

    MlflowClient(tracker.mlflow.uri).delete_run(before.jobs[0].mlflow_run_id)
    assert report(home, tracker).jobs["status"].to_list() == ["missing", "failed", "finished"]
    MlflowClient(tracker.mlflow.uri).restore_run(before.jobs[0].mlflow_run_id)
    whole = bundle.read_bytes()
    for damaged in (whole[:100], whole.replace(b"access", b"excess", 1)):
        assert damaged != whole
        bundle.write_bytes(damaged)
        assert list(tracker.runs()) == [before]


def test_a_newer_format_is_refused(home):
    tracker = Tracker(home)
    MlflowClient(tracker.mlflow.uri).set_tag(next(tracker.runs()).mlflow_run_id, "memhorizon.format", 99)
    with pytest.raises(InputError, match="format 99"):
        report(home, tracker)


def test_an_open_reader_does_not_block_a_rebuild_and_the_next_one_sees_it(home):
    tracker = Tracker(home)
    report(home, tracker)
    with warehouse.reading(home):
        opened(tracker, [info("a")], "other")
        report(home, tracker)
        assert warehouse.query(home, "SELECT count(DISTINCT run) AS n FROM runs").to_pylist() == [{"n": 2}]


def test_queries_are_read_only(home, tmp_path):
    report(home, Tracker(home))
    (tmp_path / "other.csv").write_text("a\n1\n")
    for sql in (
        "DROP VIEW scores",
        "SELECT 1; SELECT 2",
        f"COPY scores TO '{tmp_path}/out.csv'",
        f"EXPLAIN ANALYZE COPY scores TO '{tmp_path}/out.csv'",
        f"SELECT * FROM '{tmp_path}/other.csv'",
    ):
        with pytest.raises(InputError):
            warehouse.query(home, sql)
    assert not (tmp_path / "out.csv").exists()
    assert warehouse.query(home, "FROM scores").num_rows == 2


def test_a_resumed_run_keeps_no_result_that_has_stopped_holding(home):
    long = "h." + "x" * 300
    tracker = Tracker(home)
    first = opened(tracker, [info("a")], "again")
    first.log_summary({"h.a": 2, "h.b": 4, f"{long}1": 1, f"{long}2": 2}, {"h.a": "2"}, "")
    first.log({"spent": 3}, {})
    before = tracker.mlflow.client.get_run(first.run_id).data.metrics
    assert sorted(before.values()) == [1, 2, 2, 3, 4]
    time.sleep(0.002)  # MLflow orders a metric's values by their milliseconds
    opened(tracker, [info("a")], "again").log_summary({"h.b": 8}, {"h.a": "< 1"}, "")
    data = tracker.mlflow.client.get_run(first.run_id).data
    numbers = {name: value for name, value in data.metrics.items() if not math.isnan(value)}
    assert (numbers, data.tags["memhorizon.h.a"]) == ({"h.b": 8, "spent": 3}, "< 1")
