import json
import subprocess
import sys

import pytest

from tests.stored import answers, job, results


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run suite.yaml --set budgit=1", 'suite.yaml: no key "budgit"; did you mean "budget"?'),
        ("run suite.yaml --set systems=[sink]", 'suite.yaml: systems[0]: no system "sink"; did you mean'),
        (
            "run suite.yaml --set budget.read_tokens=63",
            "suite.yaml: systems[1]: retrieval: window (64) cannot",
        ),
        (
            "run suite.yaml --set threeh.text=absent.txt",
            "suite.yaml: benchmarks[0]: threeh: text: there is no",
        ),
        ("run suite.yaml --set window", "--set window: expected KEY=VALUE"),
        ("run suite.yaml --home suite.yaml", "the home"),
        ("run suite.yaml --home what?", "DuckDB cannot write under"),
        ("run suite.yaml --set model.device=cuda:99", 'model: device is "cuda:99", and this machine has'),
        (
            "run suite.yaml --set systems=['memhorizon:Store']",
            "suite.yaml: systems[0]: memhorizon:Store: it is abstract; define read, write",
        ),
        ("run suite.yaml --set seed=2020-13-45", "--set seed=2020-13-45: not valid YAML"),
        (
            "run suite.yaml --set threeh.text=~nobody-here/x",
            "suite.yaml: benchmarks[0]: threeh: text: there is no",
        ),
        (f"run suite.yaml --set model=./{'x' * 300}", "suite.yaml: model: there is no folder"),
        (
            "run suite.yaml --set threeh.length=1.0e+308",
            "suite.yaml: benchmarks[0]: threeh: a length is over",
        ),
        (
            "run suite.yaml --set threeh.distances=[131072]",
            "suite.yaml: benchmarks[0]: threeh: the default text has",
        ),
        ("run absent.yaml", "there is no file absent.yaml"),
        ("run quik", 'no suite file or built-in suite "quik"; did you mean "quick"?'),
        ("report", "there are no runs in"),
        ("ui", "there are no runs in"),
        ("sql SELECT", "there are no runs in"),
    ],
)
def test_a_mistake_exits_2_before_anything_starts(command, tmp_path, arguments, message):
    code, _, error = command(*arguments.split())
    assert code == 2
    assert error.startswith(f"error: {message}")
    assert [path.name for path in tmp_path.iterdir()] == ["suite.yaml"]


def test_a_dry_run_counts_the_work_and_stores_nothing(command, tmp_path):
    code, output, _ = command("run", "suite.yaml", "--dry-run")
    assert code == 0
    assert ["threeh/access", "sinks", "1", "8"] in [line.split()[:4] for line in output.splitlines()]
    assert "9 jobs, about" in output
    assert "Estimated time" in output
    assert not (tmp_path / ".memhorizon").exists()


def test_systems_lists_names_and_options(command):
    listed = {entry["name"]: entry for entry in json.loads(command("systems", "--json")[1])}
    assert set(listed) == {
        *("window", "sinks", "recompute", "dense", "none", "oracle", "placebo"),
        *("recurrent", "random_slots", "surprising_slots"),
        *("h2o", "tova", "snapkv", "knorm", "keydiff", "expected_attention", "kivi", "infllm"),
        *("retrieval", "hybrid", "compaction", "files", "retention", "proactive", "mem0", "http"),
        *("graph", "memgpt", "reflexion", "langmem", "llamaindex", "graphiti", "hindsight"),
        *("rnn", "lstm_1997", "lstm", "transformer", "transformer_xl", "titans", "engram"),
    }
    assert listed["sinks"]["options"] == {"count": 4}


def test_sql_prints_json_and_text_as_text(command, tmp_path, monkeypatch):
    results(tmp_path, job("[red]a\x1b[0m", answers({1: "11 10"})))
    monkeypatch.setenv("MEMHORIZON_HOME", str(tmp_path))
    query = "SELECT sum(n) AS n, 'nan'::DOUBLE AS odd FROM scores"
    assert json.loads(command("sql", query, "--json")[1]) == [{"n": 6, "odd": None}]
    assert r"[red]a\x1b[0m" in command("sql", "SELECT system FROM jobs")[1]
    assert command("sql", "SELECT nope FROM jobs")[0] == 2


def test_help_loads_no_heavy_library():
    run = [sys.executable, "-X", "importtime", "-m", "memhorizon", "--help"]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "mlflow", "prefect", "polars", "duckdb", "distributed", "plotly"}
