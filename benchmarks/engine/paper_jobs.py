"""Runs a sample of the jobs of `paper` on a model with random weights, and counts the tokens that it reads.

The sample has every system, window, condition and distance, with fewer streams for each. It leaves out the
stability track and the timings, which are under 1% of the suite's tokens. On a GPU it also gives the share of
the matrix limit. `--shape minimal` only counts, and suits a CPU.
"""

import argparse
import gc
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from benchmarks.engine.shapes import SHAPES, default_device, matmul_parameters, random_model
from benchmarks.engine.timing import describe, peak_flops, print_kernels, timed
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.models.files import load_tokenizer
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.run.bundle import jobs_of
from memhorizon.core.run.job import Job, JobFailure
from memhorizon.core.suite.model import ModelFiles, ModelSpec
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.bundles.run import run_bundle
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.bundling import bundle_jobs
from memhorizon.tasks.planning.plan import make_plan

_PAPER_SAMPLES = 500


class _OneModel(ModelCache):
    def __init__(self, reader: LocalReader) -> None:
        self._reader = reader

    def load(self, wanted: Mapping[ModelSpec, ModelFiles]) -> dict[ModelSpec, LocalReader]:
        return dict.fromkeys(wanted, self._reader)


def plan_sample(folder: Path, tokenizer: str, samples: int, others: Sequence[str]) -> list[Job]:
    """Plans with a minimal model in the folder, on the default text."""
    random_model("minimal", torch.float32, "cpu").save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    changes = [f"model={folder}", f"threeh.samples={samples}", "threeh.dataset=null", "seed=1000"]
    changes += ["threeh.tracks=[access, utility]", "threeh.timings=0", *others]
    load_catalog()
    return list({job.info.job_key: job for job in make_plan(load_suite("paper", changes)).jobs}.values())


def run(jobs: Sequence[Job], models: ModelCache, *, apart: bool) -> None:
    if apart:
        for job in jobs:
            run_job(job, models)
        return
    for bundle in bundle_jobs(jobs, 1, on_gpu=True):
        for result in run_bundle(jobs_of(bundle), models):
            if isinstance(result, JobFailure):
                raise SystemExit(result.error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="4b")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
    parser.add_argument("--samples", type=int, default=2, help=f"a point, of the suite's {_PAPER_SAMPLES}")
    parser.add_argument("--apart", action="store_true", help="run each job and history on its own")
    parser.add_argument("--set", action="append", default=[], help="changes the suite, as in `run`")
    parser.add_argument("--profile", action="store_true", help="run again, and show where a GPU's time goes")
    args = parser.parse_args()
    device, dtype = default_device(), getattr(torch, args.dtype)
    with tempfile.TemporaryDirectory() as folder:
        jobs = plan_sample(Path(folder), args.tokenizer, args.samples, args.set)
        model, passes = random_model(args.shape, dtype, device), list[int]()
        # A probe needs the logits of few tokens, so the output layer is left out of the limit.
        flops_per_token = 2 * (matmul_parameters(model) - model.get_output_embeddings().weight.numel())
        engine: Any = build_engine(model, 4096 if device == "cpu" else None, packed=True, in_place=True)
        type(engine).receptive_field = lambda *_: None  # 36 layers reach past any of these streams
        model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: passes.append(ids[0].numel()))
        models = _OneModel(LocalReader(engine, load_tokenizer(jobs[0].files), device))
        gc.freeze()  # as a worker does once its model is loaded
        _, seconds = timed(lambda: run(jobs, models, apart=args.apart))
        tokens, count, scale = sum(passes), len(passes), _PAPER_SAMPLES / args.samples
        if args.profile:
            print_kernels(lambda: run(jobs, models, apart=args.apart))
    print(f"{len(jobs)} jobs, 1/{scale:g} of the suite: {tokens:,} tokens in {count:,} passes")
    if args.shape != "minimal":
        share = tokens * flops_per_token / seconds / peak_flops(device, dtype)
        print(f"{args.shape}, {args.dtype}, {describe(device)}: {seconds:.0f} s, {share:.0%} of the limit")
        if device == "cuda":
            print(f"Peak memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
        print(f"The suite would take {scale * seconds / 3600:.1f} h")


if __name__ == "__main__":
    main()
