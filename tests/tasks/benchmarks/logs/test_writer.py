import json
import re

import pytest

from memhorizon.backends.cluster.placement import Placement
from memhorizon.cli.commands.dry_run import dry_run
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.suite import registry
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.planning.provenance import run_signature
from memhorizon.tasks.runner.writing import DROPPED, KEPT, NONE_KEPT
from tests.own_logs import MARK, code_asked_for, conversations, draft, write_csv
from tests.server import completion, error, serving


def read(body):
    """Picks the option that its prompt holds, or else guesses "obvious"."""
    seen, _, listed = "\n".join(each["content"] for each in body["messages"]).rpartition("nothing else: ")
    options = json.loads(f"[{listed}]")
    wrong = next(option for option in options if MARK not in option)
    if "hard" in seen:
        return completion(wrong)
    found = [option for option in options if option in seen or ("obvious" in seen and MARK in option)]
    return completion(found[0] if found else wrong)


@pytest.fixture
def server():
    with serving(lambda body: server.write(body) if body["model"] == "w" else read(body)) as server:
        server.write = lambda body: draft(code_asked_for(body)[0])
        yield server


@pytest.fixture
def plan(tmp_path, model_folder, server):
    def make(chats=None, local=False, **writer):
        data = write_csv(tmp_path / "chats.csv", chats or conversations(1))
        logs = {"data": data, "conditions": ["plain"], "samples": 10, "distances": [1, 3], "timings": 0}
        endpoint = {"name": "m", "url": server.url, "tokenizer": str(model_folder)}
        suite = {
            "model": str(model_folder) if local else endpoint,
            "budget": {"window": 160},
            "systems": ["recompute"],
            "benchmarks": [{"logs": logs | {"writer": {"name": "w", "url": server.url} | writer}}],
        }
        return make_plan(load_suite(suite))

    return make


def written_jobs(plan):
    return [job for job in plan.jobs if job.info.condition == "model_written"]


def test_only_sound_questions_that_need_their_evidence_are_kept(plan, server):
    def write(body):
        code, turn = code_asked_for(body)
        return [
            draft(code),
            draft(code),
            draft(code, "Which hard one?"),
            draft(code, "Which obvious one?"),
            completion('{"question": null}'),
            completion("I cannot."),
            draft("elsewhere"),
            draft(code, wrong=["red", "RED", "blue"]),
            draft("The", "Which word?"),
            draft(code, "Which one? " * 30),
        ][turn % 10]

    server.write = write
    results = {job.info.system: run_job(job) for job in written_jobs(plan())}
    tallies = results["recompute"].meter.tallies
    assert tallies == {KEPT: 2} | {
        DROPPED.format(reason): count
        for reason, count in {
            "oracle got it wrong": 1,
            "none got it right": 1,
            "no question": 2,
            "its answer is not in the message, or is in the question": 1,
            "a wrong option may be right": 1,
            "another message has its answer too": 1,
            "it is too long": 1,
        }.items()
    }
    window, oracle = results["recompute"].samples, results["oracle"].samples
    assert [sample.sample_id for sample in window] == [sample.sample_id for sample in oracle]
    assert sorted((s.distance, s.correct) for s in window) == [(1, True), (1, True), (3, False), (3, False)]
    assert {(s.condition, s.template, s.correct) for s in oracle} == {
        ("model_written", "model-written", True)
    }
    assert results["recompute"].meter.requests == 4  # the writing and the screening are no system's cost


@pytest.mark.parametrize("local", [False, True])
def test_a_writer_without_a_usable_question_is_a_fault_and_no_score(plan, server, local):
    server.write = lambda _: completion("No.")
    result = run_job(written_jobs(plan(local=local))[0])
    assert (result.samples, result.meter.faults) == ([], {NONE_KEPT: 1})


def test_a_local_reader_screens_the_same_questions_for_every_system(plan, server):
    server.write = lambda body: draft(code := code_asked_for(body)[0], wrong=[code[:-1] + e for e in "bcd"])
    first, second = (run_job(job) for job in written_jobs(plan(conversations(2, turns=40), local=True)))
    assert first.meter.tallies == second.meter.tallies
    assert sum(first.meter.tallies.values()) == 10
    assert [s.sample_id for s in first.samples] == [s.sample_id for s in second.samples]


def test_screening_needs_no_catalog_since_a_worker_loads_none(plan, monkeypatch):
    job = written_jobs(plan())[0]
    monkeypatch.setattr(registry.context, "classes", {})
    assert run_job(job).meter.tallies == {KEPT: 10}


def test_a_job_stops_at_the_writers_cap_or_failure(plan, server):
    # A request costs 0.01 and might cost 0.02, so the cap allows three.
    prices = {"input_price": 0, "output_price": 1000, "max_tokens": 20, "concurrency": 1}
    capped = plan(**prices, max_cost=0.045)
    with pytest.raises(ServiceError, match="the writer: not sent, since it could pass max_cost"):
        run_job(written_jobs(capped)[0])
    assert [body["model"] for body in server.bodies] == ["w"] * 3
    signatures = {
        run_signature(each, fresh=False, night=False) for each in (capped, plan(**prices, max_cost=1))
    }
    assert len(signatures) == 1
    server.write = lambda _: error(400, "no such model")
    with pytest.raises(ServiceError, match=r"the writer: .*no such model"):
        run_job(written_jobs(plan())[0])


def test_a_dry_run_sends_nothing_and_a_pilot_nothing_to_the_writer(plan, server, tmp_path, capsys):
    planned = plan(input_price=0, output_price=1000, max_tokens=20)
    dry_run(planned, Home(tmp_path / "home"), Placement(), pilot=False)
    assert not server.bodies
    output = " ".join(capsys.readouterr().out.split())
    assert re.search(r"writer w would get 10 messages .* at most 200, which costs up to 0\.2\.", output)
    dry_run(planned, Home(tmp_path / "home"), Placement(), pilot=True)
    assert {body["model"] for body in server.bodies} == {"m"}


def test_mistakes_in_the_writer_are_refused_while_planning(plan):
    with pytest.raises(InputError, match="writer: max_cost needs input_price"):
        plan(max_cost=1)
    with pytest.raises(InputError, match="writer: no long enough history has a message of 6 words"):
        plan(conversations(say="Yes."))
