"""Scales a sample of each system's histories up to the whole plan: requests, tokens, money and time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.core.run.job import Job
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.benchmarks.logs.written import writer_of
from memhorizon.tasks.benchmarks.tau2.rollout import user_of
from memhorizon.tasks.dry_run.agent_actors import ASSUMED_PERCENT_RIGHT, EarlierActors, EarlierTask
from memhorizon.tasks.dry_run.duration import Counted, run_seconds
from memhorizon.tasks.dry_run.earlier_replies import EarlierReplies
from memhorizon.tasks.dry_run.groups import Group, Sampler, scorer_is_cached
from memhorizon.tasks.dry_run.sample import has_real_answers, has_unknown_store
from memhorizon.tasks.dry_run.usage import Usage
from memhorizon.tasks.planning.estimate import ASSUMED_CONCURRENCY
from memhorizon.tasks.planning.plan import Plan


@dataclass
class Forecast:
    total: Usage = field(default_factory=Usage)
    by_row: dict[object, Usage] = field(default_factory=lambda: defaultdict(Usage))
    judge: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    concurrency: dict[Endpoint, int] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)  # what the figures leave out


def forecast(
    plan: Plan,
    row_of: Callable[[Job], object],
    replies: Gateway | EarlierReplies,
    workers: int = 1,
    read_journals: Callable[[], EarlierReplies] = EarlierReplies,
    agent_tasks: Iterable[EarlierTask] = (),
) -> Forecast:
    """With a gateway, the sample is really sent, and `read_journals` gives what it has replied so far.

    `row_of` names the row of `by_row` that a job counts in.
    """
    groups: dict[object, Group] = defaultdict(Group)
    # The others have no questions until a model writes them.
    jobs = [job for job in plan.jobs if not (writer_of(job.shard) or user_of(job.shard))]
    for job in {job.info.job_key: job for job in jobs if job.billed_model or plan.suite.judge}.values():
        groups[row_of(job), job.info.condition].jobs.append(job)
    is_pilot = isinstance(replies, Gateway)
    readers = {job.model for job in plan.jobs}
    has_answers = all(isinstance(model, Endpoint) and _is_measured(model, replies) for model in readers)
    times_scorer = has_answers and scorer_is_cached()
    actors = EarlierActors(agent_tasks)
    sampler = Sampler(replies.send, replies.send, plan.suite.judge, actors, is_pilot, times_scorer)
    judge_test = sampler.judge_test(plan.jobs[0]) if groups else []
    if is_pilot and not has_answers:  # nobody should pay to grade made-up answers
        sampler = replace(sampler, send_made_up=read_journals().send)
    sampler.play(groups)

    sampled: list[Counted] = []
    for key, group in groups.items():
        scales = group.scales()
        sampled += [Counted(key, r, scales[r.purpose]) for each in group.samples for r in each.requests]
    sampled += [Counted(None, request, 1) for request in judge_test]
    gaps = [gap for group in groups.values() for gap in _gaps(group, actors, is_pilot=is_pilot)]
    for name in dict.fromkeys(job.info.benchmark for job in plan.jobs if user_of(job.shard)):
        gaps.append(f"{name} is left out, since its simulated user decides how long a conversation is")
    if plan.asks_a_files_questions and not times_scorer:
        gaps.append("the time of the offline scorer is left out")
    found, sent = Forecast(), dict[str, Counted]()
    for each in sampled:
        request, reply = each.request, each.request.receipt.reply
        if reply.status in RETRYABLE:
            gaps.append(f"requests without a reply are left out: {reply.detail}")
        elif request.identity not in sent:
            sent[request.identity] = each
            is_judges = request.purpose == "judge"
            row = found.judge if is_judges else found.by_row[row_of(groups[each.group].jobs[0])]
            for usage in (found.total, row):
                usage.add(request, each.times)
    endpoints = dict.fromkeys(each.request.endpoint for each in sent.values())
    for endpoint in endpoints:  # those that name one server share its lowest limit
        same = [other for other in endpoints if other.account == endpoint.account]
        level = found.concurrency[endpoint] = _concurrency(same, replies)
        may_rise = all(not other.concurrency and level < other.max_concurrency for other in same)
        if may_rise and replies.concurrency(endpoint) and not replies.has_found_limit(endpoint):
            gaps.append(f"{endpoint.name} may take more than {level} at once, and the run then less time")
    found.seconds = run_seconds(groups, list(sent.values()), found.concurrency, workers)
    found.gaps = list(dict.fromkeys(gaps))
    return found


def _is_measured(endpoint: Endpoint, replies: Gateway | EarlierReplies) -> bool:
    return isinstance(replies, Gateway) or replies.knows(endpoint)


def _concurrency(endpoints: list[Endpoint], replies: Gateway | EarlierReplies) -> int:
    if fixed := [endpoint.concurrency for endpoint in endpoints if endpoint.concurrency]:
        return min(fixed)
    found = replies.concurrency(endpoints[0]) or ASSUMED_CONCURRENCY
    return min(found, *(endpoint.max_concurrency for endpoint in endpoints))


def _gaps(group: Group, actors: EarlierActors, *, is_pilot: bool) -> Iterator[str]:
    label = group.jobs[0].info.system
    if group.error:
        yield f"{label} is left out, since its sample failed: {group.error}"
    elif has_unknown_store(group.jobs[0]) and not is_pilot:
        yield f"what the stores of {label} ask a model is left out, since they were not run"
    if actors.must_assume(job := group.jobs[0]) and not has_real_answers(job, is_pilot=is_pilot):
        advice = "; --pilot measures them" if isinstance(job.model, Endpoint) else ""
        yield (
            f"no earlier run has {job.info.model} on {job.info.benchmark}, so it is a guess that "
            f"{ASSUMED_PERCENT_RIGHT}% of its steps are right, and each wrong one adds a step{advice}"
        )
    if any(each.as_json and each.is_assumed for sample in group.samples for each in sample.requests):
        yield f"{label} will cost more, since it kept nothing of the assumed replies"
