"""Forecasts, against what a mock server counts when the whole plan is really run."""

import gzip
import hashlib
import json
from dataclasses import dataclass, replace

import pytest

from benchmarks.scale.mock_server import reply_to
from memhorizon import Store
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.models.endpoint.gateway.journal import Journal
from memhorizon.backends.models.job_resources import JobResources
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.errors import ServiceError
from memhorizon.core.process.turns import Turns
from memhorizon.core.run.job import endpoints_of
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.dry_run.agent_actors import EarlierTask
from memhorizon.tasks.dry_run.earlier_replies import EarlierReplies
from memhorizon.tasks.dry_run.forecast import forecast
from memhorizon.tasks.job import run_job_with
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.scoring.judge.calibration import calibration_cases
from tests.server import completion, serving

REASONING = 700


def thinking(body):
    """Bills three tokens a word, and much hidden reasoning for a store's requests only."""
    words = sum(len(message["content"].split()) for message in body["messages"])
    return completion("The key is blue.", usage=(3 * words, 5 if len(body["messages"]) > 1 else REASONING))


def plan_of(server, tokenizer, seed, samples, systems=("compaction",), benchmark=None, **options):
    model = {"name": "m", "url": server.url, "tokenizer": str(tokenizer), "concurrency": 4}
    suite = {
        "model": model | {"input_price": 1, "output_price": 10} | options,
        "seed": seed,
        "budget": {"window": 512, "read_tokens": 128, "write_tokens": 128},
        "systems": list(systems),
        "benchmarks": [
            benchmark or {"longmemeval": {"samples": samples, "distances": [2], "tracks": ["answers"]}}
        ],
    }
    return make_plan(load_suite(suite))


def run(plan, journal=None):
    turn = Turns().take(0)
    with Gateway(endpoints_of(plan.jobs), Journal(journal)) as gateway, turn.held():
        return [(job, run_job_with(job, JobResources(ModelCache(), gateway.send, turn))) for job in plan.jobs]


def predict(plan, *journals):
    replies = EarlierReplies(journals)
    return forecast(plan, lambda job: job.info.system, replies), replies.counts


@pytest.fixture(scope="module")
def earlier(model_folder, tmp_path_factory):
    """A server, and the journal of a small run on it."""
    path = tmp_path_factory.mktemp("journal") / "run.jsonl"
    with serving(thinking) as server:
        run(plan_of(server, model_folder, 1, 8), path)
        yield server, path.read_bytes().splitlines()


def test_an_earlier_run_gives_the_cost_of_reasoning_and_of_the_servers_tokenizer(earlier, model_folder):
    server, journal = earlier
    plan = plan_of(server, model_folder, 2, 32)
    server.bodies.clear()
    (found, counts), (guess, _) = predict(plan, journal), predict(plan)
    assert server.bodies == [] and not found.gaps and counts["measured"] and not counts["assumed"]
    run(plan)
    usage = [thinking(body)[1]["usage"] for body in server.bodies]
    cost = sum(each["prompt_tokens"] + 10 * each["completion_tokens"] for each in usage) / 1e6
    assert found.total.requests == pytest.approx(len(usage), rel=0.25)
    assert found.total.cost == pytest.approx(cost, rel=0.25)
    assert guess.total.cost != pytest.approx(cost, rel=0.25)


def test_the_replies_of_a_model_with_other_options_are_not_used(earlier, model_folder):
    server, journal = earlier
    _, counts = predict(plan_of(server, model_folder, 2, 4, extra_body={"reasoning_effort": "low"}), journal)
    assert counts["assumed"] and not counts["measured"]


def with_latency(journal, seconds):
    lines = [json.loads(line) for line in journal]
    for line in lines:
        line.get("reply", {}).update(seconds=seconds, load=4)
    return [json.dumps(line).encode() for line in lines]


def test_the_time_follows_the_newest_latency_and_the_rate_limit(earlier, model_folder):
    server, journal = earlier
    plan = plan_of(server, model_folder, 2, 64, ["recompute"])
    found, _ = predict(plan, with_latency(journal, 100), with_latency(journal, 1))
    assert found.seconds == pytest.approx(found.total.requests * 100 / 4, rel=0.1)
    slow = [replace(job, model=replace(job.model, requests_per_minute=2)) for job in plan.jobs]
    found, _ = predict(replace(plan, jobs=slow), with_latency(journal, 1))
    assert found.seconds == pytest.approx(found.total.requests * 30, rel=0.1)


