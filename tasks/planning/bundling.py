"""Chooses which jobs of a local model run together. Those on one shard read the same streams."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from memhorizon.backends.contexts.dense import Dense
from memhorizon.core.run.bundle import JobBundle, jobs_of
from memhorizon.core.run.job import Job
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.registry import is_built_in
from memhorizon.tasks.benchmarks.logs.written import writer_of
from memhorizon.tasks.benchmarks.tau2.rollout import user_of

# Shards are joined up to so many histories where stores call a local model, whose calls are then batched.
# A bundle's results come only at its end, and a CPU gains less from a batch.
_GPU_HISTORIES, _CPU_HISTORIES = 64, 8


def can_bundle(job: Job) -> bool:
    """A plug-in may keep state in a global, so it has one history at a time unless it says otherwise."""
    return (
        all(type(model) is ModelSpec for model in job.models)
        and is_built_in(type(job.shard))
        and not (writer_of(job.shard) or user_of(job.shard))
        and is_built_in(job.system.context.cls)
        and all(
            part.cls.self_contained or (is_built_in(part.cls) and part.name != "http")
            for part in job.system.stores
        )
    )


def calls_a_model(job: Job) -> bool:
    return any(part.cls.write_cost for part in job.system.stores)


def shard_of(job: Job) -> Hashable:
    return job.info.model, job.info.benchmark, job.info.data


class Stream(NamedTuple):
    context: str
    window: int | None  # None if the cache keeps every key


def stream_of(job: Job) -> Stream:
    """Is equal for the jobs of one shard whose contexts read its streams alike."""
    context = job.system.context
    is_bounded = context.build().in_view(job.budget.window) is not None and not job.system.oracle
    return Stream(context.label, job.budget.window if is_bounded else None)


def with_shared_streams(jobs: Sequence[Job]) -> list[Job]:
    """Returns the jobs with estimates in which a cached stream counts only for the first that reads it."""
    seen: set[Hashable] = set()
    estimated = []
    for job in jobs:
        context, work = job.system.context.cls, job.shard.work
        key, saved = (shard_of(job), stream_of(job)), 0
        if can_bundle(job) and (context.evicts_keys or context is Dense):
            saved = min(work.stream_tokens, max(0, job.model_tokens - work.question_tokens)) * (key in seen)
            seen.add(key)
        estimated.append(replace(job, model_tokens=job.model_tokens - saved))
    return estimated


def bundle_jobs(jobs: Sequence[Job], workers: int, *, on_gpu: bool) -> list[Job | JobBundle]:
    """Takes jobs that have the same models, and keeps their order as far as it can."""
    by_shard: dict[Hashable, list[Job]] = defaultdict(list)
    for job in jobs:
        by_shard[shard_of(job) if can_bundle(job) else id(job)].append(job)
    work: list[Job | JobBundle] = [
        JobBundle(tuple(group)) if can_bundle(group[0]) else group[0] for group in by_shard.values()
    ]
    shards = max(1, len(work) // (2 * workers))  # in one bundle, so that every worker has several
    return _split_for(workers, _join_shards(work, _GPU_HISTORIES if on_gpu else _CPU_HISTORIES, shards))


def _join_shards(work: Iterable[Job | JobBundle], histories: int, shards: int) -> list[Job | JobBundle]:
    joined: list[Job | JobBundle] = []
    places: dict[Hashable, int] = {}  # of each benchmark's latest bundle
    for each in work:
        first = jobs_of(each)[0]
        if isinstance(each, JobBundle) and any(map(calls_a_model, each.jobs)):
            place = places.get(key := (first.info.model, first.info.benchmark))
            earlier = () if place is None else jobs_of(joined[place])
            sizes = {shard_of(job): job.shard.work.histories for job in (*earlier, first)}
            if place is not None and sum(sizes.values()) <= histories and len(sizes) <= shards:
                joined[place] = JobBundle((*earlier, *each.jobs))
                continue
            places[key] = len(joined)
        joined.append(each)
    return joined


def _split_for(workers: int, work: list[Job | JobBundle]) -> list[Job | JobBundle]:
    """Halves the largest bundles by their contexts, until no worker would be idle."""
    while len(work) < workers:
        divisible = [each for each in work if len({*map(stream_of, jobs_of(each))}) > 1]
        if not divisible:
            break
        largest = max(divisible, key=lambda each: sum(job.model_tokens for job in jobs_of(each)))
        streams = list(dict.fromkeys(map(stream_of, jobs_of(largest))))
        place = next(index for index, each in enumerate(work) if each is largest)
        work[place : place + 1] = [
            JobBundle(tuple(job for job in jobs_of(largest) if stream_of(job) in half))
            for half in (streams[::2], streams[1::2])
        ]
    return work
