import shutil

import pytest
import torch

from memhorizon.backends.engine.streaming import StreamingEngine
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.errors import InputError
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan


def access_job(suite):
    jobs = make_plan(load_suite(suite)).jobs
    return next(job for job in jobs if (job.info.system, job.info.track) == ("retrieval", "access"))


def fit_only(monkeypatch, chunk):
    """Stands in for a GPU that has room for passes of this size. It fills up at a job's second one."""
    score, calls = StreamingEngine.score, []

    def limited(engine, *arguments):
        calls.append(engine.chunk)
        if engine.chunk > chunk and len(calls) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return score(engine, *arguments)

    monkeypatch.setattr(StreamingEngine, "score", limited)


def test_out_of_memory_a_job_is_done_again_in_smaller_chunks_and_metered_once(suite, monkeypatch):
    job = access_job(suite | {"model": {"name": suite["model"], "chunk": 512}})
    usual = run_job(job, models := ModelCache())
    with monkeypatch.context() as patch:
        fit_only(patch, 100)
        found = run_job(job, models)
    assert (usual.chunk, found.chunk, run_job(job, models).chunk) == (512, 64, 512)
    assert [sample.answer for sample in found.samples] == [sample.answer for sample in usual.samples]
    assert (found.meter.questions, found.meter.note_tokens) == (
        usual.meter.questions,
        usual.meter.note_tokens,
    )


def test_a_job_that_fits_in_no_chunk_fails(suite, monkeypatch):
    fit_only(monkeypatch, 1)
    with pytest.raises(torch.OutOfMemoryError):
        run_job(access_job(suite))


def test_weights_that_change_after_planning_are_not_run_under_the_old_key(suite, tmp_path):
    folder = shutil.copytree(suite["model"], tmp_path / "model")
    planned = access_job(suite | {"model": str(folder)})
    run_job(planned, models := ModelCache())
    weights = bytearray((folder / "model.safetensors").read_bytes())
    weights[-3] ^= 1
    (folder / "model.safetensors").write_bytes(weights)
    with pytest.raises(InputError, match="has changed since the run was planned"):
        run_job(planned, models)
    assert access_job(suite | {"model": str(folder)}).info.job_key != planned.info.job_key