def test_a_damaged_journal_is_passed_over(earlier, model_folder, tmp_path):
    server, journal = earlier
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"\n".join(journal))[:-40])
    with gzip.open(tmp_path / "cut.gz") as cut:
        _, counts = predict(plan_of(server, model_folder, 2, 4), cut, [b"{", *journal])
    assert counts["measured"] and not counts["assumed"]


def test_without_mlflow_the_journals_at_hand_are_still_used(earlier, model_folder):
    def journals():
        yield earlier[1]
        raise ServiceError("MLflow is away")

    replies = EarlierReplies(journals())
    forecast(plan_of(earlier[0], model_folder, 2, 4), lambda job: 0, replies)
    assert replies.outage == "MLflow is away" and replies.counts["measured"]


def test_a_reply_under_another_limit_is_not_used(earlier, model_folder):
    server, journal = earlier
    _, counts = predict(plan_of(server, model_folder, 2, 4, [{"compaction": {"note_tokens": 70}}]), journal)
    assert counts["assumed"] and counts["measured"]


def test_a_level_that_was_only_set_is_not_taken_for_the_servers_limit(earlier, model_folder):
    server, journal = earlier
    plan = plan_of(server, model_folder, 2, 4, concurrency=None)
    found, _ = predict(plan, journal)
    assert found.gaps == ["m may take more than 4 at once, and the run then less time"]
    full = [
        line.replace(b'"concurrency": 4, "is_limit": false', b'"concurrency": 2, "is_limit": true')
        for line in journal
    ]
    found, _ = predict(plan, journal, full)
    assert (list(found.concurrency.values()), found.gaps) == ([2], [])


def acting(body):
    text = reply_to(body, hashlib.sha256(json.dumps(body["messages"]).encode()).hexdigest())
    return completion(text, usage=(sum(len(message["content"]) for message in body["messages"]), 8))


def talking(body):
    return completion("Let me think.", usage=(acting(body)[1]["usage"]["prompt_tokens"], 8))


@pytest.mark.slow
@pytest.mark.parametrize(("actor", "accuracy"), [(acting, 0.7), (talking, 0)])
def test_an_agent_takes_as_many_steps_as_it_did_before(actor, accuracy, model_folder, tmp_path):
    def plan_at(seed, samples):
        agent = {"agent": {"samples": samples, "distances": [1.5]}}
        return plan_of(server, model_folder, seed, 0, ["recompute"], agent)

    with serving(actor) as server:
        results = run(plan_at(1, 8), tmp_path / "run.jsonl")
        tasks = [
            EarlierTask(job.info.model, job.info.system, False, sample.trajectory)
            for job, result in results
            for sample in result.samples
        ]
        replies, plan = EarlierReplies([(tmp_path / "run.jsonl").read_bytes().splitlines()]), plan_at(2, 16)
        found, guess = (forecast(plan, lambda _: 0, replies, agent_tasks=each) for each in (tasks, []))
        server.bodies.clear()
        run(plan)
    steps = [step["right"] for task in tasks for step in json.loads(task.trajectory)]
    assert sum(steps) / len(steps) == pytest.approx(accuracy, abs=0.2)
    read = sum(actor(body)[1]["usage"]["prompt_tokens"] for body in server.bodies)
    assert found.total.requests == pytest.approx(len(server.bodies), rel=0.25)
    assert found.total.read == pytest.approx(read, rel=0.25)
    assert not any("guess" in gap for gap in found.gaps) and any("guess" in gap for gap in guess.gaps)


@dataclass
class Halving(Store):
    """Its limit is a float."""

    def write(self, event):
        pass

    def read(self, query, max_tokens):
        self.services.complete(query.text, max_tokens / 2)
        return []


@dataclass
class Another(Halving):
    pass


def test_each_plug_in_gets_its_own_requests(model_folder):
    with serving() as server:
        plan = plan_of(server, model_folder, 2, 4, [f"{__name__}:Halving", f"{__name__}:Another"])
        found, _ = predict(plan)
        run(plan)
    first, second = (usage.requests for row, usage in found.by_row.items() if row != "oracle")
    assert first == second > 0


def test_a_pilot_does_not_have_made_up_answers_judged(suite):
    with serving(lambda _: completion("yes")) as server:
        free = {"longmemeval": {"samples": 4, "distances": [2], "tracks": ["answers"], "answers": "free"}}
        suite |= {"judge": {"name": "m", "url": server.url}, "budget": "small", "benchmarks": [free]}
        plan = make_plan(load_suite(suite))
        with Gateway([plan.suite.judge.build()]) as gateway:
            found = forecast(plan, lambda job: 0, gateway)
    assert len(server.bodies) == len(calibration_cases()) < found.judge.requests
