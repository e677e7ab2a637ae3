"""`memhorizon nightly`: starts the servers and the runner, and watches them until it is stopped."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from memhorizon.backends.process import Process, python_module, same_imports
from memhorizon.backends.servers import prefect_environment
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.core.disk import locked
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.flows.nightly.schedule import WEBHOOK, check_schedule
from memhorizon.flows.nightly.series import Series
from memhorizon.flows.orchestrator import orchestrator
from memhorizon.flows.pages import pages, prefect_page
from memhorizon.flows.provenance import signature
from memhorizon.flows.weights import with_stored_weights
from memhorizon.tasks.plan import Plan

if TYPE_CHECKING:
    from prefect.client.schemas.responses import DeploymentResponse

    from memhorizon.flows.nightly.watch import Watch

_LOOK_SECONDS = 5


def serve(series: Series, plan: Plan, port: int | None, say: Callable[[str], None]) -> None:
    home = series.home
    tracker = Tracker(home)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(series.lock("nightly"), wait=False))
        except BlockingIOError:
            raise InputError(
                f'"{series.name}" is being served from {home.path} already; stop that first'
            ) from None
        server, ready = stack.enter_context(orchestrator(home, ui=True, port=port and port + 2))
        import httpx

        from memhorizon.flows.nightly.notify import News, load_block, notify
        from memhorizon.flows.nightly.watch import Watch
        from memhorizon.flows.reconcile import client_of

        addresses, servers = stack.enter_context(pages(tracker, port))
        url = ready()
        series = replace(series, pages=addresses | prefect_page(url))
        watch = Watch(stack.enter_context(client_of(url)), series, lambda text: say(f"{_now()} {text}"))
        for slug in series.blocks:
            load_block(slug)
        with locked(series.lock("night")):  # the night of a command that was killed takes a moment to go
            watch.clear_up()
        env = series.environment() | same_imports() | {"PREFECT_API_URL": url}
        # Prefect's runner makes a folder there under a fixed name, which another user may own.
        env["TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="memhorizon-"))
        env |= prefect_environment(home) if server else {}
        runner = stack.enter_context(
            python_module("Nightly", ["memhorizon.flows.nightly.runner"], env, home.logs)
        )
        deployment = _served(watch, runner)
        if Tracker(home).interrupted(signature(with_stored_weights(plan, home), fresh=True, night=True)):
            watch.resume(deployment.id)

        paths = {
            "Dashboard": "/",
            "MLflow": tracker.mlflow.page(),
            "Prefect": f"/deployments/deployment/{deployment.id}",
        }
        for name, address in series.pages.items():
            say(f"{name + ':':<11}{address}{paths[name]}")
        if not series.blocks and not os.environ.get(WEBHOOK):
            say("Nobody will be notified; give --webhook or --notify.")
        due = check_schedule(series.cron, series.timezone)
        say(f"Serving {series.name}, next at {due:%Y-%m-%d %H:%M} {series.timezone}. Press Ctrl-C to stop.")
        try:
            while True:
                for process in (runner, *(each.process for each in (*servers, server) if each)):
                    process.check()
                with suppress(httpx.HTTPError):  # the user's server may be away for a while
                    watch.look(deployment.id)
                time.sleep(_LOOK_SECONDS)
        except ServiceError as error:
            notify(series, News(series.name, "stopped", "the schedule has stopped", [str(error)]))
            raise


def _served(watch: "Watch", runner: Process) -> "DeploymentResponse":
    """The deployment, once this runner has registered it and asked for work."""
    before = watch.deployment()
    polled = before and before.last_polled
    runner.wait_until(
        lambda: (found := watch.deployment()) and found.last_polled not in (None, polled), pause=1
    )
    found = watch.deployment()
    if found is None:
        raise ServiceError("the deployment was deleted")
    return found


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")
