"""The Prefect flow of `pick`: rounds of paired questions, until one candidate is the one to ship."""

import time
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from prefect import State, flow

from memhorizon.analysis.pick.decision import decide
from memhorizon.analysis.pick.schedule import steps_in
from memhorizon.analysis.pick.selection import Selection
from memhorizon.analysis.regression.sources import in_memory
from memhorizon.analysis.results import read_results
from memhorizon.backends.models.endpoint.gateway.batch import cap_name
from memhorizon.backends.orchestration.crashed_runs import PICK_FLOW
from memhorizon.backends.orchestration.driver import Driver
from memhorizon.backends.orchestration.steps import job_threads, named, step, with_retries
from memhorizon.backends.tracking.pick import Pick, Stop, Usage
from memhorizon.core.run.job import ACCURACY_REFERENCE, Job
from memhorizon.flows.run import Run, build_report, final_state, open_run, record, run_jobs, wait_for_mlflow
from memhorizon.flows.train import train_missing_weights
from memhorizon.tasks.pick.rounds import Rounds
from memhorizon.tasks.planning.stored_weights import with_stored_weights
from memhorizon.tasks.recorder import Recorder


@dataclass(frozen=True)
class _Pace:
    """What the last round took, for each of the tokens that its jobs were estimated at."""

    seconds: float = 0.0
    money: float = 0.0


class Picking:
    """The state of a pick. It follows from the stored results, so a resumed run replays its rounds."""

    # Prefect would store a `__dict__`.
    __slots__ = ("confirmation", "deadline", "first_usages", "pace", "rounds", "selection")
    selection: Selection

    def __init__(self, rounds: Rounds, deadline: float) -> None:
        self.rounds, self.deadline, self.pace = rounds, deadline, _Pace()
        self.confirmation: Selection | None = None
        self.first_usages: dict[str, Usage] | None = None


@flow(name=PICK_FLOW, task_runner=job_threads(), persist_result=False, validate_parameters=False)
def pick_system(run: Run, picking: Picking, driver: Driver, lease: str) -> State[Any]:
    """By its `lease`, a later command tells whether this flow's driver was killed."""
    driver.progress.attach_to_flow_run()
    train_missing_weights(run.plan.trainings, driver, run.plan.suite.bounds)
    with ExitStack() as services, open_run(run, driver, services.enter_context) as recorder:
        run.mlflow_run.leave_out()
        picking.selection = _selection(run, picking, 0)
        with_retries(log_decision, driver.progress)(run, picking, None, is_final=False)
        stop = _play_rounds(run, picking, recorder, driver)
        driver.stop_workers()
        run.is_cut_short = stop in ("time", "spend", "failure")
        with_retries(log_decision, driver.progress)(run, picking, stop)
        with_retries(record, driver.progress, recorder.backlog)(recorder)
    run.results = with_retries(build_report, driver.progress)(run, driver)
    return final_state(run, recorder)


def _play_rounds(run: Run, picking: Picking, recorder: Recorder, driver: Driver) -> Stop | None:
    """Plays rounds, and then confirms the choice. Returns the limit that ended them, if one did."""
    playing = list(picking.rounds.candidates)
    stop: Stop | None = None
    while True:
        number, before = picking.selection.rounds + 1, picking.selection
        if not (confirms := bool(stop) or (number > 1 and before.is_over)):
            title = f"round {number}"
        elif stop != "failure" and (choice := decide(before, picking.rounds.setting).pick):
            title, playing = "confirm on fresh questions", [choice]
        else:
            return stop
        ended = named(play_round, title)(run, picking, recorder, driver, playing, confirms=confirms)
        if confirms and (ended or playing[0] not in picking.selection.out):
            picking.selection, picking.confirmation = before, None if ended else picking.selection
            return stop or ended
        # A choice that fails its confirmation is out, and that was one more round.
        stop = stop or ended
        if standing := picking.selection.standing:
            playing = standing.playing
        if not (stop or picking.selection.is_over):
            decision = with_retries(log_decision, driver.progress)(run, picking, None, is_final=False)
            driver.progress.note(decision.reason)


@step
def play_round(
    run: Run,
    picking: Picking,
    recorder: Recorder,
    driver: Driver,
    playing: Collection[str],
    *,
    confirms: bool = False,
) -> Stop | None:
    """Asks the candidates a round's questions. A round that cannot end counts for nothing."""
    number, started, spent = picking.selection.rounds + 1, time.monotonic(), run.gateway.spent
    if (plan := picking.rounds.first if number == 1 else picking.rounds.plan(number)) is None:
        return "questions"
    planned = with_stored_weights(plan, driver.home).jobs
    jobs = [job for job in planned if job.info.system in (*playing, ACCURACY_REFERENCE)]
    tokens = sum(job.model_tokens for job in jobs)
    # A round must leave enough for the confirmation, which is the next round for one candidate.
    ahead = 1 if confirms else 1 + steps_in(number + 1) / steps_in(number) / len(playing)
    if number > 1 and (stop := _out_of_means(run, picking, jobs[0], tokens * ahead)):
        return stop
    who = (
        f"confirming {next(iter(playing))}" if confirms else f"round {number}, for {len(playing)} candidates"
    )
    driver.progress.stage(
        f"{who}: {sum(job.shard.work.questions for job in jobs) // (len(playing) + 1):,} questions each"
    )
    indexes = run.mlflow_run.add_jobs([job.info for job in jobs])
    unfinished = recorder.queue(dict(zip(indexes, jobs, strict=True)))
    has_ended = run_jobs(run, unfinished, recorder, driver, picking.deadline)
    with_retries(wait_for_mlflow, driver.progress, recorder.backlog)(recorder)
    selection = _selection(run, picking, number)
    statuses = selection.results.jobs.filter(round=number)["status"]
    if not has_ended or run.gateway.has_reached_a_cap or "incomplete" in statuses:
        run.mlflow_run.leave_out(indexes)
        return "spend" if run.gateway.has_reached_a_cap else "failure" if has_ended else "time"
    picking.selection, picking.first_usages = selection, picking.first_usages or selection.usages
    if ran := sum(job.model_tokens for job in unfinished):
        picking.pace = _Pace((time.monotonic() - started) / ran, (run.gateway.spent - spent) / ran)
    return None


def _out_of_means(run: Run, picking: Picking, job: Job, tokens: float) -> Stop | None:
    if time.monotonic() + tokens * picking.pace.seconds > picking.deadline:
        return "time"
    if (billed := job.billed_model) and billed.max_cost is not None:
        left = billed.max_cost - run.gateway.caps[cap_name(billed)].spent
        return "spend" if picking.pace.money and tokens * picking.pace.money > left else None
    return None


def _selection(run: Run, picking: Picking, rounds: int) -> Selection:
    with in_memory(list(filter(None, [run.mlflow_run.read()]))) as db:
        return Selection(
            read_results(db),
            picking.rounds.goal,
            list(picking.rounds.candidates),
            rounds,
            picking.first_usages,
        )


@step
def log_decision(run: Run, picking: Picking, stop: Stop | None, *, is_final: bool = True) -> Pick:
    decision = decide(
        picking.selection, picking.rounds.setting, stop, picking.confirmation, is_final=is_final
    )
    run.mlflow_run.log_pick(decision)
    if decision.confirmed:
        run.mlflow_run.log({"pick_accuracy": decision.confirmed.value}, {})
    return decision
