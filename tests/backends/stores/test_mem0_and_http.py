"""Stores and memory models in other packages and processes, through whole jobs."""

import json
import threading
from dataclasses import dataclass, replace
from datetime import datetime

import pytest

from memhorizon import Event, InputError
from memhorizon.backends.stores.http import DECLARED
from memhorizon.backends.stores.products.mem0 import PARSE_FAILURES
from memhorizon.core.benchmark import Shard, Work
from memhorizon.core.episode import EndConversation, Forget, Probes, Question
from memhorizon.core.errors import ServiceError
from memhorizon.core.suite.system import expand_systems
from memhorizon.core.suite.yaml_file import parse_yaml
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.single_system import named_jobs, plan_single_system
from tests import stored, tiny
from tests.scripted import script
from tests.server import completion, error, serving
from tests.services import example_service, extracts_for_mem0

FACT = Event("The badge of Ansel reads quillwort.", "fact", "user", datetime(2021, 3, 4))
ASK = Probes((Question(FACT.text, (" a", " b"), role="user"),))
PRICES = {"input_price": 2, "output_price": 10}


@dataclass(frozen=True)
class Steps(Shard):
    histories: list
    replies: list

    def episodes(self, tokenizer):
        return (script(*steps, replies=self.replies) for steps in self.histories)


def played(entry, model, *histories):
    (job,), replies = (
        named_jobs(plan_single_system(entry, model if isinstance(model, dict) else str(model))),
        [],
    )
    result = run_job(replace(job, shard=Steps("t", "plain", 1, Work(0), histories, replies)))
    return [answer for batch in replies for answer in batch], result


@pytest.fixture
def mem0(embedder_folder):
    return lambda url: {
        "mem0": {"embedding_model": str(embedder_folder), "memory_model": {"name": "m", "url": url}}
    }


def test_a_fact_is_written_through_mem0_and_read_back(mem0, model_folder, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "unused")
    with serving(extracts_for_mem0) as model:
        first = [FACT, EndConversation(), ASK, Forget("fact"), ASK]
        answers, result = played(mem0(model.url), model_folder, first, [FACT, EndConversation()], [ASK])
    assert [answer.notes for answer in answers] == [f"[4 March 2021] {FACT.text}\n", "", ""]
    assert answers[0].sources == {"fact"}
    system, user = (message["content"] for message in model.bodies[0]["messages"])
    assert "## Observation Date\n2021-03-04\n" in user and f"[4 March 2021] {FACT.text}" in user
    assert len(model.bodies) == 1  # both histories make the same request, and each is charged
    assert model.bodies[0]["response_format"] == {"type": "json_object"}
    meter, sent = result.meter, len(tiny.tokenizer().encode(system)) + len(tiny.tokenizer().encode(user))
    assert 2 * sent < meter.write_model_tokens < 2 * sent + 200 and sent > 5000
    assert (meter.tallies, meter.faults) == ({"writes": 2, "empty writes": 0, "facts written": 2}, {})
    assert meter.external_bytes > 10_000 and meter.embedded_tokens and meter.memory_input_tokens == 200


@pytest.mark.parametrize(
    ("reply", "failures"),
    [
        ('{"memory": []}', 0),
        ("Sure!", 1),
        ("", 1),
        ('{"facts": ["a"]}', 1),
        ('{"memory": ["a"]}', 1),
        ("[1]", 1),
    ],
)
def test_mem0s_empty_writes_and_parse_failures_are_counted(reply, failures, mem0, model_folder):
    with serving(lambda _: completion(reply)) as model:
        _, result = played(mem0(model.url), model_folder, [FACT, EndConversation(), ASK])
    assert result.meter.tallies == {"writes": 1, "empty writes": 1, "facts written": 0}
    assert result.meter.faults == {"histories in which Mem0 wrote no fact": 1} | (
        {PARSE_FAILURES: 1} if failures else {}
    )


def test_a_memory_model_that_is_down_fails_the_job(mem0, model_folder):
    with serving(lambda _: error(404)) as model, pytest.raises(ServiceError, match="HTTP 404"):
        played(mem0(model.url), model_folder, [FACT, EndConversation()])


def test_a_memory_endpoint_is_paid_for_with_its_hidden_reasoning(model_folder, tmp_path):
    with serving(lambda _: completion("a note", usage=(1000, 500))) as model:
        entry = {"compaction": {"every": 2, "memory_model": {"name": "m", "url": model.url} | PRICES}}
        (answer,), result = played(entry, model_folder, [FACT, ASK])
        entry["compaction"]["memory_model"]["max_cost"] = 0.0001
        with pytest.raises(ServiceError, match="max_cost"):
            played(entry, model_folder, [FACT])
    assert (answer.notes, len(model.bodies)) == ("a note\n", 1)
    assert result.meter.write_model_tokens > 500
    samples, prices = stored.answers({1: "11"}), {f"memory_{key}": price for key, price in PRICES.items()}
    unpriced_reader = replace(result.meter, input_tokens=5, output_tokens=5)
    jobs = [
        stored.job("priced", samples, meter=result.meter, **prices),
        stored.job("unpriced", samples, meter=result.meter),
        stored.job("half", samples, meter=unpriced_reader, **prices),
        stored.job("both", samples, meter=unpriced_reader, input_price=100.0, output_price=100.0, **prices),
    ]
    costs = dict(stored.results(tmp_path, *jobs).costs.select("system", "cost").rows())
    assert costs == pytest.approx({"priced": 0.007, "unpriced": None, "half": None, "both": 0.008})


