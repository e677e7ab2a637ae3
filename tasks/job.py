"""Runs one job, in a worker's job process."""

import functools
import math
import os
import socket
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import torch

from memhorizon.backends.hardware import describe_machine, peak_memory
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
from memhorizon.core.sample import Sample
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelSpec
from memhorizon.tasks.runner.memory_log import MemoryLog, to_jsonl
from memhorizon.tasks.runner.overlap.histories import DeferredReader, play_overlapping
from memhorizon.tasks.runner.runner import Runner
from memhorizon.tasks.training.network.spec import network_spec_of

_MIN_CHUNK = 16
_cached_tokenizer = functools.lru_cache(maxsize=4)(load_tokenizer)


def run_job(job: Job, models: ModelCache | None = None) -> JobResult:
    """Runs a job in this process, without a cluster or a journal."""
    with standalone_resources(job.models, models) as resources:
        return run_job_with(job, resources)


def run_job_with(job: Job, resources: JobResources) -> JobResult:
    """Runs a job. If the device runs out of memory, it starts again with prefill chunks of half the size."""
    with heartbeat.loading():
        require_unchanged(job.all_files)
    if (network := network_spec_of(job)) and (weights := job.system.context.weights):
        meter = Meter()
        reader = network.reader(weights, meter)
        with peak_memory(reader.device, meter, reader.weight_bytes):
            return _run_episodes(job, reader, None, Embedder({}), meter, resources.turn)
    pairs = zip(job.models, (job.files, job.memory_files), strict=False)
    wanted = {spec: files for spec, files in pairs if files and isinstance(spec, ModelSpec)}
    local = resources.models.load(wanted)
    chunks = {reader.engine: reader.engine.chunk for reader in local.values()}
    weight_bytes = sum(reader.weight_bytes for reader in local.values())
    try:
        while True:
            largest = max((engine.chunk for engine in chunks), default=0)
            try:
                return replace(_attempt(job, {**local}, weight_bytes, resources), chunk=largest or None)
            except torch.OutOfMemoryError:
                if largest <= _MIN_CHUNK:
                    raise
            # The traceback holds the failed pass's tensors until the except block has ended.
            release_memory()
            for engine in chunks:
                engine.chunk = min(engine.chunk, max(_MIN_CHUNK, largest // 2))
    finally:
        for engine, chunk in chunks.items():
            engine.chunk = chunk


def _attempt(
    job: Job, local: dict[ModelSpec, Reader], weight_bytes: int, resources: JobResources
) -> JobResult:
    meter, memory_meter = Meter(), Meter()
    endpoints: list[MeteredEndpoint] = []

    def connect(spec: ModelSpec | Endpoint, own: Meter) -> Reader:
        if isinstance(spec, ModelSpec):
            return local[spec]
        endpoints.append(
            MeteredEndpoint(spec, own, resources.send, job.info.job_key, billed=job.billed_model)
        )
        return EndpointReader(endpoints[-1], _cached_tokenizer(job.files))

    with heartbeat.loading():
        reader = connect(job.model, meter)
        memory_model = connect(job.models[1], memory_meter) if job.system.memory_model else None
        embedder = Embedder(job.embedding_files, reader.device)
        weight_bytes += embedder.load()
    with ExitStack() as stack:
        # On a CPU, the peak would include the stores of all the histories that overlap.
        overlaps_on_cpu = endpoints and reader.device == "cpu" and job.shard.work.histories > 1
        if not isinstance(job.model, Endpoint) and not overlaps_on_cpu:
            stack.enter_context(peak_memory(reader.device, meter, weight_bytes))
        result = _run_episodes(job, reader, memory_model, embedder, meter, resources.turn)
    meter.add_memory_model(memory_meter)
    if any(endpoint.has_old_replies for endpoint in endpoints):
        return replace(result, meter=meter.without_timings())
    return result


def _run_episodes(
    job: Job, reader: Reader, memory: Reader | None, embedder: Embedder, meter: Meter, job_turn: Turn
) -> JobResult:
    remote, device_lock = isinstance(job.model, Endpoint), threading.Lock()
    played: list[int] = []

    def play(index: int, turn: Turn) -> tuple[list[Sample], MemoryLog]:
        with ExitStack() as stack:
            own = reader.for_history(index, turn)
            if job.billed_model and not remote:
                own = DeferredReader(own, device_lock, turn, stack)
            model = memory and memory.for_history(index, turn)
            runner = Runner(
                job.system, own, embedder, job.budget, meter, memory_model=model, history=index, turn=turn
            )
            samples = runner.play(episodes[index])
            if remote:  # its timings are those of its requests, so they cost nothing more
                runner.time_questions(runner.questions)
            elif job.timings:  # shared out over the histories, so that they rest on different questions
                left = len(episodes) - len(played)
                runner.time_questions(math.ceil((job.timings - len(meter.query_seconds)) / left))
                runner.time_tokens(math.ceil((job.timings - len(meter.token_seconds)) / left))
            played.append(index)
            return samples, runner.log

    start = time.perf_counter()
    episodes = list(job.shard.loaded().episodes(reader.tokenizer))
    if endpoint := job.busiest_endpoint:
        if endpoint.concurrency == 1:
            job_turn.turns.set_room(endpoint.account, 1)
        results = play_overlapping(len(episodes), play, job_turn, endpoint.account)
    else:
        results = [play(index, job_turn) for index in range(len(episodes))]
    return JobResult(
        [sample for samples, _ in results for sample in samples],
        meter,
        time.perf_counter() - start,
        f"{socket.gethostname()}:{os.getpid()}",
        "an endpoint" if remote else _device_name(reader.device),
        hardware=describe_machine(),
        memory_log=to_jsonl(log for _, log in results if log.probe),
    )


def _device_name(device: str) -> str:
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    return f"cpu ({torch.get_num_threads()} threads)"
