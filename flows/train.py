"""The Prefect flow that trains the learned parts of systems. A run takes the same step first."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from prefect import flow

from memhorizon.backends.disk import file_lock, write_atomically
from memhorizon.backends.models.endpoint.gateway.gateway import Gateway
from memhorizon.backends.models.endpoint.gateway.journal import Journal
from memhorizon.backends.orchestration.crashed_runs import TRAIN_FLOW
from memhorizon.backends.orchestration.dispatcher import Dispatcher
from memhorizon.backends.orchestration.driver import Driver
from memhorizon.backends.orchestration.remote_call import RemoteCall
from memhorizon.backends.orchestration.steps import job_threads, named, step, submit_independent, with_retries
from memhorizon.backends.tracking.training_run import log_training, training_title
from memhorizon.core.errors import ServiceError
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import JobFailure, endpoints_of
from memhorizon.core.run.patience import patience_seconds
from memhorizon.core.run.versions import digest
from memhorizon.core.suite.limits import JobBounds
from memhorizon.tasks.planning.stored_weights import fetch_weights, weights_path
from memhorizon.tasks.run_services import recent_journal
from memhorizon.tasks.training.recipes import Training, TrainingResult, run_training_with


@flow(name=TRAIN_FLOW, task_runner=job_threads(), persist_result=False, validate_parameters=False)
def train(driver: Driver, lease: str, fresh: bool) -> None:
    driver.progress.attach_to_flow_run()
    train_missing_weights(
        [work for work in driver.work if isinstance(work, Training)], driver, JobBounds(), fresh=fresh
    )


@step
def train_missing_weights(
    trainings: Sequence[Training], driver: Driver, bounds: JobBounds, *, fresh: bool = False
) -> None:
    """Puts each training's weights in the home: from MLflow, else by training. A failure stops no other."""
    by_path = {weights_path(training, driver.home): training for training in trainings}
    with ExitStack() as locks:
        # A second command waits here, and then finds the weights. One order of locking prevents a deadlock.
        for path in sorted(by_path):
            locks.enter_context(file_lock(path.with_suffix(".lock")))
        missing = [each for each in by_path.values() if fresh or not fetch_weights(each, driver.tracker)]
        if failures := _train_all(missing, driver, bounds) if missing else []:
            others = f" (and {len(failures) - 1} more; see MLflow)" if len(failures) > 1 else ""
            raise ServiceError(failures[0] + others)


def _train_all(trainings: list[Training], driver: Driver, bounds: JobBounds) -> list[str]:
    """Runs the trainings on Dask, stores their weights, and returns a line for each that failed."""
    for training in trainings:
        training.check_installed()
    pool, counts = driver.workers(), Counter(training.recipe for training in trainings)
    names = ", ".join(f"{count} {name}s" if count > 1 else name for name, count in counts.items())
    driver.progress.stage(f"training {names}, whose weights are then kept")
    started, failures = {}, []

    def submit(training: Training, call: RemoteCall) -> object:
        started[training] = time.time()
        return submit_independent(named(training_task, training_title(training.about)), call)

    # A short job_timeout is meant for the suite's own systems.
    bounds = replace(bounds, timeout=max(bounds.timeout, JobBounds.timeout))
    with (
        _teachers_gateway(trainings, driver.home) as gateway,
        Dispatcher(pool, gateway, run_training_with, bounds, submit) as dispatcher,
    ):
        for training, result in dispatcher.results([deque([each]) for each in trainings]):
            if isinstance(result, JobFailure):
                what = training_title(training.about).removeprefix("train ")
                failures.append(f"training {what} failed: {result.reason}")
            else:
                write_atomically(weights_path(training, driver.home), result.weights.content)
            with_retries(record_training, driver.progress)(training, started[training], result, driver)
    return failures


@contextmanager
def _teachers_gateway(trainings: list[Training], home: Home) -> Iterator[Gateway]:
    """After an interruption, the same trainings find their teacher's replies for as long as a run would."""
    teachers = endpoints_of(trainings)
    path = recent_journal(home, f"training-{digest([each.key for each in trainings if each.teacher])}")
    with Gateway(teachers, Journal(path if teachers else None), patience_seconds()) as gateway:
        yield gateway
    if not gateway.counts["unanswered"]:
        path.unlink(missing_ok=True)


@step
def training_task(call: RemoteCall) -> None:
    """Runs one training on a Dask worker."""
    call.run()


@step
def record_training(
    training: Training, started: float, result: TrainingResult | JobFailure, driver: Driver
) -> None:
    mlflow = driver.tracker.mlflow
    if isinstance(result, JobFailure):
        log_training(mlflow, training.key, training.about, started, result.error)
    else:
        metrics = result.metrics | {"seconds": result.seconds}
        log_training(
            mlflow, training.key, training.about, started, (result.weights.content, result.curves, metrics)
        )
