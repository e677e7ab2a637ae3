"""Jobs that run together give the samples and the meters of jobs that run apart."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import ClassVar
from unittest.mock import Mock

import pytest
import torch

from memhorizon import Note, Store
from memhorizon.backends.engine.streaming import StreamingEngine
from memhorizon.backends.models import embedder
from memhorizon.backends.models.batching.lockstep import Lockstep
from memhorizon.backends.models.batching.reader import BatchedReader
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.run.bundle import JobBundle, jobs_of
from memhorizon.core.run.job import JobFailure
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.bundles import waves
from memhorizon.tasks.bundles.run import run_bundle
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.bundling import bundle_jobs
from memhorizon.tasks.planning.plan import make_plan
from tests import tiny
from tests.tasks.test_model_families import checkpoint

BUDGET = {"window": 256, "read_tokens": 48, "write_tokens": 128, "read_model_tokens": 4096}


@dataclass
class Latest(Store):
    def write(self, event):
        self.text = event.text

    def read(self, query, max_tokens):
        return [Note(self.text[:20])]


@dataclass
class Breaking(Latest):
    self_contained: ClassVar[bool] = True

    def read(self, query, max_tokens):
        raise KeyError("no notes")


def jobs_for(suite, **changes):
    return list({job.info.job_key: job for job in make_plan(load_suite(suite | changes)).jobs}.values())


def counted(job):
    models, passes = ModelCache(), []
    (reader,) = models.load({job.model: job.files}).values()
    embedding = reader.engine.model.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, ids: passes.append(ids[0].numel()))
    return models, passes


def together(jobs, models):
    bundles = bundle_jobs(jobs, 1, on_gpu=True)
    pairs = (zip(each.jobs, run_bundle(each.jobs, models), strict=True) for each in bundles)
    results = {job.info.job_key: result for pair in pairs for job, result in pair}
    return [results[job.info.job_key] for job in jobs]


def assert_alike(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.meter.without_timings() == theirs.meter.without_timings()
        assert ours.memory_log == theirs.memory_log
        for a, b in zip(map(asdict, ours.samples), map(asdict, theirs.samples), strict=True):
            for name in ("loss", "option_scores"):
                assert a.pop(name) == pytest.approx(b.pop(name), abs=2e-3)
            assert a == b


CASES = {
    "threeh": {
        "systems": [
            "window",
            "sinks",
            "recompute",
            "dense",
            "none",
            "retrieval",
            "placebo",
            "surprising_slots",
        ],
        "budget": {"window": [64, 96], "read_tokens": 16},
        "distance_unit": 64,
        "benchmarks": [
            {"threeh": {"distances": [1, 2], "samples": 4, "spacing": 0.5, "length": 4, "timings": 2}}
        ],
    },
    "toolargs": {
        "systems": ["sinks", "retrieval", "recompute", "dense"],
        "benchmarks": [{"toolargs": {"samples": 2, "distances": [1], "timings": 1}}],
    },
    "writers": {
        "systems": ["sinks", {"compaction": {"note_tokens": 12}}, "proactive"],
        "benchmarks": [{"longmemeval": {"samples": 2, "distances": [1], "answers": "free", "timings": 1}}],
    },
    "agent": {"systems": ["sinks", "retrieval"], "benchmarks": [{"agent": {"samples": 1, "timings": 0}}]},
}


@pytest.mark.parametrize(
    "case", ["threeh", "toolargs", *(pytest.param(c, marks=pytest.mark.slow) for c in CASES if c[0] != "t")]
)
def test_together_and_apart(suite, case):
    model = {"name": suite["model"], "device": "cpu"}  # the counts of tokens and passes depend on the device
    jobs = jobs_for(suite, **{"budget": BUDGET, "model": model} | CASES[case])
    models, passes = counted(jobs[0])
    apart, tokens, count = [run_job(job, models) for job in jobs], sum(passes), len(passes)
    passes.clear()
    found = together(jobs, models)
    assert_alike(found, apart)
    assert sum(passes) < tokens and len(passes) < count
    for job, ours, theirs in zip(jobs, found, apart, strict=True):
        assert len(ours.meter.query_seconds) == len(theirs.meter.query_seconds)
        assert len(ours.meter.token_seconds) == len(theirs.meter.token_seconds)
        assert (ours.meter.peak_memory_bytes is None) == (not job.timings)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3_5", "mamba"])
def test_a_model_that_cannot_batch_still_shares_streams(suite, family, tmp_path):
    checkpoint(family).save_pretrained(tmp_path)
    tiny.hf_tokenizer().save_pretrained(tmp_path)
    systems = ["sinks", "retrieval", "placebo", "dense", "recompute"]
    threeh = {"tracks": ["stability", "access"], "distances": [2], "samples": 2, "length": 2, "timings": 2}
    jobs = jobs_for(suite, model=str(tmp_path), systems=systems, benchmarks=[{"threeh": threeh}])
    models, passes = counted(jobs[0])
    apart, tokens = [run_job(job, models) for job in jobs], sum(passes)
    passes.clear()
    assert_alike(together(jobs, models), apart)
    assert sum(passes) < 0.8 * tokens


def test_a_second_store_adds_only_its_questions(suite):
    threeh = {"tracks": ["stability"], "length": 8, "timings": 0}
    totals = []
    for systems in (["sinks"], ["sinks", {"retrieval": {"k": [1, 4]}}]):
        jobs = jobs_for(suite, systems=systems, benchmarks=[{"threeh": threeh}])
        models, passes = counted(jobs[0])
        together(jobs, models)
        totals.append(sum(passes))
    assert totals[0] == totals[1]


def test_the_oracle_takes_no_room_for_a_long_history(suite):
    (job,) = [job for job in jobs_for(suite) if job.system.oracle][:1]
    work = replace(job.shard.work, stream_tokens=10**6, histories=4)
    player = Mock(job=replace(job, shard=replace(job.shard, work=work)), histories=4)
    assert len([*waves.split_into_waves([player], max_keys=4 * job.budget.window)]) == 1


def test_waves_of_one_history_change_nothing(suite, monkeypatch):
    jobs, models = jobs_for(suite), ModelCache()
    usual = together(jobs, models)
    monkeypatch.setattr(waves, "_MAX_HISTORIES", 1)
    assert_alike(together(jobs, models), usual)


def test_a_sweep_embeds_once_and_each_system_is_charged_for_it(suite, embedder_folder, monkeypatch):
    calls, embed = Counter(), embedder.Embedder.embed
    monkeypatch.setattr(embedder.Embedder, "embed", lambda *a: calls.update([(a[3], *a[2])]) or embed(*a))
    store = {"retrieval": {"k": [1, 4], "search": "embedding", "embedding_model": str(embedder_folder)}}
    threeh = {"tracks": ["access"], "distances": [2], "samples": 2}
    jobs = jobs_for(suite, systems=[store], benchmarks=[{"threeh": threeh}])
    found = together(jobs, ModelCache())
    assert set(calls.values()) == {1}
    first, second = (result.meter for job, result in zip(jobs, found, strict=True) if job.system.stores)
    assert first.embedded_tokens == second.embedded_tokens > 0


def test_only_calls_that_ran_alone_are_timed(suite):
    threeh = {"tracks": ["access", "utility"], "distances": [2], "samples": 2, "timings": 2}
    systems = [{"compaction": {"note_tokens": 8}}]
    jobs = jobs_for(suite, systems=systems, budget=BUDGET, benchmarks=[{"threeh": threeh}])
    results = zip(jobs, together(jobs, ModelCache()), strict=True)
    meters = {bool(job.timings): result.meter for job, result in results if job.system.stores}
    assert len(meters[True].read_seconds) == meters[True].questions and meters[True].write_times
    assert meters[False].reads == meters[False].questions and meters[False].write_seconds is None
    assert meters[False].write_model_tokens and not (meters[False].write_times or meters[False].read_seconds)


def test_a_store_that_raises_fails_alone(suite):
    jobs = jobs_for(suite, systems=["sinks", f"{__name__}:Breaking"])
    for job, result in zip(jobs, together(jobs, ModelCache()), strict=True):
        fails = "Breaking" in job.info.system and job.info.track != "stability"
        assert isinstance(result, JobFailure) == fails and (not fails or "no notes" in result.reason)


def test_a_plug_in_runs_apart_unless_it_is_self_contained(suite):
    jobs = jobs_for(suite, systems=["sinks", f"{__name__}:Latest", f"{__name__}:Breaking"])
    work = bundle_jobs(jobs, 1, on_gpu=False)
    assert {each.info.system for each in work if not isinstance(each, JobBundle)} == {f"{__name__}:Latest"}


@pytest.mark.parametrize("workers", [1, 3, 8, 100])
def test_every_job_is_in_one_bundle_and_every_worker_has_work(suite, workers):
    jobs = jobs_for(suite, systems=["window", "sinks", "retrieval", "compaction"], budget=BUDGET)
    work = bundle_jobs(jobs, workers, on_gpu=True)
    assert sorted(id(job) for each in work for job in jobs_of(each)) == sorted(map(id, jobs))
    assert len(work) >= min(workers, 8)


def test_out_of_memory_a_bundle_starts_again_in_smaller_passes(suite, monkeypatch):
    jobs, models, execute = jobs_for(suite), ModelCache(), StreamingEngine.execute
    usual = together(jobs, models)

    def limited(engine, requests):
        if engine.chunk > 100:
            raise torch.OutOfMemoryError("CUDA out of memory")
        execute(engine, requests)

    monkeypatch.setattr(StreamingEngine, "execute", limited)
    found = together(jobs, models)
    assert {result.chunk for result in found} == {64}
    assert_alike([replace(result, chunk=None) for result in found], usual)


def readers(count):
    base, lockstep, completions = tiny.reader(), Lockstep(), {}
    return (
        base,
        lockstep,
        [BatchedReader.of(base, lockstep, completions, times_calls=False) for _ in range(count)],
    )


def test_each_history_gets_the_reply_of_its_own_adapter():
    def reply(reader, seed):
        down, up = (torch.randn(*shape, generator=torch.manual_seed(seed)) for shape in ((2, 32), (48, 2)))
        layer = "model.layers.0.mlp.up_proj"
        return reader.adapted({f"{layer}.down": down, f"{layer}.up": up}).complete("The key is", 6).text

    (base, lockstep, own), found = readers(8), {}
    expected = {seed: reply(base, seed % 6) for seed in range(8)}
    lockstep.run([(n, lambda n=n: found.update({n: reply(own[n], n % 6)})) for n in range(8)])
    assert found == expected and len(set(expected.values())) > 3


def test_no_history_inherits_anothers_grad_mode():
    (_, lockstep, own), modes = readers(2), []

    def ask(number):
        modes.append(torch.is_grad_enabled())
        with torch.no_grad():
            own[number].complete(f"Note {number}", 2)

    lockstep.run([(n, lambda n=n: ask(n)) for n in range(2)])
    assert modes == [True, True] and torch.is_grad_enabled()