def test_a_local_memory_model_writes_in_place_of_the_reader(model_folder, tmp_path):
    other, jobs = tiny.save(tmp_path, "qwen3"), []
    notes = []
    for lent in (None, str(model_folder), str(other)):
        entry = {"compaction": {"every": 2, "memory_model": lent}}
        jobs += named_jobs(plan_single_system(entry, str(model_folder)))
        notes.append(played(entry, model_folder, [FACT, ASK])[0][0].notes)
    assert notes[0] == notes[1] != notes[2]
    assert len({job.info.job_key for job in jobs}) == len({job.info.system for job in jobs}) == 3


def test_the_http_contract(model_folder, monkeypatch):
    monkeypatch.setenv("MY_KEY", "s3cret-key")

    def service(body):
        notes = {"notes": [{"text": "hi", "sources": ["0"]}], "model_tokens": 7} if "probe" in body else {}
        return 200, {"bytes": 1000} | notes | ({"model_tokens": 11} if "event" in body else {})

    with serving(service) as seen:
        (answer,), result = played(
            {"http": {"url": seen.url, "key_env": "MY_KEY"}}, model_folder, [FACT, ASK]
        )
    (written,), (read,) = ([body for body in seen.bodies if key in body] for key in ("event", "probe"))
    assert (seen.bodies[0]["contract"], seen.bodies[0]["budget"]["window"]) == (1, 256)
    assert written["event"] == {
        "text": FACT.text,
        "id": "0",
        "role": "user",
        "time": "2021-03-04T00:00:00",
        "conversation": 0,
        "calls": [],
        "tool": None,
        "user": None,
    }
    assert (read["query"]["text"], read["max_tokens"], read["probe"]) == (FACT.text, 64, True)
    assert len({body["history"] for body in seen.bodies}) == 1 and set(seen.keys) == {"Bearer s3cret-key"}
    meter = result.meter
    assert (answer.notes, answer.sources, meter.write_model_tokens, meter.read_model_tokens) == (
        "hi\n",
        {"fact"},
        11,
        7,
    )
    assert 1000 < meter.external_bytes < 1100 and meter.tallies == {DECLARED: 18}


def test_a_service_is_charged_for_the_memory_model(model_folder):
    long = replace(FACT, text=FACT.text * 9)
    with (
        example_service() as url,
        serving(lambda _: completion("Ansel has quillwort.", usage=(90, 1))) as model,
    ):
        entry = {"http": {"url": url, "memory_model": {"name": "m", "url": model.url} | PRICES}}
        answers, result = played(entry, model_folder, [long, ASK], [long, ASK])
        entry["http"]["memory_model"]["max_cost"] = 0.00001
        with pytest.raises(ServiceError, match="max_cost"):
            played(entry, model_folder, [long])
    assert [answer.notes for answer in answers] == ["Ansel has quillwort.\n"] * 2
    texts = model.bodies[0]["messages"][0]["content"], "Ansel has quillwort."
    assert result.meter.write_model_tokens == 2 * sum(len(tiny.tokenizer().encode(text)) for text in texts)
    assert result.meter.tallies == {}


def test_a_service_that_hangs_fails_the_job(model_folder):
    release = threading.Event()
    with serving(lambda _: release.wait() and (200, {})) as seen:
        with pytest.raises(ServiceError, match=r"/open did not answer in 0\.2 s"):
            played({"http": {"url": seen.url, "timeout": 0.2}}, model_folder, [FACT])
        release.set()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, {}), 'without "bytes"'),
        ((200, {"bytes": 1}), 'without "notes"'),
        ((200, {"bytes": -1}), "bytes: input should be greater"),
        ((200, "<html>"), "broke the contract"),
        ((200, json.dumps({"bytes": 1, "notes": ["text"]})), "notes.0"),
        (error(500), "open answered HTTP 500"),
        (error(404), "open answered HTTP 404"),
    ],
)
def test_a_service_that_breaks_the_contract_fails_the_job(reply, message, model_folder):
    with serving(lambda _: reply) as seen, pytest.raises(ServiceError, match=message):
        played({"http": {"url": seen.url}}, model_folder, [FACT, ASK])


def test_a_cap_is_refused_unless_it_can_cover_the_memory_model(model_folder):
    other = {"name": "m", "url": "http://127.0.0.1:1/v1"}
    reader = other | PRICES | {"tokenizer": str(model_folder), "max_cost": 1}
    for lent, message in ((other, "add input_price"), (other | PRICES | {"max_cost": 1}, "set it there")):
        with pytest.raises(InputError, match=message):
            plan_single_system({"compaction": {"memory_model": lent}}, reader)


def test_only_a_services_url_and_version_decide_its_key(model_folder):
    entries = [
        {"http": {"url": "http://127.0.0.1:1"} | more} for more in ({}, {"timeout": 9}, {"version": "2"})
    ]
    keys = [named_jobs(plan_single_system(entry, str(model_folder)))[0].info.job_key for entry in entries]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("typed", "version"), [("3", "3"), ("2.5", "2.5"), ("2026-03-01", "2026-03-01"), ("null", None)]
)
def test_a_service_is_pinned_by_a_version_of_any_spelling(typed, version):
    (system,) = expand_systems(parse_yaml(f"http: {{url: 'http://127.0.0.1:1', version: {typed}}}"))
    store = system.stores[0].build()
    assert (store.version, store.has_fixed_version()) == (version, version is not None)


def test_a_secret_in_a_url_is_refused_and_not_repeated(model_folder):
    with pytest.raises(InputError, match="key_env") as raised:
        plan_single_system({"http": {"url": "http://me:SECRET@127.0.0.1:1"}}, str(model_folder))
    assert "SECRET" not in str(raised.value)
