"""How hard the generated `longmemeval` and `toolargs` questions are, for keyword search and for a reader.

python -m benchmarks.chat_wordings search
python -m benchmarks.chat_wordings ceiling --model HuggingFaceTB/SmolLM2-135M-Instruct --samples 120
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from memhorizon.backends.models.files import load_tokenizer
from memhorizon.backends.stores.common.ranking import bm25_scores, rank_nonzero
from memhorizon.core.episode import Event, Probes, Script
from memhorizon.core.run.job import Job
from memhorizon.core.sample import Sample
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.text.notes import quote_event
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.job import run_job
from memhorizon.tasks.planning.plan import make_plan


def oracle_jobs(arguments: argparse.Namespace, distance: int) -> list[Job]:
    options = {"conditions": ["plain", "paraphrase"], "wordings": arguments.wordings, "timings": 0}
    options |= {"samples": arguments.samples, "distances": [distance]}
    model = {"name": arguments.model, "dtype": arguments.dtype}
    suite = {"model": model, "budget": {"window": 256}, "systems": ["oracle"]}
    suite |= {"seed": arguments.seeds, "benchmarks": [{name: options} for name in arguments.benchmarks]}
    return make_plan(load_suite(suite)).jobs


def evidence_ranks(job: Job) -> Iterator[float]:
    """Yields, for each question with evidence, the worst BM25 rank of its clues among earlier messages."""
    for episode in job.shard.episodes(load_tokenizer(job.files)):
        events: list[Event] = []
        for step in next(step for step in episode if isinstance(step, Script)).steps:
            if isinstance(step, Event):
                events.append(step)
            for question in step.questions if isinstance(step, Probes) else ():
                texts = [quote_event(replace(event, time=None)) for event in events]
                order = rank_nonzero(bm25_scores(question.text, texts))
                ranks = {events[index].id: rank for rank, index in enumerate(order, 1)}
                if question.clues:
                    yield max(ranks.get(clue.event.id, float("inf")) for clue in question.clues)


def search(arguments: argparse.Namespace) -> None:
    ranks: dict[tuple[str, str], list[float]] = defaultdict(list)
    for job in oracle_jobs(arguments, distance=8):
        ranks[job.info.benchmark, job.info.condition] += evidence_ranks(job)
    for (benchmark, condition), found in ranks.items():
        shares = ", ".join(f"top {k}: {fmean(rank <= k for rank in found):.0%}" for k in (2, 4))
        print(f"{benchmark} {condition}: {len(found)} questions, all evidence in the {shares}")


def ceiling(arguments: argparse.Namespace) -> None:
    samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for job in oracle_jobs(arguments, distance=1):
        samples[job.info.benchmark, job.info.condition] += run_job(job).samples
    for (benchmark, condition), found in samples.items():
        if lost := [sample for sample in found if sample.correct is None]:
            raise SystemExit(f"{benchmark} {condition}: {len(lost)} samples are {lost[0].status}")
        kinds = sorted({sample.kind for sample in found if sample.kind})
        by_kind = ", ".join(f"{k} {fmean(bool(s.correct) for s in found if s.kind == k):.0%}" for k in kinds)
        accuracy = fmean(bool(sample.correct) for sample in found)
        print(f"{benchmark} {condition}: {accuracy:.0%} of {len(found)} ({by_kind})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("search", "ceiling"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--benchmarks", nargs="+", default=["longmemeval", "toolargs"])
    parser.add_argument("--wordings", default="held_out")
    parser.add_argument("--samples", type=int, default=120)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000])
    given = parser.parse_args()
    load_catalog()
    (search if given.measure == "search" else ceiling)(given)
