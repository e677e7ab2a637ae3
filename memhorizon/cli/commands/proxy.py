"""`memhorizon proxy`."""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from socket import socket
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from memhorizon.cli.options import SMALL_MODEL, HomeOption
from memhorizon.core.errors import error_context
from memhorizon.core.run.home import Home
from memhorizon.core.suite.endpoint import ADMIN_KEY_VARIABLE

if TYPE_CHECKING:
    from memhorizon.backends.journal.folder import MemoryFolder
    from memhorizon.proxy.options import ProxyOptions

_LOG_SECONDS = 5


def proxy(
    context: Context,
    system: Annotated[str, Option(metavar="NAME", help="A system with a store: a name, or a suite's entry.")],
    upstream: Annotated[
        str, Option(metavar="URL", help="The model's API, such as http://127.0.0.1:8000/v1.")
    ],
    memory: Annotated[str | None, Option(metavar="FOLDER", help="Keeps each user's memory here.")] = None,
    idle: Annotated[
        int, Option(min=1, metavar="SECONDS", help="A conversation ends after so long without a request.")
    ] = 1800,
    budget: Annotated[str, Option(metavar="TIER", help="A tier, or a suite's mapping.")] = "medium",
    tokenizer: Annotated[
        str, Option(metavar="NAME", help="Counts the budget's tokens: a hub name or a folder.")
    ] = SMALL_MODEL,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs --key-env.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8400,
    key_env: Annotated[
        str | None, Option(metavar="VARIABLE", help="Holds the key that clients must send.")
    ] = None,
    upstream_key_env: Annotated[
        str | None, Option(metavar="VARIABLE", help="Holds the upstream's key, in place of the client's.")
    ] = None,
    max_body: Annotated[str, Option(metavar="SIZE", help="The largest request.")] = "8MB",
    max_conversations: Annotated[
        int, Option(min=1, metavar="N", help="The most conversations, and users, that are open.")
    ] = 64,
    timeout: Annotated[
        int, Option(min=1, max=86400, metavar="SECONDS", help="How long the upstream may be silent.")
    ] = 600,
    home: HomeOption = None,
) -> None:
    """Serve a system as an OpenAI-compatible endpoint in front of a model, until Ctrl-C."""
    from memhorizon.proxy.options import ProxyOptions
    from memhorizon.tasks.catalog import load_catalog

    load_catalog()
    options = ProxyOptions(**{name: value for name, value in context.params.items() if name != "home"})
    place = Home.find(home)

    from memhorizon.backends.journal.folder import serving_folder
    from memhorizon.proxy.server import listen

    with listen(options) as listener, ExitStack() as stack:
        with error_context("--memory"):
            folder = stack.enter_context(serving_folder(Path(memory).expanduser())) if memory else None
        _serve(options, listener, folder, place)


def _serve(options: "ProxyOptions", listener: socket, folder: "MemoryFolder | None", home: Home) -> None:
    from memhorizon.backends.cluster.placement import Placement
    from memhorizon.backends.tracking.proxy_run import ProxyRun
    from memhorizon.backends.tracking.tracker import Tracker
    from memhorizon.cli.progress import Reporter
    from memhorizon.cli.terminal import say
    from memhorizon.flows.launch import with_trained_weights
    from memhorizon.proxy.costs import CostLogger
    from memhorizon.proxy.server import serve

    plan, reporter = options.plan(), Reporter()
    Placement().check(plan.jobs)
    tracker = Tracker(home)
    (job,) = with_trained_weights(plan, home, reporter).jobs
    about = {"system": job.system.label, "budget": job.budget.label, "upstream": options.upstream}
    run = ProxyRun(tracker.mlflow, about | {"tokenizer": options.tokenizer})
    logger = CostLogger(run, reporter.note)
    # A training leaves Prefect's handler on the root logger, and a store's library may log message text.
    logging.disable(logging.INFO)

    with ExitStack() as stack:
        stack.push(lambda kind, *_: logger.end(failed=kind not in (None, KeyboardInterrupt)))
        with suppress(KeyboardInterrupt), serve(options, job, listener, folder) as running:
            stack.callback(logger.update, running.costs)  # once the conversations are closed
            say(f"Serving {job.system.label} ({job.budget.label}) in front of {options.upstream}")
            say(f"Base URL:   {running.url}")
            say(f"MLflow run: {run.id}")
            if folder:
                say(f"Memory:     {folder.path}")
                if not options.access_control().admin_key:
                    say(f"To see or delete what it holds, start it with {ADMIN_KEY_VARIABLE} set.")
            if running.is_serial:
                say("A plug-in may keep its state at a fixed place, so it is built again for each request.")
            say("Press Ctrl-C to stop.")
            while True:
                running.wait(_LOG_SECONDS)
                logger.update(running.costs)
