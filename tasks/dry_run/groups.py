"""Chooses and plays a sample for each group of like jobs, and says what each sampled request stands for."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock

from huggingface_hub import try_to_load_from_cache

from memhorizon.backends.models.endpoint.gateway.batch import Send
from memhorizon.core.errors import first_line
from memhorizon.core.process.turns import Turns
from memhorizon.core.run.job import Job
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.options import Component
from memhorizon.tasks.dry_run.agent_actors import EarlierActors
from memhorizon.tasks.dry_run.sample import JobSample, Purpose, SampledRequest, play_sample
from memhorizon.tasks.dry_run.stand_ins import NoScorer
from memhorizon.tasks.planning.bundling import calls_a_model
from memhorizon.tasks.scoring.grading import Case, Grade, Scorer
from memhorizon.tasks.scoring.job_outcome import score_job
from memhorizon.tasks.scoring.judge.calibration import calibration_cases
from memhorizon.tasks.scoring.judge.llm import LLMJudge
from memhorizon.tasks.scoring.offline import OfflineScorer
from memhorizon.tasks.scoring.offline.models import ENTAILMENT, EXTRACTION
from memhorizon.tasks.scoring.scorer import rescore

_SAMPLED_REQUESTS = 1000  # in all; enough to find a server's concurrency
_MAX_SHARE = 0.25
_MIN_HISTORIES = 4  # of a group
_SAMPLED_TOKENS = 100_000  # of history, past which a group needs no more than one
_JOBS_SAMPLED = 4  # of a group
_MAX_AT_ONCE = 256
_SCORER_LOCK = Lock()


@dataclass
class Group:
    """The jobs of one system and track, and the sample of them that was played."""

    jobs: list[Job] = field(default_factory=list)
    samples: list[JobSample] = field(default_factory=list)
    error: str | None = None

    def scales(self) -> dict[Purpose, float]:
        """Returns how many of the group's requests each sampled one stands for."""

        def ratio(whole: float, part: float) -> float:
            return whole / part if whole and part else 1.0

        works = [job.shard.work for job in self.jobs]
        asked = sum(
            (each.job.shard.work.questions or each.all_histories)
            * each.histories
            / max(1, each.all_histories)
            for each in self.samples
        )
        by_questions = ratio(sum(work.questions or work.histories for work in works), asked)
        streamed = sum(sample.meter.stream_tokens for sample in self.samples)
        by_length = ratio(sum(work.stream_tokens for work in works), streamed)
        return {"question": by_questions, "judge": by_questions, "store": by_length}


@dataclass(frozen=True)
class Sampler:
    send: Send
    send_made_up: Send  # to a judge, for the answers that stand in for a local reader's
    judge: Component[Endpoint] | None
    actors: EarlierActors
    is_pilot: bool
    times_scorer: bool  # only real answers show how often the offline scorer needs its models

    def play(self, groups: Mapping[object, Group]) -> None:
        """Gives each group its samples, or its error. All overlap, as in a run."""
        requests = sum(_rough_requests(job) for group in groups.values() for job in group.jobs)
        share, turns = min(_MAX_SHARE, _SAMPLED_REQUESTS / max(1, requests)), Turns()
        pool, started = ThreadPoolExecutor(_MAX_AT_ONCE), list[tuple[Group, list[Future[JobSample]]]]()
        try:
            for number, group in enumerate(groups.values()):
                chosen = _choose(group.jobs, share)
                started.append(
                    (group, [pool.submit(self._play_job, turns, number, *each) for each in chosen])
                )
            for group, futures in started:
                try:
                    group.samples = [future.result() for future in futures]
                except Exception as error:
                    group.error = first_line(error)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def judge_test(self, job: Job) -> list[SampledRequest]:
        """Returns the requests with which a run tests its judge."""
        sample = JobSample(job)
        if judge := self._judge_for(sample, NoScorer(), self.send):
            judge.grade(list(calibration_cases()))
        return sample.requests

    def _play_job(self, turns: Turns, number: int, job: Job, count: int) -> JobSample:
        turn = turns.take(number)
        with turn.held():
            sample = play_sample(job, count, self.send, turn, self.actors, is_pilot=self.is_pilot)
        scorer = _TimedScorer(sample.scored) if self.times_scorer else NoScorer()
        send = self.send if isinstance(job.model, Endpoint) else self.send_made_up
        if judge := self._judge_for(sample, scorer, send):
            score_job(job, sample.result, judge, regrade=True)
        else:
            rescore(sample.samples, scorer, regrade=True)
        return sample

    def _judge_for(self, sample: JobSample, scorer: Scorer, send: Send) -> LLMJudge | None:
        noted = sample.noting(send, judge=True)
        return LLMJudge(self.judge.label, self.judge.build(), noted, scorer) if self.judge else None


def scorer_is_cached() -> bool:
    """Returns whether the offline scorer's models are here. A forecast is not worth their download."""
    return all(
        isinstance(try_to_load_from_cache(model.name, "model.safetensors", revision=model.revision), str)
        for model in (ENTAILMENT, EXTRACTION)
    )


class _TimedScorer(OfflineScorer):
    def __init__(self, seconds: list[float]) -> None:
        self._seconds = seconds

    def grade(self, cases: Sequence[Case]) -> list[Grade]:
        grades = []
        with _SCORER_LOCK:
            for case in cases:
                start = time.thread_time()
                grades += super().grade([case])
                self._seconds.append(time.thread_time() - start)
        return grades


def _rough_requests(job: Job) -> float:
    work = job.shard.work
    return work.questions + work.stream_tokens * calls_a_model(job) / 200


def _choose(jobs: Sequence[Job], share: float) -> list[tuple[Job, int]]:
    """Returns evenly spaced jobs, each with the number of its histories to play. Twins stay together."""
    histories = sum(job.shard.work.histories for job in jobs)
    length = sum(job.shard.work.stream_tokens for job in jobs) / histories
    least = min(
        _MIN_HISTORIES, math.ceil(_SAMPLED_TOKENS / max(1, length)), math.ceil(_MAX_SHARE * histories)
    )
    together = 2 if histories > len(jobs) and histories >= 4 else 1  # a sample is never over half
    wanted = math.ceil(max(least, round(share * histories)) / together)  # pairs, or single histories
    count = min(len(jobs), wanted, max(_JOBS_SAMPLED, math.ceil(wanted * together * len(jobs) / histories)))
    each = together * math.ceil(wanted / count)
    return [(jobs[(2 * at + 1) * len(jobs) // (2 * count)], each) for at in range(count)]
