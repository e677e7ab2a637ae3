"""Runs a bundle of jobs, in a worker's job process."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import torch

from memhorizon.backends.models.batching.embedder import SharedEmbedder
from memhorizon.backends.models.batching.lockstep import Lockstep
from memhorizon.backends.models.batching.reader import BatchedReader
from memhorizon.backends.models.embedder import Encoded
from memhorizon.backends.models.job_resources import JobResources, standalone_resources
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.process import heartbeat
from memhorizon.core.process.turns import Turn
from memhorizon.core.reader import Completion
from memhorizon.core.run.bundle import JobBundle, jobs_of
from memhorizon.core.run.job import Job, JobFailure, JobResult
from memhorizon.core.suite.model import ModelSpec
from memhorizon.tasks.bundles.waves import History, split_into_waves
from memhorizon.tasks.job import load_local_models, run_job_with, with_smaller_passes
from memhorizon.tasks.planning.bundling import calls_a_model
from memhorizon.tasks.runner.job_player import JobPlayer
from memhorizon.tasks.runner.redaction import redact_error, redact_result

Results = list[JobResult | JobFailure]


def run_work(work: Job | JobBundle, resources: JobResources) -> JobResult | Results:
    """Runs a job or a bundle. All that leaves a worker passes here, so this is where text is redacted."""
    try:
        if isinstance(work, Job):
            return _redacted(work, run_job_with(work, resources))
        results = zip(work.jobs, run_bundle_with(work, resources), strict=True)
        return [_redacted(job, each) if isinstance(each, JobResult) else each for job, each in results]
    except BaseException as error:
        if any(job.shard.hides_text for job in jobs_of(work)):
            raise redact_error(error) from None
        raise


def _redacted(job: Job, result: JobResult) -> JobResult:
    return redact_result(result, job.shard) if job.shard.hides_text else result


def run_bundle(jobs: Sequence[Job], models: ModelCache | None = None) -> Results:
    """Runs jobs together in this process, without a cluster."""
    with standalone_resources((), models) as resources:
        return run_bundle_with(JobBundle(tuple(jobs)), resources)


def run_bundle_with(bundle: JobBundle, resources: JobResources) -> Results:
    """A job whose own code raises fails alone. An error in a batch is raised, since it may be any job's."""
    local = load_local_models(bundle.jobs, resources.models)
    readers = [local[cast(ModelSpec, model)] for model in bundle.models]
    results, chunk = with_smaller_passes(readers, lambda: _Attempt(readers, resources.turn).run(bundle.jobs))
    return [replace(each, chunk=chunk) if isinstance(each, JobResult) else each for each in results]


class _Attempt:
    def __init__(self, readers: Sequence[LocalReader], turn: Turn) -> None:
        """`readers` are the reader, and then the memory model if there is one."""
        self._readers, self._turn = readers, turn
        self._lockstep = Lockstep()
        self._completions: dict[Hashable, Completion] = {}
        self._embeddings: dict[Hashable, Encoded] = {}
        self._failures: dict[JobPlayer, JobFailure] = {}

    def run(self, jobs: Sequence[Job]) -> Results:
        players = [self._player(job) for job in jobs]
        for wave in split_into_waves(players, self._readers[0].engine.batch_keys):
            left = [history for history in wave if history.player not in self._failures]
            self._lockstep.run([(history.player, partial(self._play, history)) for history in left])
            self._completions.clear()
            self._embeddings.clear()
        return [self._failures.get(each) or each.result(self._lockstep.seconds[each]) for each in players]

    def _player(self, job: Job) -> JobPlayer:
        reader = replace(self._readers[0], tokenizer=self._readers[0].tokenizer.memoized)
        embedder = SharedEmbedder(job.embedding_files, reader.device, results=self._embeddings)
        with heartbeat.loading():
            weight_bytes = embedder.load() + sum(each.weight_bytes for each in dict.fromkeys(self._readers))
        # A call in a batch has no latency of its own. So the timed job's calls run alone.
        is_timed = bool(job.timings) or not calls_a_model(job)
        return JobPlayer(job, reader, embedder, weight_bytes, is_timed=is_timed, alone=self._lockstep.alone)

    def _play(self, history: History) -> None:
        player, number = history
        reader, *memory = (
            BatchedReader.of(each, self._lockstep, self._completions, times_calls=player.is_timed)
            for each in self._readers
        )
        try:
            player.play(number, reader, memory[0] if memory else None, self._turn)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            shown = redact_error(error) if player.job.shard.hides_text else error
            self._failures.setdefault(player, JobFailure.of(shown))
