"""Networks from scratch, through the commands."""

import json
import shutil

import pytest
from safetensors.torch import load_file

from memhorizon.backends import warehouse
from memhorizon.core.run.home import Home
from tests.flows.commands import HOME, command
from tests.flows.test_systems import trainings
from tests.tasks.training.test_network import SUITE


@pytest.mark.slow
def test_each_network_is_trained_once_tracked_and_scored(tmp_path):
    (tmp_path / "s.yaml").write_text(json.dumps(SUITE))
    run = "run", "s.yaml", "--set", "symbolic.tracks=[access]", "--set", "budget.state_bytes=4KB"
    code, output = command(tmp_path, *run, "--workers", "2")
    assert code == 0 and "training 2 networks" in output and "state bytes" in output, output
    assert [
        sum(line.startswith(f"starting {name}") for line in output.splitlines())
        for name in ("Prefect", "Dask")
    ] == [1, 1]
    home = Home(tmp_path / HOME)

    def rows(query):
        return [tuple(row.values()) for row in warehouse.query(home, query).to_pylist()]

    assert rows("SELECT system, status FROM jobs ORDER BY 1") == [
        ("lstm", "finished"),
        ("transformer", "over_budget"),
    ]
    client, runs = trainings(home)
    assert {run.info.run_name for run in runs} == {
        f"train {name} on symbolic, seed 1000" for name in SUITE["systems"]
    }
    for own in runs:
        name, logged = own.data.params["system"], client.get_metric_history(own.info.run_id, "loss")
        held = rows(f"SELECT x, value FROM curves WHERE curve = 'loss' AND system = '{name}' ORDER BY x")
        assert held == sorted((point.step, point.value) for point in logged) and held[-1][0] == 4096
        saved = load_file(client.download_artifacts(own.info.run_id, "weights.safetensors", str(tmp_path)))
        count = sum(tensor.numel() for key, tensor in saved.items() if key.startswith("network/"))
        assert rows(f"SELECT parameters FROM costs WHERE system = '{name}'") == [(count,)]

    shutil.rmtree(home.path / "weights")
    code, output = command(tmp_path, *run)
    assert code == 0 and "training 2" not in output and len(trainings(home)[1]) == 2, output
    assert rows("SELECT count(DISTINCT run) FROM curves") == [(2,)]


@pytest.mark.slow
def test_a_training_that_diverges_stops_no_other_and_is_named(tmp_path):
    suite = SUITE | {"model": {"parameters": 30_000, "learning_rate": [0.01, 1e30]}, "systems": ["rnn"]}
    (tmp_path / "s.yaml").write_text(json.dumps(suite))
    code, output = command(tmp_path, "run", "s.yaml", "--set", "symbolic.training_tokens=20000")
    assert code == 1 and "training rnn on symbolic, seed 1000 failed" in output, output
    assert "lower model.learning_rate" in output
    assert sorted(run.info.status for run in trainings(Home(tmp_path / HOME))[1]) == ["FAILED", "FINISHED"]
