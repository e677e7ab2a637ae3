"""Plays some of a job's histories with its real stores, and notes each request that they make."""

import functools
import math
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Literal

from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.models.endpoint.gateway.batch import Batch, BatchResult, Receipt, Send
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.backends.models.endpoint.verbatim import QuestionRequest
from memhorizon.backends.models.files import load_tokenizer
from memhorizon.core.episode import Episode, Event
from memhorizon.core.meter import Meter
from memhorizon.core.process.turns import Turn
from memhorizon.core.run.job import Job, JobResult
from memhorizon.core.run.versions import digest
from memhorizon.core.sample import Sample
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.options import Component
from memhorizon.core.suite.registry import is_built_in
from memhorizon.tasks.dry_run.agent_actors import EarlierActors
from memhorizon.tasks.dry_run.stand_ins import ASSUMED, FullNotes, UnloadedModel, assumed_replies
from memhorizon.tasks.runner.overlap.histories import play_overlapping
from memhorizon.tasks.runner.runner import Runner

Purpose = Literal["question", "store", "judge"]
_MAX_CHARS = 200_000  # of a history that stores are given, since what they cost grows evenly with it
_tokenizer = functools.cache(load_tokenizer)


@dataclass(frozen=True)
class SampledRequest:
    endpoint: Endpoint
    purpose: Purpose
    identity: str  # equal for the requests that a run sends once
    receipt: Receipt
    as_json: bool

    @property
    def is_assumed(self) -> bool:
        return self.receipt.reply.detail == ASSUMED


@dataclass
class JobSample:
    job: Job
    histories: int = 0  # that were played, of
    all_histories: int = 0
    meter: Meter = field(default_factory=Meter)
    samples: list[Sample] = field(default_factory=list)
    requests: list[SampledRequest] = field(default_factory=list)
    stands_in_for: str = ""  # a system whose stores were replaced, and whose requests are then no other's
    waited: float = 0.0  # the seconds for which its histories waited for replies, one batch after another
    computed: float = 0.0  # the processor seconds of its histories
    scored: list[float] = field(default_factory=list)  # the offline scorer's seconds on each answer

    @property
    def result(self) -> JobResult:
        return JobResult(self.samples, self.meter, 0, "", "")

    def noting(self, send: Send, *, judge: bool = False) -> Send:
        def noted(batch: Batch) -> BatchResult:
            result = send(batch)
            for request, receipt in zip(batch.requests, result.receipts, strict=True):
                is_question = isinstance(request, QuestionRequest) or not request.max_tokens
                purpose: Purpose = "judge" if judge else "question" if is_question else "store"
                identity = digest(repr(batch.endpoint), vars(request) | {"aside": None}, self.stands_in_for)
                self.requests.append(
                    SampledRequest(batch.endpoint, purpose, identity, receipt, request.as_json)
                )
            self.waited += 0 if judge else max(each.reply.seconds or 0 for each in result.receipts)
            return result

        return noted


def has_real_answers(job: Job, *, is_pilot: bool) -> bool:
    return is_pilot and isinstance(job.model, Endpoint)


def has_unknown_store(job: Job) -> bool:
    """Returns whether a store may call, and pay, a service that we do not see."""
    return any(not is_built_in(part.cls) or part.name == "http" for part in job.system.stores)


def play_sample(
    job: Job, count: int, send: Send, turn: Turn, actors: EarlierActors, *, is_pilot: bool
) -> JobSample:
    """Plays `count` of the job's histories. Outside a pilot, an unknown store gets a stand-in."""
    sample, system, tokenizer = JobSample(job), job.system, _tokenizer(job.files)
    if has_unknown_store(job) and not is_pilot:
        system = replace(system, stores=(Component("notes", FullNotes, {}),))
        sample.stands_in_for = job.info.system

    last = threading.local()  # a history stays in one thread

    def keeping_prompts(inner: Send) -> Send:
        def kept(batch: Batch) -> BatchResult:
            if not batch.requests[0].max_tokens:  # a question, and no store's request
                last.prompt = batch.requests[0].messages
            return inner(batch)

        return kept

    def connect(spec: ModelSpec | Endpoint) -> EndpointReader:
        if isinstance(spec, ModelSpec):
            nowhere = Endpoint(spec.name, "http://127.0.0.1/v1")
            return UnloadedModel(
                MeteredEndpoint(nowhere, Meter(), keeping_prompts(assumed_replies)), tokenizer
            )
        noted, key = keeping_prompts(sample.noting(send)), job.info.job_key
        return EndpointReader(MeteredEndpoint(spec, Meter(), noted, key, billed=job.billed_model), tokenizer)

    readers, embedder = [*map(connect, job.models)], Embedder(job.embedding_files)
    embedder.load()
    if has_real_answers(job, is_pilot=is_pilot):
        episodes = list(job.shard.loaded().episodes(tokenizer))
    else:
        episodes = list(actors.episodes(job, tokenizer, lambda: last.prompt))
    sample.histories, sample.all_histories = min(count, len(episodes)), len(episodes)
    may_cut = system.stores and system.context.build().in_view(job.budget.window) is not None

    chosen = _neighbours(sample.histories, len(episodes))

    def play(number: int, own: Turn) -> list[Sample]:
        index, start = chosen[number], time.thread_time()
        reader, model = (readers[at].for_history(index, own) for at in (0, -1))
        shared = system, reader, embedder, job.budget, sample.meter
        runner = Runner(*shared, memory_model=model, history=index, turn=own, system_prompt=job.system_prompt)
        samples = runner.play(_shortened(episodes[index]) if may_cut else episodes[index])
        sample.computed += time.thread_time() - start
        return samples

    server = job.busiest_endpoint.account if job.busiest_endpoint else "none"
    if job.busiest_endpoint and job.busiest_endpoint.concurrency == 1:
        turn.turns.set_room(server, 1)
    sample.samples = [each for own in play_overlapping(sample.histories, play, turn, server) for each in own]
    return sample


def _neighbours(count: int, total: int) -> list[int]:
    """Returns `count` indices in evenly spaced pairs, since twins are neighbours and share many requests."""
    pairs, all_pairs = math.ceil(count / 2), math.ceil(total / 2)
    starts = [2 * ((2 * number + 1) * all_pairs // (2 * pairs)) for number in range(pairs)]
    chosen = [index for start in starts for index in (start, start + 1) if index < total]
    return [*chosen, *(index for index in range(total) if index not in chosen)][:count]


def _shortened(episode: Episode) -> Episode:
    reply, chars = None, 0
    while True:
        try:
            step = episode.send(reply)
        except StopIteration as end:
            samples: list[Sample] = end.value
            return samples
        chars += len(step.text) if isinstance(step, Event) else 0
        reply = None if isinstance(step, Event) and chars > _MAX_CHARS else (yield step)
