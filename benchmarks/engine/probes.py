"""Times ThreeH's access probes against lm-eval, in one run, on the same model and cores.

lm-eval gets its best case: options of one token, which share a pass; each context cut to the fact's
distance; and the fastest of several batch sizes. It needs the extra [benchmark].
"""

import argparse
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import fmean
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers import AutoModelForCausalLM

from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.episode import Event, Probes, Question, Script
from memhorizon.core.run.job import Job, JobFailure, JobResult
from memhorizon.core.sample import Sample
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.text.transcript import build_prompt
from memhorizon.tasks.bundles.run import run_bundle
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.planning.plan import make_plan

DISTANCES = (0.25, 0.5, 1, 2, 4, 8)
SYSTEMS = ("sinks", "dense")
CHECKED_WINDOWS = 3  # of history, up to which the timed answers of dense are checked
TOLERANCE = 1e-3  # of a log-probability


@dataclass(frozen=True)
class Example:
    """A probe with no more history than it needs: from its fact on."""

    history: str
    question: Question
    all_events: tuple[Event, ...]  # what our own job has read by then


def examples_of(job: Job, reader: LocalReader) -> Iterator[Example]:
    for episode in job.shard.episodes(reader.tokenizer):
        script = next(episode)
        assert isinstance(script, Script)
        events: list[Event] = []
        for step in script.steps:
            if isinstance(step, Event):
                events.append(step)
            for question in step.questions if isinstance(step, Probes) else ():
                since = events[events.index(question.evidence[0]) :]
                yield Example("".join(event.text for event in since), question, tuple(events))


def time_lm_eval(
    model: Any, tokenizer: Any, examples: Sequence[Example], batch: int
) -> tuple[float, list[list[float]]]:
    """Returns the seconds a probe, and each probe's log-probabilities."""
    harness = HFLM(model, tokenizer=tokenizer, batch_size=batch)
    pairs = [
        (example.history + example.question.text, option)
        for example in examples
        for option in example.question.options
    ]
    requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]
    start = time.perf_counter()
    found = iter(harness.loglikelihood(requests, disable_tqdm=True))
    seconds = (time.perf_counter() - start) / len(examples)
    return seconds, [[next(found)[0] for _ in example.question.options] for example in examples]


def time_jobs(jobs: Sequence[Job], models: ModelCache) -> tuple[float, list[Sample]]:
    """Returns the seconds a probe, with the jobs' metering and timed questions, and the answers."""
    start = time.perf_counter()
    results = [result for job in jobs for result in run_bundle([job], models)]
    samples = [sample for result in results if isinstance(result, JobResult) for sample in result.samples]
    if failures := [result.error for result in results if isinstance(result, JobFailure)]:
        raise SystemExit(failures[0])
    return (time.perf_counter() - start) / len(samples), samples


def packed_errors(
    model: Any, reader: LocalReader, answers: Iterable[tuple[Example, Sample]], max_tokens: int
) -> Iterator[float]:
    """Yields how far each timed answer is from lm-eval's on its whole history, if that fits `max_tokens`."""
    harness, encode = HFLM(model, tokenizer=reader.tokenizer.inner), reader.tokenizer.encode
    for example, sample in answers:
        texts = [event.text for event in example.all_events] + [example.question.text]
        ids = [token for text in texts for token in encode(text)]
        if len(ids) <= max_tokens:
            # By tokens, since each event is tokenized apart.
            requests = [(("", ""), ids, list(encode(option))) for option in example.question.options]
            found = harness._loglikelihood_tokens(requests, disable_tqdm=True)
            yield max(abs(a - b) for a, (b, _) in zip(sample.option_scores or (), found, strict=True))


def disagreement(reader: LocalReader, example: Example, expected: Sequence[float]) -> float:
    # The line breaks go with the question, so that the two parts have the tokens of the whole.
    history = example.history.rstrip()
    question = replace(example.question, text=example.history[len(history) :] + example.question.text)
    (answer,) = reader.open(Dense(), 1).answer([Event(history), build_prompt(question)])
    return max(abs(a - b) for a, b in zip(answer.scores, expected, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--window", type=int, default=256)
    parser.add_argument("--samples", type=int, default=96, help="our answers a point")
    parser.add_argument("--theirs", type=int, default=8, help="how many of those lm-eval answers")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--streams", choices=["packed", "strict"], default="packed")
    parser.add_argument("--whole", action="store_true", help="give lm-eval whole histories, as ours reads")
    args = parser.parse_args()

    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    load_catalog()
    threeh = {"tracks": ["access"], "distances": list(DISTANCES), "samples": args.samples, "timings": 3}
    threeh["streams"] = args.streams
    suite = {"model": args.model, "seed": 1000, "budget": {"window": args.window}, "systems": list(SYSTEMS)}
    planned = make_plan(load_suite(suite | {"benchmarks": [{"threeh": threeh}]})).jobs
    jobs = {name: [job for job in planned if job.info.system == name] for name in SYSTEMS}
    first = planned[0]
    assert isinstance(first.model, ModelSpec)
    models = ModelCache()  # shared with the jobs, so that no load is timed
    (reader,) = models.load({first.model: first.files}).values()
    model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    model.to(reader.device)

    points: dict[float, list[Example]] = defaultdict(list)
    encode = reader.tokenizer.encode
    asked = [example for job in jobs["sinks"] for example in examples_of(job, reader)]
    one_token = [all(len(encode(option)) == 1 for option in example.question.options) for example in asked]
    for example in compress(asked, one_token):
        length = len(encode(example.history + example.question.text)) / args.window
        history = "".join(event.text for event in example.all_events) if args.whole else example.history
        point = min(DISTANCES, key=lambda distance: abs(distance - length))
        points[point].append(replace(example, history=history))

    print(f"{args.model}, float32, {reader.device}, {torch.get_num_threads()} threads, W = {args.window}")
    time_lm_eval(model, reader.tokenizer.inner, points[1][:1], 1)  # warms it up
    best, error, compared = [], 0.0, 0
    for distance in DISTANCES:
        examples = points[distance][: args.theirs]
        tried = {size: time_lm_eval(model, reader.tokenizer.inner, examples, size) for size in args.batches}
        batch, (seconds, scores) = min(tried.items(), key=lambda item: item[1][0])
        error = max(error, *(disagreement(reader, *pair) for pair in zip(examples, scores, strict=True)))
        best.append(seconds)
        compared += len(examples)
        print(f"lm-eval at {distance:g}W: {seconds:.3f} s a probe, over {len(examples)}, batch size {batch}")
    print(f"On the same {compared} contexts, log-probabilities differ by at most {error:.1e}")
    if error > TOLERANCE:
        raise SystemExit("the scores disagree, so the speeds cannot be compared")
    for name in SYSTEMS:
        seconds, samples = time_jobs(jobs[name], models)
        # Every probe comes after the first window, so sinks never sees what lm-eval does.
        if name == "dense":
            answers = compress(zip(asked, samples, strict=True), one_token)
            errors = list(packed_errors(model, reader, answers, CHECKED_WINDOWS * args.window))
            if not errors or max(errors) > TOLERANCE:
                raise SystemExit(f"the answers of dense could not be confirmed; they differ by {errors}")
            print(f"dense: {len(errors)} of its timed answers differ by at most {max(errors):.1e}")
        print(f"{name}: {seconds:.3f} s a probe against {fmean(best):.2f}, {fmean(best) / seconds:.1f} times")


if __name__ == "__main__":
    main()
