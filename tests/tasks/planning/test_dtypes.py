"""A job's model, label and key name the dtype that will run."""

import pytest

from memhorizon.backends.cluster.placement import Placement
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.planning.plan import make_plan
from tests import tiny


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bfloat16")
    tiny.model(vocabulary=len(tiny.hf_tokenizer())).bfloat16().save_pretrained(folder)
    tiny.hf_tokenizer().save_pretrained(folder)
    return str(folder)


def first_job(suite, *, gpu, **changes):
    return make_plan(load_suite(suite | changes), lambda: gpu).jobs[0]


@pytest.mark.parametrize(
    ("gpu", "device", "dtype"),
    [
        (False, "auto", "float32"),
        (True, "auto", "bfloat16"),
        (True, "cpu", "float32"),
        (False, "cuda", "bfloat16"),
    ],
)
def test_the_default_is_the_same_job_as_naming_the_dtype(suite, checkpoint, gpu, device, dtype):
    model = {"name": checkpoint, "device": device}
    default = first_job(suite, gpu=gpu, model=model)
    named = first_job(suite, gpu=not gpu, model=model | {"dtype": dtype})
    assert (default.model.dtype, default.info) == (dtype, named.info)


def test_results_of_a_cpu_and_of_a_gpu_are_neither_reused_nor_ranked_together(suite, checkpoint):
    on_cpu, on_gpu = (first_job(suite, gpu=gpu, model=checkpoint).info for gpu in (False, True))
    assert (on_cpu.model, on_gpu.model) == (checkpoint, f"{checkpoint}(dtype=bfloat16)")
    assert on_cpu.job_key != on_gpu.job_key


def test_a_memory_model_gets_its_own_checkpoint_s_dtype(suite, checkpoint):
    systems = [{"compaction": {"memory_model": checkpoint, "note_tokens": 8}}]
    on_cpu, on_gpu = (first_job(suite, gpu=gpu, systems=systems) for gpu in (False, True))
    assert [model.dtype for model in on_gpu.models] == ["float32", "bfloat16"]
    assert on_cpu.info.job_key != on_gpu.info.job_key
    assert "dtype" not in on_cpu.info.system and f"{checkpoint}(dtype=bfloat16)" in on_gpu.info.system


def test_two_models_that_come_to_the_same_are_run_once(suite, checkpoint):
    models = [checkpoint, {"name": checkpoint, "dtype": "bfloat16"}]
    assert len(make_plan(load_suite(suite | {"model": models}), lambda: True).suite.models) == 1


@pytest.mark.parametrize("gpus", [True, False])
def test_a_cluster_file_speaks_for_its_workers(tmp_path, gpus):
    (path := tmp_path / "cluster.yaml").write_text(f"gpus: {gpus}\nslurm: {{cores: 1, memory: 1GB}}")
    assert Placement(cluster=str(path)).has_gpu() == gpus
