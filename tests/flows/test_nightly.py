"""A served deployment, on a mock endpoint that changes under its name. Nights are started as the UI does."""

import json
import signal
import threading
from contextlib import contextmanager

import httpx
import psutil
import pytest

from memhorizon.backends import warehouse
from memhorizon.core.run.home import Home
from tests.backends.models.endpoint.test_reader import completes_the_line
from tests.flows.commands import HOME, assert_gone, command, eventually, holding, listening, started
from tests.server import completion, serving

pytestmark = pytest.mark.slow
SECRET = "T0KEN-of-the-hook"


class Prefect:
    def __init__(self, page):
        address, _, self.deployment = page.partition("/deployments/deployment/")
        self.api = httpx.Client(base_url=f"{address}/api", trust_env=False, timeout=60)

    def ask(self, method, path, body=None):
        """Prefect answers 503 while its SQLite file is busy, and its own clients then ask again."""

        def served():
            reply = self.api.request(method, path, json=body)
            return reply.status_code != 503 and reply

        return eventually(served).raise_for_status().json()

    def trigger(self):
        return self.ask("POST", f"/deployments/{self.deployment}/create_flow_run", {})["id"]

    def state(self, run):
        return self.ask("GET", f"/flow_runs/{run}")["state"]

    def ending(self, run):
        eventually(lambda: self.state(run)["type"] not in ("SCHEDULED", "PENDING", "RUNNING"))
        return self.state(run)["name"]

    def summary(self, run):
        (artifact,) = self.ask("POST", "/artifacts/filter", {"flow_runs": {"id": {"any_": [run]}}})
        return artifact["data"]


@contextmanager
def nightly(folder, hook):
    arguments = ["--cron", "0 0 29 2 *", "--timezone", "Asia/Tokyo", "--webhook", f"{hook.url}/{SECRET}"]
    with started(folder, "nightly", "watch.yaml", *arguments) as process:
        lines = [process.stdout.readline() for _ in range(4)]
        assert "-02-29 00:00 Asia/Tokyo" in lines[3], process.stderr.read()
        yield process, Prefect(lines[2].split()[1])


def test_a_baseline_a_killed_night_that_resumes_and_a_regression(tmp_path, model_folder, monkeypatch):
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "2")
    home, stuck, free = Home(tmp_path / HOME), threading.Event(), threading.Event()

    def weakened(body):
        if len(model.bodies) > 32 and not free.is_set():  # the first job is done
            stuck.set()
            free.wait(300)
        return completion("I cannot tell.")

    with serving(completes_the_line) as model, serving() as hook:
        suite = {"model": {"name": "m", "url": model.url, "tokenizer": str(model_folder)}, "seed": 1000}
        suite |= {"budget": {"window": 256, "read_tokens": 64}, "systems": ["retrieval"]}
        suite |= {"benchmarks": [{"threeh": {"tracks": ["access"], "distances": [2], "samples": 32}}]}
        (tmp_path / "watch.yaml").write_text(json.dumps(suite))
        with nightly(tmp_path, hook) as (process, prefect):
            first = prefect.trigger()
            assert (prefect.ending(first), hook.bodies) == ("Completed", [])
            assert "this night is the baseline" in prefect.summary(first)
            assert "being served" in command(tmp_path, "nightly", "watch.yaml", "--cron", "0 0 1 1 *")[1]

            model.bodies.clear()
            model.reply, killed = weakened, prefect.trigger()
            assert stuck.wait(300)
            assert prefect.ending(prefect.trigger()) == "Cancelled"  # runs never overlap
            children = psutil.Process(process.pid).children(recursive=True)
            assert listening(children) == {"127.0.0.1"}
        assert_gone(children)
        free.set()

        model.bodies.clear()
        with nightly(tmp_path, hook) as (process, prefect):
            (news,) = eventually(lambda: hook.bodies)
            assert len(model.bodies) == 32 + 64  # the second job, and the reserve of both
            resumed = news["links"]["Prefect"].rpartition("/")[2]
            assert (prefect.ending(killed), prefect.ending(resumed)) == ("Crashed", "Regression")
            assert f"[MLflow]({news['links']['MLflow']})" in prefect.summary(resumed)
            (tmp_path / "watch.yaml").write_text("model: gone")
            assert prefect.ending(prefect.trigger()) == "Failed"
            assert hook.bodies[1]["verdict"] == "stopped" and "budget is missing" in hook.bodies[1]["text"]
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 0
        assert_gone(children)

    runs = warehouse.query(home, "SELECT run, verdict, is_baseline FROM runs ORDER BY started").to_pylist()
    assert [(run["verdict"], run["is_baseline"]) for run in runs] == [
        ("baseline", True),
        ("regression", False),
    ]
    assert (news["baseline"], news["run"]) == tuple(run["run"] for run in runs)
    assert "accuracy went from 100.0% to 0.0% (n = 64" in news["text"]
    assert (
        warehouse.query(home, "FROM changes WHERE verdict = 'worse'").num_rows
        == len(news["regressions"])
        == 2
    )
    assert not holding(tmp_path, SECRET)
    assert command(tmp_path, "compare", "baseline", "latest")[0] == 3
    assert runs[1]["run"] in command(tmp_path, "baseline", "latest")[1]
    assert command(tmp_path, "compare", "baseline", "latest")[0] == 0
