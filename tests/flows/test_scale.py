"""Whole commands on endpoints: kills, caps, hangs, forecasts, and a real llama.cpp server."""

import json
import os
import re
import shutil
import signal
import threading

import psutil
import pytest

import memhorizon
from benchmarks.scale import forecasts, kills, real_server
from benchmarks.scale.mock_server import mock_server
from memhorizon.core.errors import InputError
from memhorizon.core.run.home import Home
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from scripts.llama_server import MODEL, llama_server
from tests.flows.commands import HOME, ROOT, assert_gone, command, started
from tests.server import completion, serving

pytestmark = pytest.mark.slow


def test_kills_repeat_only_requests_in_flight_and_change_no_sample_or_cost(
    tmp_path, model_folder, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", ROOT)
    with mock_server(0.2, 8) as mock:
        suite = kills.suite_of(mock.url, str(model_folder), 24, concurrency=2)
        calm = kills.run_with_kills(tmp_path / "calm", mock, suite, [], 0, 1000)
        plan = ["driver", "job process", "worker", "driver"]
        rough = kills.run_with_kills(tmp_path / "rough", mock, suite, plan, len(calm.log) // 8, 1000)
    assert (calm.status, calm.repeats(), rough.status, len(rough.kills)) == (0, 0, 0, 4)
    assert rough.repeats() <= 2 * 3 * 2 and kills.differences(calm, rough) == []


def test_a_pilot_and_a_reached_cap_are_not_paid_for_again(tmp_path, model_folder, shared_prefect):
    def status():
        return json.loads(command(tmp_path, "status", "--json")[1])

    with mock_server(0.01) as mock:
        suite = kills.suite_of(mock.url, str(model_folder), 24)
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        assert "Nothing was sent" in command(tmp_path, "run", "suite.yaml", "--dry-run")[1]
        assert mock.log() == [] and not (tmp_path / HOME).exists()
        forecast = forecasts.read_forecast(command(tmp_path, "run", "suite.yaml", "--dry-run", "--pilot")[1])

        caps = {name: 1.3 * cost for name, cost in kills.billed(mock.log()).items()}
        capped = memhorizon.run(kills.suite_of(mock.url, str(model_folder), 24, caps), tmp_path / HOME)
        billed, found = kills.billed(mock.log()), status()
        assert capped.unfinished.height and all(billed[name] <= caps[name] for name in caps)
        assert found["resumable"] and sorted(each["spent"] for each in found["spend"]) == pytest.approx(
            sorted(billed.values())
        )

        whole = memhorizon.run(suite, tmp_path / HOME)
        log, found = mock.log(), status()
        from_journal = command(tmp_path, "run", "suite.yaml", "--dry-run")[1]
        assert "All sampled requests got the replies of earlier runs" in from_journal and mock.log() == log
    assert (whole.run, whole.unfinished.height) == (capped.run, 0)
    assert len({entry["prompt"] for entry in log}) == len(log) == sum(each["sent"] for each in found["spend"])
    assert (found["resumable"], found["jobs"]) == (False, {"finished": whole.jobs.height, "left": 0})
    for each in (forecast, forecasts.read_forecast(from_journal)):
        assert each["cost"] == pytest.approx(sum(kills.billed(log).values()), rel=0.25)
    assert not list(Home(tmp_path / HOME).journal.iterdir())


def test_a_hang_and_a_glutton_fail_alone(suite, tmp_path):
    suite["systems"] = ["tests.plugins:Spinning", "tests.plugins:Gluttonous", "retrieval"]
    suite |= {
        "budget": "small",
        "benchmarks": [{"toolargs": {"samples": 2}}],
        "job_timeout": 8,
        "job_memory": "1.2GB",
    }
    with serving() as server:
        suite["model"] = {"name": "m", "url": server.url, "tokenizer": suite["model"]}
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        code, output = command(tmp_path, "run", "suite.yaml")
    assert code == 1
    assert re.search(r"Spinning.* failed .*no progress for 8 s .*plugins.py\", line \d+ in write", output), (
        output
    )
    assert re.search(r"Gluttonous.* failed .*job_memory is 1.2 GB, at .*plugins.py", output), output
    found = kills.rows(
        Home(tmp_path / HOME), "SELECT DISTINCT status FROM jobs WHERE system NOT LIKE 'tests%'"
    )
    assert found == [{"status": "finished"}]
    assert len({json.dumps(body) for body in server.bodies}) == len(server.bodies)


def test_a_run_that_waits_shows_its_progress_and_ends_at_ctrl_c(suite, tmp_path):
    release = threading.Event()
    with serving(lambda _: release.wait(300) and completion()) as server:
        suite["model"] = {"name": "m", "url": server.url, "tokenizer": suite["model"], "concurrency": 3}
        suite |= {"budget": "small", "systems": ["recompute"], "benchmarks": [{"toolargs": {"samples": 8}}]}
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        with started(tmp_path, "run", "suite.yaml") as process:
            next(line for line in process.stderr if "0 requests answered, 3 in flight" in line)
            found = json.loads(command(tmp_path, "status", "--json")[1])
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        release.set()
    assert (found["status"], found["spend"][0]["open"]) == ("running", 3)
    assert len(found["running"]) == found["jobs"]["left"] > 1
    assert process.returncode == 130 and "Traceback" not in errors and len(server.bodies) == 3
    assert_gone(children)


needs_llama_cpp = pytest.mark.skipif(
    not shutil.which(os.environ.get("LLAMA_SERVER") or "llama-server"), reason="needs llama.cpp"
)


@needs_llama_cpp
def test_against_llama_cpp(tmp_path, shared_prefect):
    model = "HuggingFaceTB/SmolLM2-360M-Instruct"
    with llama_server(model, threads=1) as url:
        suite = real_server.suite_of(model, url, url, 2)
        with pytest.raises(InputError, match=r"cannot tell right answers from wrong ones.* of 8"):
            memhorizon.run(suite | {"judge": {"name": model, "url": url, "max_tokens": 4}}, tmp_path)
        results = memhorizon.run(suite | {"judge": None}, tmp_path)
    samples, costs = results.samples, results.costs
    assert results.unfinished.is_empty() and set(samples["benchmark"]) == {
        "threeh",
        "longmemeval",
        "toolargs",
    }
    assert "scored by log-probabilities" in "".join(costs["counts"].drop_nulls())
    assert costs["memory_output_tokens"].sum() > 0 and costs["cached_input_tokens"].sum() > 0


@needs_llama_cpp
def test_a_real_tool_call_through_llama_cpp():
    with llama_server(threads=1) as url:  # the smaller model only repeats the transcript
        jobs = make_plan(load_suite(real_server.suite_of(MODEL, url, url, 2))).jobs
        result = run_job(
            next(job for job in jobs if (job.info.benchmark, job.info.system) == ("toolargs", "oracle"))
        )
    assert any(sample.called for sample in result.samples) and not result.meter.faults
