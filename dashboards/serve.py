"""Serves the dashboard and the UIs of MLflow and Prefect, for `ui` and `nightly`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from memhorizon.backends.cluster.child_process import ChildProcess, free_port, python_module
from memhorizon.backends.cluster.servers import Server, mlflow_server
from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.backends.orchestration.server import connect_prefect
from memhorizon.backends.tracking.connection import Connection
from memhorizon.core.run.home import Home
from memhorizon.dashboards.page import redirect_to_mlflow


@dataclass(frozen=True)
class WebPages:
    addresses: dict[str, str]  # by name: Dashboard, MLflow and Prefect
    mlflow_page: str
    prefect_api: str
    embedded_prefect: bool
    processes: list[ChildProcess]  # of the servers that had to be started

    def listing(self, prefect_page: str = "/") -> str:
        paths = {"Dashboard": "/", "MLflow": self.mlflow_page, "Prefect": prefect_page}
        return "\n".join(f"{name + ':':<11}{url}{paths[name]}" for name, url in self.addresses.items())


@contextmanager
def dashboard_server(home: Home, port: int | None = None) -> Iterator[Server]:
    port = free_port(port)
    arguments = ["memhorizon.dashboards.file_server", str(port), str(home.dashboard.parent)]
    with python_module("Dashboard", arguments, {}, home.logs) as process:
        yield Server(process, f"http://{LOOPBACK}:{port}", "/")


@contextmanager
def serve_pages(mlflow: Connection, port: int | None) -> Iterator[WebPages]:
    """Starts the dashboard's server on `port`, and on the next two any that the user does not bring."""
    home = mlflow.home
    home.dashboard.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        prefect, wait_for_prefect = stack.enter_context(
            connect_prefect(home, ui=True, port=port and port + 2)
        )
        servers = [stack.enter_context(dashboard_server(home, port))]
        if not mlflow.is_server:
            servers.append(stack.enter_context(mlflow_server(home, mlflow.uri, port and port + 1)))
        for server in servers:
            server.wait()
        addresses = {"Dashboard": servers[0].url, "MLflow": mlflow.ui or servers[1].url}
        stack.enter_context(redirect_to_mlflow(home, addresses["MLflow"]))
        api = wait_for_prefect()
        if not prefect and (given := os.environ.get("PREFECT_UI_URL")):
            addresses["Prefect"] = given.rstrip("/")
        elif api.endswith("/api"):
            addresses["Prefect"] = api.removesuffix("/api")
        processes = [server.process for server in (*servers, prefect) if server]
        yield WebPages(addresses, mlflow.page(), api, prefect is not None, processes)
