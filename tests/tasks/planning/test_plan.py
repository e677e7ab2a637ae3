import shutil

import pytest

from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.benchmarks.threeh.text import default_text
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from tests import datafiles, tiny


def jobs(suite, *overrides):
    return make_plan(load_suite(suite, overrides)).jobs


def keys(suite, *overrides):
    return {job.info.job_key for job in jobs(suite, *overrides) if job.info.system.startswith("retrieval")}


def test_each_job_says_what_its_system_is(suite):
    described = {job.info.system: job.info.description for job in jobs(suite, "systems=[sinks, retrieval]")}
    assert all(described.values()) and "StreamingLLM" in described["sinks"]
    assert described["retrieval"].endswith("Its context is `sinks`.")


def test_the_references_join_a_suite_that_does_not_name_them(suite):
    planned = [
        (job.info.track, job.info.system, job.info.role) for job in jobs(suite, "systems=[sinks, none]")
    ]
    assert planned == [
        ("stability", "sinks", "system"),
        ("stability", "recompute", "reference"),
        *(
            (track, *system)
            for track in ("access", "utility")
            for system in (("sinks", "system"), ("none", "control"), ("oracle", "reference"))
        ),
    ]


def test_a_key_changes_with_all_that_decides_the_result_and_nothing_else(suite, tmp_path):
    (tmp_path / "a.txt").write_text("\n\n".join(list(default_text())[:100]), encoding="utf-8")
    suite["benchmarks"][0]["threeh"]["text"] = str(tmp_path / "a.txt")
    before = keys(suite)
    assert len(before) == sum(job.info.system == "retrieval" for job in jobs(suite)) >= 3
    copy = shutil.copytree(suite["model"], tmp_path / "copy")
    for same in ("name=other", "threeh.threshold=0.5", "systems=[retrieval, window]", f"model={copy}"):
        assert keys(suite, same) == before, same
    tiny.save(copy, initializer_range=0.1)
    for other in (
        "seed=1",
        "budget.read_tokens=16",
        "retrieval.k=2",
        "model.dtype=bfloat16",
        "model.chunk=7",
        f"model={copy}",
    ):
        assert not keys(suite, other) & before, other
    (tmp_path / "a.txt").write_text("\n\n".join(list(default_text())[100:200]), encoding="utf-8")
    assert not keys(suite) & before


@pytest.mark.parametrize("name", ["chat_template.jinja", "additional_chat_templates/tool_use.jinja"])
def test_a_chat_template_is_part_of_the_model(suite, tmp_path, name):
    suite["model"] = str(shutil.copytree(suite["model"], tmp_path / "copy"))
    before, template = keys(suite), tmp_path / "copy" / name
    template.parent.mkdir(exist_ok=True)
    template.write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    assert not keys(suite) & before


def test_the_plan_knows_every_data_file_that_it_read(suite, tmp_path):
    (book := tmp_path / "books" / "a.txt").parent.mkdir()
    book.write_text("\n\n".join(list(default_text())[:100]), encoding="utf-8")
    suite["benchmarks"][0]["threeh"]["text"] = str(book.parent)
    suite["benchmarks"].append({"toolargs": {"data": str(datafiles.mem2actbench(tmp_path))}})
    read = make_plan(load_suite(suite, ["budget.window=512"])).files
    assert {path.name for path in read} == {"a.txt", "qa_dataset.jsonl", "toolmem_conversation.jsonl"}


def test_a_sweep_over_budgets_compares_the_same_episodes(suite):
    planned = [job for job in jobs(suite, "budget.window=[64, 128]") if job.info.track == "access"]
    assert {job.info.window for job in planned} == {64, 128}
    assert all(job.shard == planned[0].shard for job in planned)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget.read_tokens=60", r"systems\[1\]: retrieval: window \(64\) cannot hold 4 sinks, 60 tokens"),
        ("sinks.count=64", r"systems\[0\]: sinks\(count=64\): 64 sinks fill the window"),
        ("budget.window=5000", "longer than the 4096 tokens that the model was trained on"),
        ("threeh.text=absent.txt", r"benchmarks\[0\]: threeh: text: there is no file or folder"),
        ("threeh.length=10000", "the default text has .* too few for the stability stream of 640,000"),
        ("model=./absent", "model: there is no folder ./absent"),
    ],
)
def test_what_cannot_run_is_refused_by_the_plan(suite, override, message):
    with pytest.raises(InputError, match=message):
        jobs(suite, override)


def test_another_architecture_runs_recompute_and_dense_and_is_refused_for_the_rest(suite, tmp_path):
    suite["model"] = str(tiny.save(tmp_path, "gpt2"))
    with pytest.raises(InputError, match=r'sinks: it drops cached keys, .* this model is "gpt2"'):
        jobs(suite)
    for job in jobs(suite, "systems=[recompute, dense]", "threeh.tracks=[access]", "threeh.timings=8"):
        result = run_job(job)
        assert [sample.correct in (True, False) for sample in result.samples] == [True] * 8
        assert len(result.meter.token_seconds) == (0 if job.system.oracle else 8)


def test_a_benchmark_can_name_fewer_systems(suite):
    suite |= {"budget": "small", "systems": ["window", "sinks", {"retrieval": {"k": [1, 2]}}]}
    first = {"threeh": {"tracks": ["access"], "distances": [1], "samples": 2}}
    narrowed = {"toolargs": {"samples": 2, "distances": [1], "systems": ["sinks", "retrieval"]}}
    suite["benchmarks"] = [first, narrowed]

    def planned(*overrides):
        return [job.info.system for job in jobs(suite, *overrides) if job.info.benchmark == "toolargs"]

    assert planned() == ["sinks", "retrieval(k=1)", "retrieval(k=2)", "oracle"]
    assert planned("toolargs.systems=[retrieval(k=2)]") == ["retrieval(k=2)", "oracle"]
    assert planned("systems=[dense]") == ["dense", "oracle"]
    with pytest.raises(InputError, match=r'benchmarks\[1\]: toolargs: systems: no entry .* "dense"'):
        planned("toolargs.systems=[dense]")
