"""Gives a reader's accuracy on each condition with only the evidence in view, as `oracle` has it."""

import argparse
from collections import defaultdict
from statistics import fmean
from typing import get_args

from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.run.job import JobFailure
from memhorizon.core.sample import Sample
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.benchmarks.threeh.benchmark import Condition
from memhorizon.tasks.bundles.run import run_bundle
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.planning.plan import make_plan


def summary(samples: list[Sample]) -> str:
    twins = defaultdict(list)
    for sample in samples:
        twins[sample.cluster].append(bool(sample.correct))
    accuracy, both = fmean(bool(each.correct) for each in samples), fmean(map(all, twins.values()))
    return f"{accuracy:.0%} of {len(samples)}, both twins {both:.0%}"


def main() -> None:
    conditions = [name for name in get_args(Condition) if name not in ("load", "position")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--tracks", nargs="+", default=["access", "utility"])
    parser.add_argument("--conditions", nargs="+", default=conditions, choices=conditions)
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--wordings", default="held_out")
    parser.add_argument("--by-wording", action="store_true", help="for development wordings, to tune them")
    args = parser.parse_args()
    load_catalog()
    threeh = {name: getattr(args, name) for name in ("tracks", "conditions", "samples", "wordings")}
    suite = {
        "model": {"name": args.model, "dtype": args.dtype},
        "seed": 1000,
        "budget": {"window": 256},
        "systems": ["oracle"],
        "benchmarks": [{"threeh": threeh | {"distances": [1], "timings": 0}}],
    }
    models, groups = ModelCache(), defaultdict(list)
    for job in make_plan(load_suite(suite)).jobs:
        (result,) = run_bundle([job], models)
        if isinstance(result, JobFailure):
            raise SystemExit(result.error)
        for sample in result.samples:
            name = sample.condition if sample.track == "access" else sample.track
            for part in dict.fromkeys([None, sample.template if args.by_wording else sample.kind]):
                groups[name, part or ""].append(sample)
    for (name, part), samples in sorted(groups.items()):
        print(f"{'  ' + part if part else name:24} {summary(samples)}")


if __name__ == "__main__":
    main()
