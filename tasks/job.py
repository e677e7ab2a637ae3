"""Runs one job on its own, in a worker's job process. With a local reader, a history follows another."""

import functools
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import torch

from memhorizon.backends.models.devices import release_memory
from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.backends.models.files import load_tokenizer, require_unchanged
from memhorizon.backends.models.job_resources import JobResources, standalone_resources
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.meter import Meter
from memhorizon.core.process import heartbeat
from memhorizon.core.process.turns import Turn
from memhorizon.core.reader import Reader
from memhorizon.core.run.job import Job, JobResult
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelSpec
from memhorizon.tasks.benchmarks.logs.written import WrittenShard, writer_of
from memhorizon.tasks.benchmarks.tau2.rollout import user_of
from memhorizon.tasks.runner.job_player import JobPlayer
from memhorizon.tasks.runner.overlap.histories import DeferredReader, play_overlapping
from memhorizon.tasks.runner.simulated_user import SimulatedUser
from memhorizon.tasks.runner.writing import payer_name, with_questions
from memhorizon.tasks.training.network.spec import network_spec_of

if TYPE_CHECKING:
    from memhorizon.backends.models.local import LocalReader

T = TypeVar("T")
_MIN_CHUNK = 16
_cached_tokenizer = functools.lru_cache(maxsize=4)(load_tokenizer)


def run_job(job: Job, models: ModelCache | None = None) -> JobResult:
    """Runs a job in this process, without a cluster or a journal."""
    used = *job.models, writer_of(job.shard), user_of(job.shard)
    with standalone_resources(used, models) as resources:
        return run_job_with(job, resources)


def run_job_with(job: Job, resources: JobResources) -> JobResult:
    if (network := network_spec_of(job)) and (weights := job.system.context.weights):
        reader = network.reader(weights, meter := Meter())
        return _play(
            JobPlayer(job, reader, Embedder({}), reader.weight_bytes, meter), reader, None, resources.turn
        )
    local = load_local_models([job], resources.models)
    result, chunk = with_smaller_passes(local.values(), lambda: _attempt(job, local, resources))
    return replace(result, chunk=chunk)


def load_local_models(jobs: Sequence[Job], models: ModelCache) -> dict[ModelSpec, "LocalReader"]:
    """Takes jobs that have the same models."""
    with heartbeat.loading():
        require_unchanged(list(dict.fromkeys(files for job in jobs for files in job.all_files)))
    pairs = zip(jobs[0].models, (jobs[0].files, jobs[0].memory_files), strict=False)
    return models.load({spec: files for spec, files in pairs if files and isinstance(spec, ModelSpec)})


def with_smaller_passes(readers: Iterable["LocalReader"], attempt: Callable[[], T]) -> tuple[T, int | None]:
    """Whenever the device runs out of memory, starts again with passes and batches of half the size.

    It returns the attempt's result, and the chunk with which it succeeded.
    """
    sizes = {reader.engine: (reader.engine.chunk, reader.engine.batch_keys) for reader in readers}
    try:
        while True:
            largest = max((engine.chunk for engine in sizes), default=0)
            try:
                return attempt(), largest or None
            except torch.OutOfMemoryError:
                if largest <= _MIN_CHUNK:
                    raise
            # The traceback holds the failed pass's tensors until the except block has ended.
            release_memory()
            for engine in sizes:
                engine.chunk = min(engine.chunk, max(_MIN_CHUNK, largest // 2))
                engine.batch_keys //= 2
    finally:
        for engine, size in sizes.items():
            engine.chunk, engine.batch_keys = size


def _attempt(job: Job, local: dict[ModelSpec, "LocalReader"], resources: JobResources) -> JobResult:
    meter, memory_meter = Meter(), Meter()
    endpoints: list[MeteredEndpoint] = []

    def connect(spec: ModelSpec | Endpoint, own: Meter) -> Reader:
        if isinstance(spec, ModelSpec):
            return local[spec]
        endpoints.append(
            MeteredEndpoint(spec, own, resources.send, job.info.job_key, billed=job.billed_model)
        )
        return EndpointReader(endpoints[-1], _cached_tokenizer(job.files))

    if isinstance(job.shard, WrittenShard):
        job = with_questions(job, job.shard, _screening_reader(job, local, resources), resources, meter)
    with heartbeat.loading():
        reader = connect(job.model, meter)
        memory_model = connect(job.models[1], memory_meter) if job.system.memory_model else None
        embedder = Embedder(job.embedding_files, reader.device)
        weight_bytes = embedder.load() + sum(each.weight_bytes for each in local.values())
    spec = user_of(job.shard)
    user = SimulatedUser(spec, resources.send, job.info.job_key, reader.tokenizer) if spec else None
    player = JobPlayer(job, reader, embedder, weight_bytes, meter, user=user)
    result = _play(player, reader, memory_model, resources.turn)
    meter.add_memory_model(memory_meter)
    if any(endpoint.has_old_replies for endpoint in endpoints):
        return replace(result, meter=meter.without_timings())
    return result


def _screening_reader(job: Job, local: dict[ModelSpec, "LocalReader"], resources: JobResources) -> Reader:
    """Returns the job's reader, apart from the job's meter. Its requests are those of every other system."""
    if isinstance(job.model, ModelSpec):
        return local[job.model]
    endpoint = MeteredEndpoint(job.model, Meter(), resources.send, payer_name(job))
    with heartbeat.loading():
        return EndpointReader(endpoint, _cached_tokenizer(job.files)).for_history(0, resources.turn)


def _play(player: JobPlayer, reader: Reader, memory: Reader | None, job_turn: Turn) -> JobResult:
    job, device_lock, start = player.job, threading.Lock(), time.perf_counter()

    def play(number: int, turn: Turn) -> None:
        with ExitStack() as stack:
            own = reader.for_history(number, turn)
            if job.billed_model and not isinstance(job.model, Endpoint):
                own = DeferredReader(own, device_lock, turn, stack)
            player.play(number, own, memory and memory.for_history(number, turn), turn)

    if endpoint := job.busiest_endpoint:
        if endpoint.concurrency == 1:
            job_turn.turns.set_room(endpoint.account, 1)
        play_overlapping(player.histories, play, job_turn, endpoint.account)
    else:
        for number in range(player.histories):
            play(number, job_turn)
    return player.result(time.perf_counter() - start)
