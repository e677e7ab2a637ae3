"""Finds or starts the Prefect server that a command talks to."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from memhorizon.backends.cluster.servers import Server, prefect_environment, prefect_server
from memhorizon.backends.http_proxy import bypass_proxies
from memhorizon.core.errors import require
from memhorizon.core.run.home import Home


@contextmanager
def early_prefect(home: Home) -> Iterator[Server | None]:
    """Starts the server of a home that has had one, so that this overlaps the planning of a run."""
    if _own_url() or not (home.prefect / "prefect.db").is_file() or not home.logs.is_dir():
        yield None
        return
    with prefect_server(home, ui=False) as server:
        yield server


@contextmanager
def connect_prefect(
    home: Home, *, ui: bool = False, port: int | None = None, started: Server | None = None
) -> Iterator[tuple[Server | None, Callable[[], str]]]:
    """Yields the server, unless it is the user's, and a function that waits for it and returns its API."""
    bypass_proxies()
    own_url = _own_url()
    require("@" not in own_url, "PREFECT_API_URL holds a password; put that in PREFECT_API_AUTH_STRING")
    with ExitStack() as stack:
        server = None if own_url else started or stack.enter_context(prefect_server(home, ui=ui, port=port))
        # Prefect reads its profile and creates its folder on import, which here overlaps the server's start.
        with _environment(prefect_environment(home) if server else {}):
            from memhorizon.backends.orchestration.crashed_runs import crash_abandoned_runs

        def wait_for_api() -> str:
            if server:
                server.wait()
            url = f"{server.url}/api" if server else own_url
            crash_abandoned_runs(url, home)
            return url

        yield server, wait_for_api


def _own_url() -> str:
    return os.environ.get("PREFECT_API_URL", "").strip().rstrip("/")


@contextmanager
def _environment(added: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in added if name in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(before)
