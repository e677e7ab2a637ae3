"""`memhorizon run --dry-run`: prints what a suite would take."""

from collections import Counter
from contextlib import ExitStack

from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.cli.progress import Reporter
from memhorizon.cli.terminal import duration, say, show_table
from memhorizon.core.errors import require
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import Job, endpoints_of
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.tasks.dry_run.forecast import Forecast, Usage, forecast
from memhorizon.tasks.dry_run.stand_ins import ANSWER_TOKENS
from memhorizon.tasks.planning.estimate import SECONDS_PER_REQUEST, estimated_seconds
from memhorizon.tasks.planning.plan import Plan
from memhorizon.tasks.run_services import open_pilot


def dry_run(plan: Plan, home: Home, *, pilot: bool) -> None:
    jobs = list({job.info.job_key: job for job in plan.jobs}.values())
    swept = [
        axis for axis in ("model", "budget", "variant") if len({getattr(j.info, axis) for j in jobs}) > 1
    ]

    def row_of(job: Job) -> tuple[str, ...]:
        info = job.info
        return (*(getattr(info, axis) for axis in swept), f"{info.benchmark}/{info.track}", info.system)

    header, rows = [*swept, "track", "system", "jobs", "questions"], dict[tuple[str, ...], list[Job]]()
    for job in jobs:
        rows.setdefault(row_of(job), []).append(job)
    has_endpoints = bool(endpoints_of(jobs) or plan.suite.judge)
    require(has_endpoints or not pilot, "--pilot is for a suite with an endpoint or a judge")
    found, gateway = Forecast(), None
    if has_endpoints:
        with Reporter() as reporter, ExitStack() as stack:
            reporter.stage(f"{'sending' if pilot else 'playing'} a sample of the histories")
            gateway = stack.enter_context(open_pilot(plan, home)) if pilot else None
            found = forecast(plan, row_of, gateway)

    local = [job for job in jobs if not isinstance(job.model, Endpoint)]
    table = []
    for key, group in rows.items():
        row = [*key, f"{len(group):,}", f"{sum(job.shard.work.questions for job in group):,}"]
        if local:
            row += ["", ""] if isinstance(group[0].model, Endpoint) else _local_cells(group)
        table.append(row + _endpoint_cells(found.by_group.get(key)) * has_endpoints)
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
        say("apart from starting up and from jobs that can be reused.")
    if has_endpoints:
        _show_endpoints(plan, found, gateway)
    for recipe, times in Counter(training.recipe for training in plan.trainings).items():
        what = f"{times} {recipe}s are" if times > 1 else f"{recipe} is"
        say(f"Before them {what} trained, unless the home has {'their' if times > 1 else 'its'} weights.")


def _local_cells(jobs: list[Job]) -> list[str]:
    return [f"{sum(job.model_tokens for job in jobs):,}", duration(sum(map(estimated_seconds, jobs)))]


def _endpoint_cells(usage: Usage | None) -> list[str]:
    if usage is None:
        return ["–"] * 4
    counts = [f"{count:,.0f}" for count in (usage.requests, usage.read, usage.written)]
    return [*counts, "no prices" if usage.unpriced else f"{usage.cost:.4g}"]


def _show_endpoints(plan: Plan, found: Forecast, pilot: Gateway | None) -> None:
    total = found.total
    cost = f"Cost: {total.cost:.4g}{', without the endpoints that have no prices' * total.unpriced}."
    levels = ", ".join(f"{level} at once to {name}" for name, level in found.concurrency.items())
    say(
        f"Endpoints: about {total.requests:,.0f} requests, "
        f"which read {total.read:,.0f} tokens and write {total.written:,.0f}."
    )
    say(f"{cost if total.cost or not total.unpriced else 'Cost: give prices to see it.'}")
    say(
        f"Time: {duration(found.seconds)}{f', with {levels}' * bool(levels)}, "
        "apart from starting up and reused jobs."
    )
    for line in found.gaps:
        say(f"! {line}")
    caps = {endpoint.account: endpoint.max_cost for job in plan.jobs if (endpoint := job.billed_model)}
    if (
        caps
        and None not in caps.values()
        and total.cost - found.judge.cost > sum(filter(None, caps.values()))
    ):
        say("! That is more than max_cost, so the run would stop before its end.")
    if pilot:
        spent = f" and has spent {pilot.spent:.4g}" if pilot.spent else ""
        say(
            f"The pilot got {pilot.counts['answered']:,} replies{spent}. "
            "A new run of this suite within a day uses them."
        )
    else:
        say(
            f"Nothing was sent. This assumes {SECONDS_PER_REQUEST:g} s a request, answers of "
            f"{ANSWER_TOKENS} tokens, no reasoning, and that a store's model uses half of its limit. "
            "To measure these, add --pilot."
        )
