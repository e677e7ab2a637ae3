"""Whole jobs on saved checkpoints of models that are not Llamas."""

import pytest
from transformers import AutoConfig, AutoModelForImageTextToText

from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan
from tests import families, tiny


def checkpoint(family):
    sizes = {"vocab_size": len(tiny.hf_tokenizer())}
    if family == "gemma3":
        return families.model(family, text_config=families.ATTENTION[family]["text_config"] | sizes)
    if family == "qwen3_5":  # as it is published, with a vision tower that a causal model does not load
        text = families.SIZES | families.HYBRID["qwen3_5_text"] | sizes
        vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 32}
        config = AutoConfig.for_model(family, text_config=text, vision_config=vision)
        return AutoModelForImageTextToText.from_config(config)
    return families.model(family, **sizes)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gemma3", "gpt_oss", "qwen3_5", "mamba"])
def test_sinks_and_a_store_run_within_the_budget(family, suite, tmp_path):
    checkpoint(family).save_pretrained(tmp_path)
    tiny.hf_tokenizer().save_pretrained(tmp_path)
    jobs = make_plan(load_suite(suite | {"model": str(tmp_path)})).jobs
    jobs = [job for job in jobs if job.info.role == "system" and job.info.track != "utility"]
    assert {job.info.system for job in jobs} == {"sinks", "retrieval"}
    for job in jobs:
        result = run_job(job)
        assert result.samples
        assert result.meter.keys_attended == (0 if family == "mamba" else job.budget.window)
        assert result.meter.device_bytes > 4000
        if (job.info.system, job.info.track) == ("sinks", "access"):
            stages = {sample.evidence_stage for sample in result.samples if sample.distance == 2}
            assert stages <= ({"unknown"} if family in ("qwen3_5", "mamba") else {"not_stored"})
