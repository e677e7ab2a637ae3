"""An official protocol on a local model and a mock judge, through the command."""

import json

import pytest
import yaml

from memhorizon.analysis.official import label
from tests import chat_templates
from tests.datafiles import longmemeval, write
from tests.flows.commands import command
from tests.judges import sound_judge
from tests.server import completion, serving
from tests.tasks.benchmarks.official import stand_ins


def judge(body):
    """The run tests it with our own prompt, which has a system message."""
    if len(body["messages"]) > 1:
        return sound_judge(body)
    return completion("yes" if "bikes" in body["messages"][0]["content"] else "no")


@pytest.mark.slow
def test_a_run_prints_what_differs_and_exports_its_answers(tmp_path):
    write(tmp_path / "data", longmemeval(), longmemeval("q2", question="And cars?"))
    stand_ins.checkout(tmp_path / "clone", stand_ins.LONGMEMEVAL)
    options = {"data": "data", "protocol": "official", "checkout": "clone", "max_tokens": 4, "timings": 1}
    with serving(judge) as server:
        suite = {
            "model": str(chat_templates.save(tmp_path / "model", "chatml")),
            "judge": {"name": "gpt-4o-2024-08-06", "url": server.url},
            "budget": {"window": 256, "read_tokens": 24},
            "systems": ["dense", "retrieval", "snapkv"],
            "benchmarks": [{"longmemeval": options}],
        }
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
        code, output = command(tmp_path, "run", "suite.yaml")
    assert code == 0, output
    lines = {line.partition(":")[0]: line for line in output.splitlines() if "not comparable" in line}
    assert lines["dense"].endswith("xiaowu0162/LongMemEval; max_tokens is 4, not 800.")
    assert lines["snapkv"].endswith("; the system compresses the KV cache.")
    assert "notes were added" in lines["retrieval"]
    assert "LongMemEval's prompt" in output

    labels = json.loads(command(tmp_path, "sql", "SELECT * FROM comparability", "--json")[1])
    assert {row["system"]: label(row) for row in labels} == lines

    query = (
        "SELECT system, list(correct ORDER BY sample_id) AS v FROM samples WHERE protocol NOTNULL GROUP BY 1"
    )
    rows = json.loads(command(tmp_path, "sql", query, "--json")[1])
    assert [row["v"] for row in rows] == [[True, False]] * 4
    assert command(tmp_path, "export", "--system", "dense", "--out", "out.jsonl")[0] == 0
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 2
