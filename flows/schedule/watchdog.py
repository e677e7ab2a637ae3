"""Watches a deployment from outside its nights, since one that is killed or hangs cannot report it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound

from memhorizon.backends.cluster.child_process import ChildProcess
from memhorizon.backends.disk import file_lock
from memhorizon.backends.notifications import notify
from memhorizon.backends.orchestration.crashed_runs import UNDER_WAY, crash
from memhorizon.backends.orchestration.nightly_config import FLOW, PATIENCE_SECONDS, NightlyConfig
from memhorizon.backends.webhooks import Notification
from memhorizon.core.errors import ServiceError

_GRACE_SECONDS = 60  # in which a night that has let go of its lock reports its end


@dataclass
class Watchdog:
    client: SyncPrefectClient
    config: NightlyConfig
    say: Callable[[str], None]
    _reported: set[tuple[UUID, object]] = field(default_factory=set)
    _unlocked_since: dict[UUID, float] = field(default_factory=dict)
    _last_polled: datetime | None = None
    _silent_since: float | None = field(default_factory=lambda: time.monotonic())  # None once reported

    def clean_up(self) -> None:
        """Ends the night that a killed command left running."""
        if (deployment := self._deployment()) is None:
            return
        for run in self._runs(deployment.id, UNDER_WAY):
            crash(self.client, run.id)
        if limit := deployment.global_concurrency_limit:  # its lease would not survive a restart of Prefect
            self.client.delete_global_concurrency_limit_by_name(limit.name)
        self._reported = {(run.id, run.state_type) for run in self._started_runs(deployment.id)}

    def wait_for_deployment(self, runner: ChildProcess) -> UUID:
        """Returns the deployment's id, once this runner has registered it and asked for work."""
        before = self._deployment()
        stale = (None, before and before.last_polled)
        runner.wait_until(lambda: (now := self._deployment()) and now.last_polled not in stale, pause=1)
        if (deployment := self._deployment()) is None:
            raise ServiceError("the deployment was deleted")
        return deployment.id

    def resume(self, deployment: UUID) -> None:
        self.client.create_flow_run_from_deployment(deployment, parameters={"afresh": False})

    def poll(self, deployment: UUID) -> None:
        """Watches the nights, and notifies once if the runner has long been unable to ask for work."""
        with suppress(httpx.HTTPError):  # the user's server may be down for a while
            if (found := self._deployment()) and found.last_polled != self._last_polled:
                self._last_polled, self._silent_since = found.last_polled, time.monotonic()
            self._watch_nights(deployment)
        if self._silent_since is not None and time.monotonic() - self._silent_since > PATIENCE_SECONDS:
            self._silent_since = None
            self._alert(
                None, f"no night can start: Prefect has been away for {PATIENCE_SECONDS // 60} minutes"
            )

    def _watch_nights(self, deployment: UUID) -> None:
        """Prints each new state of a night, and notifies of one that has crashed or run for a day."""
        yesterday = datetime.now(UTC) - timedelta(days=1)
        for run in reversed(self._started_runs(deployment)):
            if (state := run.state) is None:
                continue
            if state.is_running() and self._is_lost(run.id):
                crash(self.client, run.id)
                continue
            overdue = state.is_running() and run.start_time and run.start_time < yesterday
            if (key := (run.id, "overdue" if overdue else run.state_type)) in self._reported:
                continue
            self._reported.add(key)
            self._log(f"{run.name}: {state.name}" + (f" ({state.message})" if state.message else ""))
            if overdue:
                self._alert(run, "a night has run for a day, and later ones are being skipped")
            elif state.is_crashed() and run.parameters.get("afresh", True):
                self._alert(run, "a night was killed, and is being resumed")
                self.resume(deployment)
            elif state.is_crashed():  # it is resumed only once, or a night that always dies would loop
                self._alert(run, "a night was killed")

    def _is_lost(self, run: UUID) -> bool:
        """Returns whether a night that Prefect shows as running has died unseen, as with its runner."""
        try:
            with file_lock(self.config.lock("night"), wait=False):
                since = self._unlocked_since.setdefault(run, time.monotonic())
        except BlockingIOError:
            self._unlocked_since.clear()
            return False
        return time.monotonic() - since > _GRACE_SECONDS

    def _alert(self, run: FlowRun | None, title: str) -> None:
        page = self.config.pages.get("Prefect")
        links = {"Prefect": f"{page}/runs/flow-run/{run.id}"} if page and run else {}
        for line in notify(
            self.config.blocks, Notification(self.config.name, "stopped", title, [], links=links)
        ):
            self._log(line)

    def _log(self, text: str) -> None:
        self.say(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}")

    def _deployment(self) -> DeploymentResponse | None:
        try:
            return self.client.read_deployment_by_name(f"{FLOW}/{self.config.deployment}")
        except ObjectNotFound:
            return None

    def _started_runs(self, deployment: UUID) -> list[FlowRun]:
        # Two requests, since the nights that are skipped would push a long one off the list.
        groups = ["RUNNING"], ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]
        return [run for types in groups for run in self._runs(deployment, {"type": {"any_": types}})]

    def _runs(self, deployment: UUID, state: dict[str, Any]) -> list[FlowRun]:
        wanted = FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment]}, "state": state})
        newest_first = FlowRunSort.EXPECTED_START_TIME_DESC
        return self.client.read_flow_runs(flow_run_filter=wanted, sort=newest_first, limit=200)
