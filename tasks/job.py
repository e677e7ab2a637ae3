"""Runs one job on a worker."""

import gc
import os
import socket
import time

import torch
from transformers.utils import logging as transformers_logging

from memhorizon.backends.embedding import Embedder
from memhorizon.backends.hardware import peak_memory, release_memory
from memhorizon.backends.readers.local import LocalReader
from memhorizon.core.job import Job, JobResult
from memhorizon.core.meter import Meter
from memhorizon.core.model import ModelFiles, ModelSpec
from memhorizon.tasks.runner import Runner

# A worker keeps one model between jobs.
_loaded: dict[tuple[ModelSpec, ModelFiles], LocalReader] = {}


def run_job(job: Job) -> JobResult:
    reader = _reader(job.model, job.files)
    embedder = Embedder(job.embedding_files, reader.device)
    weights = reader.weight_bytes + embedder.load()
    meter = Meter()
    samples = []
    with peak_memory(reader.device, meter, weights):
        start = time.perf_counter()
        for index, episode in enumerate(job.shard.episodes(reader.tokenizer)):
            runner = Runner(job.system, reader, embedder, job.budget, meter)
            samples += runner.play(episode, timed=index == job.shard.index == 0)
        seconds = time.perf_counter() - start
    return JobResult(
        samples, meter, seconds, f"{socket.gethostname()}:{os.getpid()}", _describe(reader.device)
    )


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
