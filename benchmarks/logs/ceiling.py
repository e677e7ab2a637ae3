"""Measures how many planted facts a reader gets right as `oracle`, which has the evidence in view."""

import argparse
from collections import defaultdict

from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.sample import Sample
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a log")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--wordings", default="held_out")
    parser.add_argument("--samples", type=int, default=24)
    args = parser.parse_args()

    load_catalog()
    logs = {"data": args.data, "wordings": args.wordings, "samples": args.samples}
    suite = {"model": {"name": args.model, "dtype": args.dtype}, "seed": 1000, "budget": {"window": 256}}
    suite |= {"systems": ["oracle"], "benchmarks": [{"logs": logs | {"distances": [1], "timings": 0}}]}
    models = ModelCache()
    samples: dict[str, list[Sample]] = defaultdict(list)
    for job in make_plan(load_suite(suite)).jobs:
        samples[job.info.condition] += run_job(job, models).samples
    for condition, own in samples.items():
        right = [sample for sample in own if sample.correct]
        abstained = sum(bool(sample.abstain) for sample in right)
        print(f"{condition}: {len(right)} of {len(own)}, {abstained} of them by abstaining")


if __name__ == "__main__":
    main()
