import json
import re
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from memhorizon.backends.cluster.child_process import free_port
from memhorizon.backends.models.endpoint.choices import parse_choice
from memhorizon.backends.models.endpoint.connection import ESTIMATED
from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from tests import datafiles, tiny
from tests.server import completion, error, in_turn, serving, tool_call

ACCESS = {"threeh": {"tracks": ["access"], "distances": [4], "samples": 16}}


@pytest.fixture
def plan(model_folder):
    def make(url, benchmark, systems=("recompute",), **model):
        model = {"name": "m", "url": url, "tokenizer": str(model_folder), "retries": 0} | model
        suite = {"model": model, "budget": {"window": 256, "read_tokens": 64}, "seed": 1000}
        jobs = make_plan(load_suite(suite | {"systems": list(systems), "benchmarks": [benchmark]})).jobs
        return {job.info.system: job for job in jobs}

    return make


def in_view(body):
    return body["messages"][1]["content"].partition("\n\nReply with exactly")[0]


def completes_the_line(body):
    *history, last = in_view(body).split("\n")
    found = [line[len(last) :] for line in history if line.startswith(last)]
    return completion(f"It is**{found[0]}**" if found else "I cannot tell.")


@pytest.mark.parametrize(("distance", "in_window"), [(0.5, 8), (4, 0)])
def test_an_endpoint_sees_the_last_window_and_the_notes_and_nothing_else(plan, distance, in_window):
    access = {"threeh": ACCESS["threeh"] | {"distances": [distance], "samples": 8}}
    with serving(completes_the_line) as server:
        right = {}
        for name, job in plan(server.url, access, ["recompute", "retrieval", "dense", "none"]).items():
            server.bodies.clear()
            result = run_job(job)
            right[name] = sum(sample.correct for sample in result.samples)
            longest = max(len(tiny.tokenizer().encode(in_view(body))) for body in server.bodies)
            assert (250 <= longest <= 256) == ("recompute" in name), name
            assert (result.meter.keys_attended > 256) == (name == "dense")
            assert (result.meter.device_bytes, result.meter.input_tokens) == (None, 100 * 8)
            assert len(server.bodies) == (4 if name == "none" else 8) or name == "recompute"
    remembering = dict.fromkeys(["retrieval(context=recompute)", "dense", "oracle"], 8)
    assert right == remembering | {"recompute": in_window, "none": 0}


def test_a_reply_that_names_every_option_is_wrong(plan):
    with serving(lambda body: completion(body["messages"][1]["content"].rpartition("\n")[2])) as server:
        samples = run_job(plan(server.url, ACCESS)["recompute"]).samples
    assert {(sample.status, sample.correct) for sample in samples} == {("scored", False)}


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (error(500), "failed"),
        (completion("x", "length"), "truncated"),
        (completion(None, refusal="No."), "refused"),
    ],
)
@pytest.mark.parametrize("benchmark", [ACCESS, {"longmemeval": {"samples": 2}}, {"toolargs": {"samples": 2}}])
def test_a_fault_is_never_a_wrong_answer(plan, benchmark, reply, status):
    with serving(in_turn(reply)) as server:
        samples = run_job(plan(server.url, benchmark)["recompute"]).samples
    assert {(sample.status, sample.correct, sample.answer) for sample in samples} == {(status, None, None)}
    assert all(
        value is None
        for s in samples
        for name, value in (s.metrics or {}).items()
        if name != "evidence_recall"
    )


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("New York, not Paris.", " New York"),
        ("Paris\n\nShe left York.", " Paris"),
        ("I do not know.", " I don't know"),
        ("Not Paris.", "Not Paris."),
        ("Paris or York", "Paris or York"),
        ("She first lived in York.\nThen she moved.\n\n**Answer:** Paris", " Paris"),
        ('York was her first home.\nShe left it.\n\n"Paris"', " Paris"),
        ("She left York, so the answer is Paris.", " Paris"),
        ("It isn't York but Paris.", " Paris"),
        ("Paris rather than York.", " Paris"),
        ("York\nParis", "York\nParis"),
        ("It is one of these:\n- York\n- Paris", "It is one of these:\n- York\n- Paris"),
        ("Answer: York or Paris", "Answer: York or Paris"),
    ],
)
def test_a_choice_is_the_one_option_that_a_reply_stands_by(reply, chosen):
    assert parse_choice([" York", " New York", " Paris", " I don't know"], reply).text == chosen


