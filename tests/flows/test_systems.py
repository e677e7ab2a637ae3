"""Learned systems and an installed plug-in, through the commands."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from memhorizon.backends import warehouse
from memhorizon.core.run.home import Home, sqlite_url
from tests.flows import commands
from tests.flows.commands import HOME, ROOT, command


def trainings(home):
    client = MlflowClient(sqlite_url(home.mlflow))
    experiment = client.get_experiment_by_name("memhorizon").experiment_id
    return client, client.search_runs([experiment], "tags.`memhorizon.kind` = 'training'")


@pytest.mark.slow
def test_weights_are_trained_once_and_a_plug_in_plays_beside_them(tmp_path, model_folder, monkeypatch):
    source, site = shutil.copytree(Path(ROOT, "examples", "plugin"), tmp_path / "source"), tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, source], check=True)
    monkeypatch.setattr(commands, "ROOT", f"{ROOT}:{site}")
    home = Home(tmp_path / HOME)
    rules = {"policy": "learned", "capacity": "1KB", "critical": [{"contains": "Street"}]}
    rules |= {"conflicts": "ignore"}  # finding them needs a download
    suite = {"model": str(model_folder), "seed": 1000, "budget": {"window": 160, "read_tokens": 40}}
    suite |= {"systems": ["hybrid", {"retention": rules}, "short_lines", "key_norm"]}
    (tmp_path / "s.yaml").write_text(
        json.dumps(suite | {"benchmarks": [{"parking": {"samples": 3, "distances": [3]}}]})
    )

    code, output = command(tmp_path, "train", "retention", "--out", "r.safetensors")
    assert code == 0 and "reward_constrained" in output and (tmp_path / "r.safetensors").is_file()
    code, output = command(tmp_path, "run", "s.yaml")
    assert code == 0 and "training recurrent" in output and "training retention" not in output
    client, runs = trainings(home)
    assert [run.data.params["recipe"] for run in runs] == ["recurrent", "retention"]
    assert len(client.get_metric_history(runs[0].info.run_id, "loss")) == 30
    rows = warehouse.query(
        home, "SELECT system, count(*) AS n, count(correct) AS scored FROM samples GROUP BY 1"
    )
    assert [(row["n"], row["scored"]) for row in rows.to_pylist()] == [(3, 3)] * 5

    shutil.rmtree(home.weights)  # MLflow is the record
    code, output = command(tmp_path, "run", "s.yaml")
    assert code == 0 and "0 jobs to run, 5 reused" in output and len(trainings(home)[1]) == 2

    (row,) = warehouse.query(
        home, "FROM samples WHERE system LIKE 'retention%' AND sample_id = 'case/1/3' LIMIT 1"
    ).to_pylist()
    code, output = command(tmp_path, "memory", "case/1/3", "--system", row["system"], "--log", "--json")
    shown = json.loads(output)
    assert f"user: I left the car on {row['expected']} Street." in shown["held"]["retention"]
    assert set(row["remembered"].splitlines()[:-1]) <= set(shown["held"]["retention"])
    assert {"keep", "drop"} <= {entry["action"] for entry in shown["log"]}
    assert "slots:" in command(tmp_path, "memory", "case/1/3", "--system", "hybrid")[1]

    check = ["systems", "--model", str(model_folder), "--check"]
    assert command(tmp_path, *check, "short_lines")[0] == 0
    code, output = command(tmp_path, *check, "tests.plugins:Hiding")
    assert code == 1 and "1 of 9 checks failed" in output
