"""The Prefect flow of a training: one task, on a worker that can hold the model."""

import pickle
import traceback
from queue import Empty, SimpleQueue
from threading import Thread

import httpx
from dask.base import annotate
from prefect import task
from prefect.cache_policies import NO_CACHE

from memhorizon.backends.cluster import GPU
from memhorizon.core.errors import ServiceError, first_line
from memhorizon.core.home import Home
from memhorizon.core.job import Failure
from memhorizon.flows.reconcile import TRAIN_FLOW
from memhorizon.flows.roster import Roster
from memhorizon.flows.suite_flow import flow_of
from memhorizon.tasks.training.recipes import Training, TrainingResult, run_training

# The flow and its parameters are pickled with the task, so what is live is looked up here.
_live: dict[str, tuple[Training, Roster]] = {}


def run_flow(
    training: Training, lease: str, roster: Roster, api_url: str, home: Home
) -> TrainingResult | Failure:
    _live[lease] = training, roster
    try:
        with flow_of(_train, TRAIN_FLOW, f"train {training.recipe}", roster, api_url, home) as start:
            result: TrainingResult = pickle.loads(start(lease))
            return result
    except httpx.HTTPError as error:
        raise ServiceError(f"Prefect at {api_url} went away ({first_line(error)}); try again") from error
    except Exception as error:
        return Failure("".join(traceback.format_exception(error, limit=-6)))
    finally:
        del _live[lease]


def _train(lease: str) -> bytes:
    training, roster = _live[lease]
    gpu = roster.wants_gpu(training)
    worker = next(worker for worker in roster.workers if worker.gpu or not gpu)
    payload = pickle.dumps(roster.localised(training, worker))
    with annotate(workers=[worker.address], **({"resources": {GPU: 1}} if gpu else {})):
        future = task(name="train", cache_policy=NO_CACHE, persist_result=False)(_run).submit(payload)
    ended: SimpleQueue[bytes | Exception] = SimpleQueue()

    def wait() -> None:
        try:
            ended.put(future.result())
        except Exception as error:
            ended.put(error)

    # In a thread, since waiting for a result blocks for good if its worker dies.
    Thread(target=wait, daemon=True).start()
    while worker in roster.workers or not ended.empty():
        try:
            result = ended.get(timeout=1)
        except Empty:
            roster.refresh()
            continue
        if isinstance(result, Exception):
            raise result
        return result
    future.wrapped_future.cancel()  # type: ignore[attr-defined]
    raise ServiceError(f"the worker {worker.address} died")


def _run(training: bytes) -> bytes:
    return pickle.dumps(run_training(pickle.loads(training)))
