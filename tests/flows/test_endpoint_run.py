"""A run on a mock endpoint, through the real Prefect, Dask, MLflow and DuckDB."""

import json
import sqlite3
from contextlib import closing

import polars as pl
import pytest
import yaml

import memhorizon
from memhorizon.tasks.scoring.offline import OfflineScorer
from tests.datafiles import longmemeval, write
from tests.flows.commands import HOME, command, eventually
from tests.judges import sound_judge
from tests.server import completion, error, serving

KEY = "sk-never-to-be-stored-0123"


def reply(body):
    if body["model"] == "judge":
        return completion("yes") if "A trio" in body["messages"][1]["content"] else sound_judge(body)
    return completion("A trio.", usage=(100, 10))


@pytest.mark.slow
def test_a_cap_a_fault_a_judge_and_an_export(tmp_path, model_folder, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    taste = longmemeval("taste", question_type="single-session-preference")
    write(tmp_path / "data", *(longmemeval(f"q{n}", question=f"How many, {n}?") for n in range(3)), taste)
    with serving(lambda body: error(500, f"bad {KEY}") if len(server.bodies) == 1 else reply(body)) as server:
        model = {
            "name": "m",
            "url": server.url,
            "tokenizer": str(model_folder),
            "key_env": "MY_KEY",
            "retries": 0,
            "version": 1,
        }
        # A request costs 0.01 and might cost 0.02, so the cap allows six.
        model |= {
            "input_price": 0,
            "output_price": 1000,
            "max_tokens": 20,
            "max_cost": 0.075,
            "concurrency": 1,
        }
        benchmark = {"longmemeval": {"data": str(tmp_path / "data"), "tracks": ["answers"]}}
        suite = {
            "model": model,
            "budget": "small",
            "systems": ["recompute", "retrieval"],
            "benchmarks": [benchmark],
        }
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
        code, output = command(tmp_path, "run", "suite.yaml")
        assert (code, len(server.bodies), set(server.keys)) == (1, 7, {f"Bearer {KEY}"}), output
        assert "is incomplete on longmemeval/answers" in output
        assert "since it could pass max_cost" in output
        assert "the run has spent 0.06\n" in output

        results = memhorizon.run(suite, tmp_path / HOME, overrides=["model.max_cost=1"])
        accuracy = results.scores.filter(metric="accuracy", condition="plain")
        assert set(accuracy.select("value", "n", "exclusions", "scorer", "complete").rows()) == {
            (0, 3, "1 unscored", OfflineScorer.name, True)
        }
        assert results.costs["cost"].to_list() == pytest.approx([0.04] * 3)
        assert set(results.samples["failure"]) == {"reader_limit", None}

        server.bodies[:] = [None]
        judged = memhorizon.run(suite | {"judge": {"name": "judge", "url": server.url}}, tmp_path / HOME)
        assert {body["model"] for body in server.bodies[1:]} == {"judge"}
        assert judged.jobs["reused"].all()
        rows = judged.scores.filter(
            pl.col("metric").is_in(["accuracy", "false_pass_rate"]), condition="plain"
        )
        assert set(rows.select("metric", "value", "n", "scorer").rows()) == {
            (metric, value, 4, f"judge judge(url={server.url}), prompt 2")
            for metric, value in (("accuracy", 1), ("false_pass_rate", 0))
        }

    assert "give --system, one of: oracle; recompute" in command(tmp_path, "export", "--out", "out.jsonl")[1]
    assert command(tmp_path, "export", "--system", "recompute", "--out", "out.jsonl")[0] == 0
    exported = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert exported == [
        {"question_id": name, "hypothesis": "A trio."} for name in ("q0", "q1", "q2", "taste")
    ]
    assert KEY not in output
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"mlflow.db", "prefect.db", "index.html"} <= {path.name for path in files}
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_job_that_its_judge_leaves_incomplete_is_shown_so_in_prefect(
    tmp_path, model_folder, shared_prefect
):
    def failing_judge(body):
        is_judged = body["model"] == "judge" and "A trio" in body["messages"][1]["content"]
        return error(500) if is_judged else reply(body)

    def scoring_tasks():
        with closing(sqlite3.connect(shared_prefect.prefect / "prefect.db")) as db:
            query = "SELECT name, state_name FROM task_run WHERE name LIKE '%(scoring)' AND end_time NOTNULL"
            return sorted(db.execute(query))

    write(tmp_path / "data", longmemeval("taste", question_type="single-session-preference"))
    with serving(failing_judge) as server:
        suite = {
            "model": {"name": "m", "url": server.url, "tokenizer": str(model_folder)},
            "judge": {"name": "judge", "url": server.url, "retries": 0},
            "budget": "small",
            "systems": ["recompute"],
            "benchmarks": [{"longmemeval": {"data": str(tmp_path / "data"), "tracks": ["answers"]}}],
        }
        results = memhorizon.run(suite, tmp_path / HOME)
    assert results.jobs["status"].to_list() == ["incomplete"] * 2
    eventually(lambda: len(scoring_tasks()) == 2, 60)
    assert scoring_tasks() == [
        (f"{name} answers (scoring)", "Incomplete") for name in ("oracle", "recompute")
    ]
