"""A home that release 0.1.0 wrote, unpacked somewhere else, gives the answers that the release gave."""

import json
import tarfile
from pathlib import Path

import pytest
from mlflow import MlflowClient

from memhorizon.backends.tracking.connection import Connection
from memhorizon.backends.tracking.training_run import find_training
from memhorizon.core.run.home import Home

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "home-format-1.tar.xz"


@pytest.fixture
def home(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("MEMHORIZON_HOME", str(tmp_path / "home"))
    return Home(tmp_path / "home")


@pytest.fixture
def expected(home):
    return json.loads(home.path.with_name("expected.json").read_text())


def rounded(value):
    """Another processor may differ in a statistic's last digits."""
    return json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.9g}"))


def as_released(row):
    """Intervals have been corrected since, `unconfirmed` was then called `same`, and reuse went unsaid."""
    edges = {name: row[name] is None for name in ("low", "high", "harm_low", "harm_high") if name in row}
    kept = {name: value for name, value in row.items() if name != "reused"} | edges
    return kept | ({"verdict": "same"} if row.get("verdict") == "unconfirmed" else {})


def measured(rows):
    """There are more tests since, with other corrections, but the released ones find the same."""
    names = ("system", "track", "condition", "metric", "distance", "n", "before", "after", "change", "p")
    return {(*(row[name] for name in names), row["verdict"] == "worse") for row in rows}


def assert_views(command, views):
    """A later release may add columns, and no view promises an order."""
    for name, rows in views.items():
        columns = ", ".join(f'"{column}"' for column in rows[0]) if rows else "*"
        found = json.loads(command("sql", f"SELECT {columns} FROM {name}", "--json")[1])
        if name in ("scores", "totals", "pairs", "changes"):
            found, rows = (list(map(as_released, each)) for each in (found, rows))
        assert sorted(rounded(found), key=json.dumps) == sorted(rounded(rows), key=json.dumps), name


def test_the_views_are_the_same_before_and_after_a_report(command, home, expected):
    assert_views(command, expected["views"])
    code, output, _ = command("report")
    assert code == 0 and max(run["run"] for run in expected["views"]["runs"]) in output
    assert home.dashboard.is_file()
    assert_views(command, expected["views"])


def test_the_child_runs_alone_give_the_same_views(command, home, expected):
    for derived in (home.results, home.view_cache, *home.artifacts.rglob("results.parquet")):
        derived.unlink()
    assert command("report")[0] == 0
    assert_views(command, expected["views"])


def test_compare_memory_and_baseline_answer_as_they_did(command, expected):
    for case in expected["commands"]:
        upgrade_step = ["--tolerance", "1"] * (case["arguments"][0] == "compare")
        code, output, _ = command(*case["arguments"], *upgrade_step)
        assert code == case["exit_code"], case["arguments"]
        if case["arguments"][0] != "compare":
            assert output.replace("─", "").split() == case["output"].replace("─", "").split()
        elif "--json" in case["arguments"]:
            found, wanted = (rounded(json.loads(each)) for each in (output, case["output"]))
            assert found["regression"] == wanted["regression"]
            assert measured(found["rows"]) >= measured(wanted["rows"])


def test_a_saved_baseline_gives_the_same_comparison(command, home, tmp_path):
    saved = str(tmp_path / "baseline.zip")
    assert command("baseline", "--out", saved)[0] == 0
    found = command("compare", saved, "latest", "--json")
    assert found[0] == 3 and found[1] == command("compare", "baseline", "latest", "--json")[1]


def test_the_baseline_can_be_moved(command, expected):
    assert max(run["run"] for run in expected["views"]["runs"]) in command("baseline", "latest")[1]
    assert command("compare", "baseline", "latest")[0] == 0


def test_mlflow_finds_the_files_and_the_trained_weights(home):
    mlflow = Connection(home)
    assert all(MlflowClient(mlflow.uri).list_artifacts(run.info.run_id) for run in mlflow.search({}))
    (weights,) = home.weights.glob("*.safetensors")
    path, _ = find_training(mlflow, weights.stem.removeprefix("retention-"))
    assert path.read_bytes() == weights.read_bytes()