def test_tools_go_as_native_calls_under_names_that_the_api_takes(plan, tmp_path):
    folder = datafiles.mem2actbench(tmp_path)

    def call(body):
        names = [tool["function"]["name"] for tool in body.get("tools", ())]
        assert all(re.fullmatch(r"[\w-]+", name) for name in names)
        return tool_call("Get_User_v2", '{"id": "12345"}') if names else completion("12345")

    with serving(call) as server:
        result = run_job(plan(server.url, {"toolargs": {"data": str(folder)}})["recompute"])
    first = result.samples[0]
    assert (json.loads(first.answer)["name"], first.correct, first.metrics["schema_validity"]) == (
        "Get User.v2",
        True,
        0,
    )
    # The direct questions only diagnose, so they are not among the system's tokens.
    assert (result.meter.input_tokens, result.meter.aside_input_tokens) == (300, 300)


def test_an_agent_that_makes_two_calls_at_once_has_neither_run(plan):
    def both(body):
        first, second = (tool_call(tool["function"]["name"], "{}") for tool in body["tools"][:2])
        calls = [reply[1]["choices"][0]["message"]["tool_calls"][0] for reply in (first, second)]
        return completion(None, "tool_calls", tool_calls=calls)

    with serving(both) as server:
        result = run_job(
            plan(server.url, {"agent": {"form": "free", "distances": [1], "samples": 2}})["recompute"]
        )
    assert {sample.correct for sample in result.samples} == {False}
    steps = [step for sample in result.samples for step in json.loads(sample.trajectory)]
    assert {(step["action"].count('"name"'), step["result"]) for step in steps} == {(2, None)}


def test_histories_with_one_question_each_still_overlap(plan, tmp_path):
    data = datafiles.write(
        tmp_path / "data", *(datafiles.longmemeval(f"q{n}", question=f"{n}?") for n in range(8))
    )
    together = threading.Barrier(4, timeout=30)
    with serving(lambda _: together.wait() + 1 and completion("Three.")) as server:
        result = run_job(plan(server.url, {"longmemeval": {"data": str(data)}}, concurrency=4)["recompute"])
    assert [(s.sample_id, s.answer) for s in result.samples] == [(f"q{n}", "Three.") for n in range(8)]
    assert (server.most_open, result.meter.questions) == (4, 8)


@pytest.mark.parametrize(
    ("benchmark", "systems", "model", "message"),
    [
        (ACCESS, ["sinks"], {}, r"systems\[0\]: sinks: an endpoint cannot keep or drop keys"),
        (ACCESS, [{"retrieval": {"context": "window"}}], {}, "an endpoint cannot keep or drop keys"),
        ("threeh", ["recompute"], {}, "the stability track needs losses"),
        (ACCESS, ["dense"], {"max_cost": 1}, "max_cost needs input_price"),
        (ACCESS, ["dense"], {"key_env": "sk-secret"}, "key_env is not the name"),
        (ACCESS, ["dense"], {"url": "http://me:sk-secret@127.0.0.1/v1"}, "url holds a user name"),
        (ACCESS, ["dense"], {"api_key": "sk-secret"}, 'no option "api_key"'),
    ],
)
def test_what_an_endpoint_cannot_do_is_refused_by_the_plan(plan, benchmark, systems, model, message):
    with serving() as server, pytest.raises(InputError, match=message) as raised:
        plan(model.pop("url", server.url), benchmark, systems, **model)
    assert "sk-secret" not in str(raised.value)
    assert not server.bodies


def test_what_a_memory_models_server_left_out_is_reported(plan):
    with serving() as server, serving(lambda _: completion(usage=None)) as other:
        system = {"compaction": {"memory_model": {"name": "helper", "url": other.url}}}
        jobs = plan(server.url, {"longmemeval": {"samples": 2, "distances": [2]}}, [system])
        meter = run_job(next(job for name, job in jobs.items() if "compaction" in name)).meter
    assert meter.tallies[ESTIMATED] == len(other.bodies) > 0


def test_prices_and_concurrency_change_no_key(plan):
    with serving() as server:
        keys = [
            plan(server.url, ACCESS, **model)["recompute"].info.job_key
            for model in (
                {},
                {"concurrency": 9, "input_price": 1, "output_price": 2},
                {"name": "n"},
                {"max_tokens": 5},
            )
        ]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


@pytest.mark.slow
def test_against_transformers_serve(plan, tmp_path):
    folder, port = tiny.save(tmp_path / "model"), free_port()
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while server.poll() is None:
                with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            job = plan(f"http://127.0.0.1:{port}/v1", ACCESS, name=str(folder), max_tokens=3)["recompute"]
            result = run_job(job)
        finally:
            server.kill()
    # A random model never ends its reply.
    assert {sample.status for sample in result.samples} == {"truncated"}, result.samples[0].detail
    assert (result.meter.requests, result.meter.output_tokens) == (16, 48)
    assert result.meter.input_tokens / 16 == pytest.approx(256 + result.meter.fixed_tokens, abs=12)
