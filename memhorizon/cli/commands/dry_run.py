"""`memhorizon run --dry-run`: prints what a suite would take."""

from collections import Counter
from contextlib import ExitStack

from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.cli.progress import Reporter
from memhorizon.cli.terminal import duration, say, show_table
from memhorizon.core.errors import require
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Job, endpoints_of
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.dry_run.agent_actors import earlier_tasks
from memhorizon.tasks.dry_run.earlier_replies import EarlierReplies, recent_journals
from memhorizon.tasks.dry_run.forecast import Forecast, forecast
from memhorizon.tasks.dry_run.stand_ins import ANSWER_TOKENS
from memhorizon.tasks.dry_run.usage import Usage
from memhorizon.tasks.dry_run.writing import describe_writing
from memhorizon.tasks.planning.bundling import with_shared_streams
from memhorizon.tasks.planning.estimate import SECONDS_PER_REQUEST, estimated_seconds
from memhorizon.tasks.planning.plan import Plan
from memhorizon.tasks.planning.power import NOISE, power_of
from memhorizon.tasks.run_services import open_pilot


def dry_run(plan: Plan, home: Home, placement: Placement, *, pilot: bool) -> None:
    jobs = with_shared_streams(list({job.info.job_key: job for job in plan.jobs}.values()))
    swept = [
        axis for axis in ("model", "budget", "variant") if len({getattr(j.info, axis) for j in jobs}) > 1
    ]

    def row_of(job: Job) -> tuple[str, ...]:
        info = job.info
        return (*(getattr(info, axis) for axis in swept), f"{info.benchmark}/{info.track}", info.system)

    def read_journals() -> EarlierReplies:
        return EarlierReplies(recent_journals(home))

    header, rows = [*swept, "track", "system", "jobs", "questions"], dict[tuple[str, ...], list[Job]]()
    for job in jobs:
        rows.setdefault(row_of(job), []).append(job)
    has_endpoints = bool(endpoints_of(jobs) or plan.suite.judge)
    require(has_endpoints or not pilot, "--pilot is for a suite with an endpoint or a judge")
    found, workers = Forecast(), 1
    replies: Gateway | EarlierReplies = EarlierReplies()
    if has_endpoints:
        with Reporter() as reporter, ExitStack() as stack:
            reporter.stage(f"{'sending' if pilot else 'playing'} a sample of the histories")
            replies = stack.enter_context(open_pilot(plan, home)) if pilot else read_journals()
            workers = placement.local_workers(jobs) if placement.is_local else 1
            found = forecast(plan, row_of, replies, workers, read_journals, earlier_tasks(home, jobs))

    local = [job for job in jobs if not isinstance(job.model, Endpoint)]
    table = []
    for key, group in rows.items():
        row = [*key, f"{len(group):,}", f"{sum(job.shard.work.questions for job in group):,}"]
        if local:
            row += ["", ""] if isinstance(group[0].model, Endpoint) else _local_cells(group)
        table.append(row + _endpoint_cells(found.by_row.get(key)) * has_endpoints)
    header += ["tokens", "time"] * bool(local) + ["requests", "read", "written", "cost"] * has_endpoints
    if found.judge.requests:
        table.append(
            [*[""] * len(swept), "", "the judge", *[""] * (4 if local else 2), *_endpoint_cells(found.judge)]
        )
    show_table(header, table)
    say()
    if local:
        tokens, time = _local_cells(local)
        say(
            f"{len(local):,} jobs, about {tokens} model tokens. "
            f"Estimated time: {time} for one worker on this machine,"
        )
        say("apart from starting up and reused jobs. A stream that systems share counts for the first.")
    if has_endpoints:
        _show_endpoints(plan, found, workers)
        _show_basis(replies)
    _show_power(plan)
    for line in describe_writing(jobs):
        say(line)
    for recipe, times in Counter(training.recipe for training in plan.trainings).items():
        what = f"{times} {recipe}s are" if times > 1 else f"{recipe} is"
        say(f"Before them {what} trained, unless the home has {'their' if times > 1 else 'its'} weights.")


def _show_power(plan: Plan) -> None:
    found = [
        f"{f'{100 * fall:.0f} points' if fall else 'no fall at all'} on {name} ({facts:,} facts)"
        for name, facts, fall in power_of(plan.suite, plan.jobs)
    ]
    if found:
        say(
            f"Detectable: {'; '.join(found)}. `compare` finds such a fall in accuracy four times in five, "
            f"if two runs differ by chance on {NOISE:.0%} of the facts."
        )
    if found and plan.suite.detect is None:
        say("`detect: 0.05` in the suite sizes it for 5 points.")


def _local_cells(jobs: list[Job]) -> list[str]:
    return [f"{sum(job.model_tokens for job in jobs):,}", duration(sum(map(estimated_seconds, jobs)))]


def _endpoint_cells(usage: Usage | None) -> list[str]:
    if usage is None:
        return ["–"] * 4
    counts = [f"{count:,.0f}" for count in (usage.requests, usage.read, usage.written)]
    return [*counts, "no prices" if usage.unpriced else f"{usage.cost:.4g}"]


def _show_endpoints(plan: Plan, found: Forecast, workers: int) -> None:
    total = found.total
    cost = f"Cost: {total.cost:.4g}{', without the endpoints that have no prices' * total.unpriced}."
    levels = dict.fromkeys(f"{level} at once to {model.name}" for model, level in found.concurrency.items())
    setting = ", ".join([f"{workers} workers" if workers > 1 else "one worker", *levels])
    say(
        f"Endpoints: about {total.requests:,.0f} requests, "
        f"which read {total.read:,.0f} tokens and write {total.written:,.0f}."
    )
    say(f"{cost if total.cost or not total.unpriced else 'Cost: give prices to see it.'}")
    say(f"Time: {duration(found.seconds)}, with {setting}, apart from starting up and reused jobs.")
    for line in found.gaps:
        say(f"! {line}")
    caps = {endpoint.account: endpoint.max_cost for job in plan.jobs if (endpoint := job.billed_model)}
    if (
        caps
        and None not in caps.values()
        and total.cost - found.judge.cost > sum(filter(None, caps.values()))
    ):
        say("! That is more than max_cost, so the run would stop before its end.")


def _show_basis(replies: Gateway | EarlierReplies) -> None:
    if isinstance(replies, Gateway):
        spent = f" and has spent {replies.spent:.4g}" if replies.spent else ""
        say(
            f"The pilot got {replies.counts['answered']:,} replies{spent}. "
            "A new run of this suite within a day uses them."
        )
        return
    measured, assumed, longer = (replies.counts[name] for name in ("measured", "assumed", "far longer"))
    if replies.outage:
        say(f"! earlier runs are left out, since {replies.outage}")
    if longer:
        say(f"! {longer:,} sampled prompts are far longer than the earlier ones, so the time may be too low.")
    if not measured:
        say("Nothing was sent, and no earlier run or pilot has such requests, so this is a guess.")
    else:
        share = f"{measured:,} of the {measured + assumed:,}" if assumed else "All"
        say(f"Nothing was sent. {share} sampled requests got the replies of earlier runs or pilots.")
    if assumed:
        say(
            f"{'For the others it' if measured else 'It'} assumes answers of {ANSWER_TOKENS} tokens, "
            "no reasoning, that a store's model uses half of its limit, and for an unknown server "
            f"{SECONDS_PER_REQUEST:g} s a request. To measure these, add --pilot."
        )
