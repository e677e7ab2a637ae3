"""`store_text: false`, from a worker's result to every file of a home."""

from dataclasses import dataclass
from typing import ClassVar

import pytest
import yaml

import memhorizon
from memhorizon import Store
from memhorizon.backends.models.job_resources import standalone_resources
from memhorizon.core.errors import InputError
from memhorizon.core.meter import Meter
from memhorizon.core.run.bundle import JobBundle
from memhorizon.core.run.job import JobFailure, JobResult
from memhorizon.core.sample import Sample
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.bundles.run import run_work
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.runner.memory_log import replay_log
from memhorizon.tasks.runner.redaction import redact_result
from tests.flows.commands import HOME, command
from tests.own_logs import MARK, code_asked_for, conversations, draft, files_with_mark, write_csv
from tests.server import completion, error, serving
from tests.tasks.benchmarks.logs.test_writer import read


@dataclass
class Quoting(Store):
    self_contained: ClassVar[bool] = True

    def write(self, event):
        raise ValueError(event.text) from KeyError(event.text)

    def read(self, query, max_tokens):
        return []


QUOTING = f"{__name__}:Quoting"


def logs_suite(suite, tmp_path, **options):
    data = write_csv(tmp_path / "chats.csv", conversations(1))
    logs = {"data": data, "conditions": ["update"], "samples": 4, "distances": [1, 2], "timings": 0}
    budget = {"window": 160, "read_tokens": 64}
    return suite | {"budget": budget, "benchmarks": [{"logs": logs | options}]}


def test_a_worker_returns_no_text_and_the_same_scores(suite, tmp_path):
    results = {}
    for store_text in (True, False):
        own = logs_suite(suite | {"systems": ["retrieval", QUOTING]}, tmp_path, store_text=store_text)
        jobs = make_plan(load_suite(own)).jobs
        with standalone_resources(()) as resources:
            retrieval, failure, _ = run_work(JobBundle(tuple(jobs)), resources)
            alone = run_work(jobs[0], resources)
            with pytest.raises(Exception, match=r".") as raised:
                run_work(jobs[1], resources)
        for each in (retrieval.samples, retrieval.memory_log, alone, failure, JobFailure.of(raised.value)):
            assert (MARK in repr(each)) == store_text
        assert "ValueError" in failure.reason and "in write" in failure.error
        results[store_text] = [(s.question, s.answer, s.correct, s.evidence_stage) for s in retrieval.samples]
    assert results[True] == results[False]
    assert replay_log(retrieval.memory_log, 0, 0) == (
        {"retrieval": ["(not stored, since store_text is false)"]},
        [],
    )


def test_an_error_in_the_file_does_not_quote_it(suite, tmp_path):
    for store_text in (True, False):
        own = logs_suite(suite, tmp_path, store_text=store_text)
        (tmp_path / "chats.csv").write_text(f"role,content,time\nuser,Hello,{MARK}\n")
        with pytest.raises(InputError) as raised:
            make_plan(load_suite(own))
        assert (MARK in JobFailure.of(raised.value).error) == store_text


def test_a_placeholder_cannot_be_looked_up_without_the_logs(suite, tmp_path):
    own = logs_suite(suite, tmp_path, store_text=False)
    shard = make_plan(load_suite(own)).jobs[0].shard
    write_csv(tmp_path / "chats.csv", conversations(2)[1:])
    other = make_plan(load_suite(own)).jobs[0].shard
    samples = [Sample(track="answers", sample_id="1", cluster="1", expected=name) for name in "aab"]
    result = JobResult(samples, Meter(), 0, "", "")
    tags, others = ([s.expected for s in redact_result(result, each).samples] for each in (shard, other))
    assert tags[0] == tags[1] != tags[2] and set(tags).isdisjoint(others)


def test_repairs_do_not_name_the_files_fields(suite, tmp_path):
    for store_text in (True, False):
        own = logs_suite(suite, tmp_path, store_text=store_text)
        chats = [[(*message, "yes") for message in chat] for chat in conversations(1)]
        write_csv(tmp_path / "chats.csv", chats, ("conversation_id", "role", "content", MARK))
        repairs = make_plan(load_suite(own)).repairs["chats.csv"]
        assert (MARK in repr(repairs)) == store_text and 60 in repairs.values()


def reply(body):
    """The store's model repeats the logs, and the reader and its server sometimes quote them."""
    prompt = body["messages"][-1]["content"]
    if body["model"] == "w":
        return draft(code_asked_for(body)[0], f"Which {MARK} was mine?")
    if "nothing else: " not in prompt:
        return completion(f"They said {MARK}.")
    if MARK in prompt.rpartition("nothing else: ")[2]:
        return read(body)
    return completion(f"It is {MARK}.") if len(prompt) % 2 else error(400, f"content filter: {MARK}")


@pytest.mark.slow
def test_no_file_of_a_home_holds_the_text(suite, tmp_path):
    with serving(reply) as server:
        # A request costs 0.01 and might cost 0.02, so the cap allows two of the four.
        writer = {"name": "w", "url": server.url, "input_price": 0, "output_price": 1000, "max_tokens": 20}
        suite |= {"model": {"name": "m", "url": server.url, "tokenizer": suite["model"]}}
        suite |= {"systems": ["retrieval", "compaction", QUOTING]}
        private = logs_suite(suite, tmp_path, store_text=False, writer=writer | {"max_cost": 0.035})
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(private))
        code, output = command(tmp_path, "run", "suite.yaml")
        assert code == 1 and "since it could pass max_cost" in output and MARK not in output, output
        # The run is open, so its journal in the home has the replies that were paid for.
        (journal,) = (tmp_path / HOME / "journal").glob("*.jsonl")
        assert files_with_mark(tmp_path / HOME) == [journal.name]

        private["benchmarks"][0]["logs"]["writer"]["max_cost"] = 1
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(private))
        code, output = command(tmp_path, "run", "suite.yaml")
        assert "resuming" in output and "the run has spent 0.04" in output, output
        assert sum(body["model"] == "w" for body in server.bodies) == 4
        assert files_with_mark(tmp_path / HOME) == [journal.name]

        journal.unlink()
        private["systems"].remove(QUOTING)
        results = memhorizon.run(private, tmp_path / HOME)
        written = results.samples.filter(condition="model_written")
        assert written.group_by("system").len()["len"].to_list() == [8] * 3
        assert {"refused", "scored"} <= set(results.samples["status"])
        assert {"journal.jsonl.gz", "prefect.db"} <= {path.name for path in (tmp_path / HOME).rglob("*")}
        assert files_with_mark(tmp_path / HOME) == files_with_mark(tmp_path / "user") == []
        assert "0.04" in command(tmp_path, "status")[1]

        # The search does find the text wherever it is stored.
        memhorizon.run(logs_suite(private, tmp_path), tmp_path / HOME)
        stored = {
            "samples.parquet",
            "memory.jsonl.gz",
            "journal.jsonl.gz",
            "results.duckdb",
            "dashboard.html",
        }
        assert stored <= set(files_with_mark(tmp_path / HOME))
