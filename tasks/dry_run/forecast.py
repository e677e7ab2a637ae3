"""Scales a sample of each system's histories up to the whole plan: requests, tokens, money and time."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import fmean

from memhorizon.backends.models.endpoint.gateway.batch import Send
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.core.errors import first_line
from memhorizon.core.process.turns import Turns
from memhorizon.core.run.job import Job
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.dry_run.sample import JobSample, Purpose, SampledRequest, has_unknown_store, play_sample
from memhorizon.tasks.dry_run.stand_ins import NoScorer, assumed_replies
from memhorizon.tasks.planning.estimate import ASSUMED_CONCURRENCY
from memhorizon.tasks.planning.plan import Plan
from memhorizon.tasks.scoring.job_outcome import score_job
from memhorizon.tasks.scoring.judge.calibration import calibration_cases
from memhorizon.tasks.scoring.judge.llm import LLMJudge

_SAMPLED_REQUESTS = 1000  # in all; enough to find a server's concurrency
_MAX_SHARE = 0.25
_MIN_HISTORIES = 4  # of a group
_SAMPLED_TOKENS = 100_000  # of history, past which a group needs no more than one
_JOBS_SAMPLED = 4  # of a group
_MAX_AT_ONCE = 256


@dataclass
class Usage:
    """What endpoints are sent. A request that several systems make counts for the first."""

    requests: float = 0.0
    read: float = 0.0
    written: float = 0.0
    cost: float = 0.0
    unpriced: bool = False
    seconds: float = 0.0  # the sum of the latencies

    def add(self, request: SampledRequest, times: float) -> None:
        counts, endpoint = request.receipt.bill.counts, request.endpoint
        read, written, cached = (
            counts[f"{kind}_tokens"] + counts[f"aside_{kind}_tokens"]
            for kind in ("input", "output", "cached_input")
        )
        self.requests += times
        self.read += times * read
        self.written += times * written
        self.cost += times * endpoint.cost(read, written, cached)
        self.unpriced |= endpoint.input_price is None
        self.seconds += times * (request.receipt.reply.seconds or 0)


@dataclass
class Forecast:
    total: Usage = field(default_factory=Usage)
    by_group: dict[object, Usage] = field(default_factory=lambda: defaultdict(Usage))
    judge: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    concurrency: dict[str, int] = field(default_factory=dict)  # by the model's name
    gaps: list[str] = field(default_factory=list)  # what the figures leave out


def forecast(plan: Plan, group_of: Callable[[Job], object], pilot: Gateway | None = None) -> Forecast:
    """With a `pilot`, the sample is really sent there. Otherwise its replies are assumed."""
    groups: dict[object, list[Job]] = defaultdict(list)
    for job in {job.info.job_key: job for job in plan.jobs if job.billed_model or plan.suite.judge}.values():
        groups[group_of(job), job.info.condition].append(job)
    send, found = pilot.send if pilot else assumed_replies, Forecast()
    judge = plan.suite.judge
    share = min(
        _MAX_SHARE, _SAMPLED_REQUESTS / max(1, sum(_rough_requests(j) for g in groups.values() for j in g))
    )
    turns, counted = Turns(), list[tuple[object, SampledRequest, float]]()

    def judged(sample: JobSample, send: Send) -> LLMJudge | None:
        noted = sample.noting(send, judge=True)
        return LLMJudge(judge.label, judge.build(), noted, NoScorer()) if judge else None

    def play(number: int, job: Job, count: int) -> JobSample:
        turn = turns.take(number)
        with turn.held():
            sample = play_sample(job, count, send, turn, all_stores=bool(pilot))
        if judge:
            score_job(job, sample.result, judged(sample, send), regrade=True)
        return sample

    played: dict[object, list[Future[JobSample]]] = {}
    pool = ThreadPoolExecutor(_MAX_AT_ONCE)
    try:
        for number, (key, jobs) in enumerate(groups.items()):
            played[key] = [pool.submit(play, number, job, count) for job, count in _choose(jobs, share)]
        longest_wait = 0.0
        for key, jobs in groups.items():
            label = jobs[0].info.system
            try:
                samples = [future.result() for future in played[key]]
            except Exception as error:
                found.gaps.append(f"{label} is left out, since its sample failed: {first_line(error)}")
                continue
            if has_unknown_store(jobs[0]) and not pilot:
                found.gaps.append(
                    f"what the stores of {label} ask a model is left out, since they were not run"
                )
            if not pilot and any(each.as_json for sample in samples for each in sample.requests):
                found.gaps.append(f"{label} will cost more, since it kept nothing of the assumed replies")
            scale = _scales(jobs, samples)
            counted += [(group_of(jobs[0]), r, scale[r.purpose]) for s in samples for r in s.requests]
            stretch = max(1, scale["store"] / scale["question"])  # of a history that was shortened
            longest_wait = max(longest_wait, *(stretch * s.waited / max(1, s.histories) for s in samples))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if calibration := groups and judged(once := JobSample(plan.jobs[0]), send):
        calibration.grade(list(calibration_cases()))
        counted += [(None, request, 1) for request in once.requests]
    _add_up(found, counted, pilot)
    found.seconds = max(found.seconds, longest_wait)
    found.gaps = list(dict.fromkeys(found.gaps))
    return found


def _rough_requests(job: Job) -> float:
    work = job.shard.work
    return work.questions + work.stream_tokens * any(part.cls.write_cost for part in job.system.stores) / 200


def _choose(jobs: Sequence[Job], share: float) -> list[tuple[Job, int]]:
    """Returns evenly spaced jobs, each with the number of its histories to play."""
    histories = sum(job.shard.work.histories for job in jobs)
    length = sum(job.shard.work.stream_tokens for job in jobs) / histories
    least = min(
        _MIN_HISTORIES, math.ceil(_SAMPLED_TOKENS / max(1, length)), math.ceil(_MAX_SHARE * histories)
    )
    wanted = max(least, round(share * histories))
    count = min(len(jobs), wanted, max(_JOBS_SAMPLED, math.ceil(wanted * len(jobs) / histories)))
    return [(jobs[(2 * at + 1) * len(jobs) // (2 * count)], math.ceil(wanted / count)) for at in range(count)]


def _scales(jobs: Sequence[Job], samples: Sequence[JobSample]) -> dict[Purpose, float]:
    """Returns how many of the group's requests each sampled one stands for."""

    def ratio(whole: float, part: float) -> float:
        return whole / part if whole and part else 1.0

    asked = sum(
        (s.job.shard.work.questions or s.all_histories) * s.histories / max(1, s.all_histories)
        for s in samples
    )
    by_questions = ratio(sum(job.shard.work.questions or job.shard.work.histories for job in jobs), asked)
    streamed = sum(sample.meter.stream_tokens for sample in samples)
    by_length = ratio(sum(job.shard.work.stream_tokens for job in jobs), streamed)
    return {"question": by_questions, "judge": by_questions, "store": by_length}


