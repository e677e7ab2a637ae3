"""`memhorizon nightly`: starts the servers and the runner, and watches them until it is stopped."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from memhorizon.backends.cluster.child_process import python_module
from memhorizon.backends.cluster.servers import prefect_environment
from memhorizon.backends.disk import file_lock
from memhorizon.backends.notifications import WEBHOOK, load_block, notify
from memhorizon.backends.orchestration.nightly_config import NightlyConfig
from memhorizon.backends.tracking.tracker import Tracker
from memhorizon.backends.webhooks import Notification
from memhorizon.core.errors import InputError, ServiceError
from memhorizon.core.process.environment import same_imports
from memhorizon.dashboards.serve import serve_pages
from memhorizon.flows.schedule.cron import check_schedule
from memhorizon.tasks.planning.plan import Plan
from memhorizon.tasks.planning.provenance import run_signature
from memhorizon.tasks.planning.stored_weights import with_stored_weights

_POLL_SECONDS = 5


def serve(config: NightlyConfig, plan: Plan, port: int | None, say: Callable[[str], None]) -> None:
    home, tracker = config.home, Tracker(config.home)
    with ExitStack() as stack:
        try:
            stack.enter_context(file_lock(config.lock("nightly"), wait=False))
        except BlockingIOError:
            raise InputError(f'"{config.name}" is being served from {home.path}; stop that first') from None
        pages = stack.enter_context(serve_pages(tracker.mlflow, port))
        # Prefect reads its settings on import, so it must not load before the server is chosen.
        from memhorizon.backends.orchestration.crashed_runs import client_of
        from memhorizon.flows.schedule.watchdog import Watchdog

        config = replace(config, pages=pages.addresses)
        watchdog = Watchdog(stack.enter_context(client_of(pages.prefect_api)), config, say)
        for slug in config.blocks:
            load_block(slug)
        with file_lock(config.lock("night")):  # the night of a command that was killed takes a moment to go
            watchdog.clean_up()
        env = config.environment() | same_imports() | {"PREFECT_API_URL": pages.prefect_api}
        # Prefect's runner makes a folder there under a fixed name, which another user may own.
        env["TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="memhorizon-"))
        env |= prefect_environment(home) if pages.embedded_prefect else {}
        arguments = ["memhorizon.flows.schedule.restart"]
        runner = stack.enter_context(python_module("Nightly", arguments, env, home.logs))
        deployment = watchdog.wait_for_deployment(runner)
        if Tracker(home).find_interrupted(
            run_signature(with_stored_weights(plan, home), fresh=True, night=True)
        ):
            watchdog.resume(deployment)

        say(pages.listing(f"/deployments/deployment/{deployment}"))
        if not config.blocks and not os.environ.get(WEBHOOK):
            say("Nobody will be notified; give --webhook or --notify.")
        due = check_schedule(config.cron, config.timezone)
        say(f"Serving {config.name}, next at {due:%Y-%m-%d %H:%M} {config.timezone}. Press Ctrl-C to stop.")
        try:
            while True:
                for process in (runner, *pages.processes):
                    process.check()
                watchdog.poll(deployment)
                time.sleep(_POLL_SECONDS)
        except ServiceError as error:
            notify(
                config.blocks, Notification(config.name, "stopped", "the schedule has stopped", [str(error)])
            )
            raise
