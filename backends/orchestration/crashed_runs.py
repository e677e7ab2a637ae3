"""Marks as crashed, in Prefect, the flow runs and task runs whose processes were killed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, TaskRunFilter
from prefect.exceptions import PrefectException
from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Crashed

from memhorizon.backends.tracking.driver_lock import driver_is_alive
from memhorizon.core.errors import ServiceError, first_line
from memhorizon.core.run.home import Home

RUN_FLOW = "memhorizon-run"
PICK_FLOW = "memhorizon-pick"
TRAIN_FLOW = "memhorizon-train"
UNDER_WAY = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}


@contextmanager
def client_of(url: str) -> Iterator[SyncPrefectClient]:
    settings: Any = {PREFECT_API_URL: url, PREFECT_CLIENT_MAX_RETRIES: 1}
    with temporary_settings(settings), get_client(sync_client=True) as client:
        yield client


def crash_abandoned_runs(url: str, home: Home) -> None:
    """Marks as crashed the flow runs of this home's dead drivers. Other homes may share the server."""
    try:
        with client_of(url) as client:
            for run in client.read_flow_runs(
                flow_filter=FlowFilter.model_validate({"name": {"any_": [RUN_FLOW, PICK_FLOW, TRAIN_FLOW]}}),
                flow_run_filter=FlowRunFilter.model_validate({"state": UNDER_WAY}),
            ):
                if driver_is_alive(home, str(run.parameters.get("lease"))) is False:
                    crash(client, run.id)
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        hint = "; set PREFECT_API_AUTH_STRING or PREFECT_API_KEY" if status in (401, 403) else ""
        raise ServiceError(f"Prefect at {url} cannot be used: HTTP {status}{hint}") from error
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError, ValueError) as error:
        raise ServiceError(f"Prefect at {url} cannot be used: {first_line(error)}") from error


def crash(client: SyncPrefectClient, flow_run: UUID) -> None:
    tasks = client.read_task_runs(
        flow_run_filter=FlowRunFilter.model_validate({"id": {"any_": [flow_run]}}),
        task_run_filter=TaskRunFilter.model_validate({"state": UNDER_WAY}),
    )
    crash_tasks(client, [task.id for task in tasks])
    client.set_flow_run_state(flow_run, Crashed(message="Its process was killed."), force=True)


def crash_tasks(client: SyncPrefectClient, task_runs: Iterable[UUID]) -> None:
    for task_run in task_runs:
        # Its worker may have died before it reported the task.
        with suppress(PrefectException, httpx.HTTPError):
            client.set_task_run_state(task_run, Crashed(message="Its process was killed."), force=True)
