"""Runs one job on a worker."""

import functools
import gc
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import torch
from transformers.utils import logging as transformers_logging

from memhorizon.backends.embedding import Embedder
from memhorizon.backends.hardware import describe_machine, peak_memory, release_memory
from memhorizon.backends.readers.files import is_intact, load_tokenizer
from memhorizon.backends.readers.local import LocalReader
from memhorizon.core.episode import Episode
from memhorizon.core.errors import require
from memhorizon.core.job import Job, JobResult
from memhorizon.core.meter import Meter
from memhorizon.core.model import Endpoint, ModelFiles, ModelSpec
from memhorizon.core.reader import Reader
from memhorizon.core.sample import Sample
from memhorizon.tasks.runner import Runner

_SMALLEST_CHUNK = 16

# A worker keeps one model between jobs.
_loaded: dict[tuple[ModelSpec, ModelFiles], LocalReader] = {}


def run_job(job: Job) -> JobResult:
    for files in (job.files, *job.embedding_files.values()):
        require(
            not files.local or is_intact(files),
            f"{files.location} has changed since the run was planned; run it again",
        )
    if isinstance(job.model, Endpoint):
        return _on_endpoint(job, job.model, Meter())
    reader = _reader(job.model, job.files)
    usual = reader.engine.chunk
    try:
        while True:
            try:
                result = _locally(job, reader)
                return replace(result, chunk=None if reader.engine.chunk == usual else reader.engine.chunk)
            except torch.OutOfMemoryError:
                if reader.engine.chunk <= _SMALLEST_CHUNK:
                    raise
            # Only out here has the traceback let go of the failed pass's tensors.
            release_memory()
            reader.engine.chunk = max(_SMALLEST_CHUNK, reader.engine.chunk // 2)
    finally:
        reader.engine.chunk = usual


def _locally(job: Job, reader: LocalReader) -> JobResult:
    meter, embedder = Meter(), Embedder(job.embedding_files, reader.device)
    with peak_memory(reader.device, meter, reader.weight_bytes + embedder.load()):
        return _play(job, reader, embedder, meter, _describe(reader.device))


def _on_endpoint(job: Job, spec: Endpoint, meter: Meter) -> JobResult:
    from memhorizon.backends.endpoint.client import Client
    from memhorizon.backends.endpoint.reader import EndpointReader

    allowance = spec.max_cost if job.allowance is None else job.allowance
    with Client(spec, meter, allowance) as client:
        try:
            reader = EndpointReader(client, _tokenizer(job.files), spec.concurrency)
            embedder = Embedder(job.embedding_files)
            embedder.load()
            return replace(_play(job, reader, embedder, meter, "an endpoint"), spent=client.purse.spent)
        except Exception as error:
            vars(error)["spent"] = client.purse.spent  # the driver counts it against max_cost
            raise


def _play(job: Job, reader: Reader, embedder: Embedder, meter: Meter, device: str) -> JobResult:
    def play(index: int, episode: Episode) -> list[Sample]:
        # An endpoint's timings are those of its requests, so they cost nothing more.
        timed = isinstance(job.model, Endpoint) or index == job.shard.index == 0
        with reader.turn():
            return Runner(job.system, reader, embedder, job.budget, meter).play(episode, timed=timed)

    start = time.perf_counter()
    episodes = job.shard.loaded().episodes(reader.tokenizer)
    if reader.concurrency == 1:
        played = list(map(play, count(), episodes))
    else:
        with ThreadPoolExecutor(reader.concurrency) as pool:
            played = list(pool.map(play, count(), list(episodes)))
    samples = [sample for found in played for sample in found]
    worker = f"{socket.gethostname()}:{os.getpid()}"
    return JobResult(samples, meter, time.perf_counter() - start, worker, device, hardware=describe_machine())


_tokenizer = functools.lru_cache(maxsize=1)(load_tokenizer)


def _reader(spec: ModelSpec, files: ModelFiles) -> LocalReader:
    if (spec, files) not in _loaded:
        _loaded.clear()
        gc.unfreeze()
        release_memory()
        transformers_logging.disable_progress_bar()
        _loaded[spec, files] = LocalReader.load(spec, files)
        gc.freeze()  # the libraries' objects would otherwise be searched for garbage before every job
    return _loaded[spec, files]


def _describe(device: str) -> str:
    return (
        torch.cuda.get_device_name(device)
        if device.startswith("cuda")
        else f"cpu ({torch.get_num_threads()} threads)"
    )