def _add_up(
    found: Forecast, counted: Sequence[tuple[object, SampledRequest, float]], pilot: Gateway | None
) -> None:
    seen: set[str] = set()
    by_server: dict[tuple[str, str], list[tuple[SampledRequest, float]]] = defaultdict(list)
    for group, request, times in counted:
        if request.receipt.reply.status in RETRYABLE:
            found.gaps.append(f"requests without a reply are left out: {request.receipt.reply.detail}")
        elif request.identity not in seen:
            seen.add(request.identity)
            for usage in (found.total, found.judge if request.purpose == "judge" else found.by_group[group]):
                usage.add(request, times)
            by_server[request.endpoint.account].append((request, times))
    for requests in by_server.values():
        endpoint, usage = requests[0][0].endpoint, Usage()
        for request, times in requests:
            usage.add(request, times)
        level = pilot.concurrency(endpoint) if pilot else _assumed_concurrency(endpoint)
        found.concurrency[endpoint.name] = level
        # A server is slower under its full load, which only the end of the pilot reached.
        replies = [request.receipt.reply for request, _ in requests]
        highest = min(level, max(reply.load or 0 for reply in replies))
        loaded = [reply.seconds or 0 for reply in replies if 0.75 * highest <= (reply.load or 0) <= level]
        slowdown = fmean(loaded) / fmean(reply.seconds or 0 for reply in replies) if any(loaded) else 1
        found.seconds = max(
            found.seconds,
            slowdown * usage.seconds / level,
            60 * usage.requests / (endpoint.requests_per_minute or math.inf),
            60 * (usage.read + usage.written) / (endpoint.tokens_per_minute or math.inf),
        )


def _assumed_concurrency(endpoint: Endpoint) -> int:
    return endpoint.concurrency or min(endpoint.max_concurrency, ASSUMED_CONCURRENCY)
