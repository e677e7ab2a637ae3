"""Gives the share of questions for which `retrieval` returns all the evidence, by search and distance.

No reader is run, so the figures are those of the search alone.
"""

import argparse
from collections import defaultdict
from statistics import fmean
from typing import get_args

from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.files import load_tokenizer
from memhorizon.core.meter import Meter
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.benchmarks.threeh.benchmark import Condition
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.dry_run.stand_ins import UnloadedModel, assumed_replies
from memhorizon.tasks.planning.plan import make_plan
from memhorizon.tasks.runner.runner import Runner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", nargs="+", default=["bm25", "embedding", "fused"])
    parser.add_argument("--conditions", nargs="+", default=get_args(Condition), choices=get_args(Condition))
    parser.add_argument("--distances", type=float, nargs="+", default=[1, 4, 16])
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--wordings", default="held_out")
    args = parser.parse_args()
    load_catalog()
    threeh = {name: getattr(args, name) for name in ("conditions", "distances", "samples", "wordings")}
    suite = {
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "seed": 1000,
        "budget": {"window": 256, "read_tokens": 64},
        "systems": [{"retrieval": {"search": args.searches}}],
        "benchmarks": [{"threeh": threeh | {"tracks": ["access", "utility"]}}],
    }
    jobs = [job for job in make_plan(load_suite(suite)).jobs if job.system.stores]
    nowhere = MeteredEndpoint(Endpoint("none", "http://127.0.0.1/v1"), Meter(), assumed_replies)
    reader = UnloadedModel(nowhere, load_tokenizer(jobs[0].files))
    found: dict[tuple[str, str], dict[float, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        embedder = Embedder(job.embedding_files)
        # Twins differ in one value, which a search does not see, so one of each pair is enough.
        for episode in list(job.shard.episodes(reader.tokenizer))[::2]:
            for sample in Runner(job.system, reader, embedder, job.budget, Meter()).play(episode):
                if sample.retrieved is not None:
                    name = sample.condition if sample.track == "access" else sample.track
                    found[name, job.info.system][sample.distance or 0].append(sample.retrieved)
    for (condition, system), points in sorted(found.items()):
        cells = (f"{d:g}W {fmean(hits):.0%} of {len(hits)}" for d, hits in sorted(points.items()))
        print(f"{condition:12} {system:28} {', '.join(cells)}")


if __name__ == "__main__":
    main()
