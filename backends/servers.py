"""Prefect's, MLflow's and the dashboard's servers, on free loopback ports."""

import os
import shutil
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from memhorizon.backends.process import LOOPBACK, Process, free_port, python_module
from memhorizon.core.home import Home, sqlite_url

# A proxy named in the environment cannot reach this machine's loopback.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    """It is yielded while still starting, so that several can start at once."""

    process: Process
    url: str
    health: str

    def wait(self) -> None:
        self.process.wait_until(self._answers)

    def _answers(self) -> bool:
        try:
            with _DIRECT.open(self.url + self.health, timeout=5):
                return True
        except OSError:
            return False


def bypass_proxies() -> None:
    """Makes HTTP clients, here and in child processes, go straight to loopback."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if hosts != "*" and LOOPBACK not in hosts.split(","):
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{hosts},{LOOPBACK}".lstrip(",")


def prefect_environment(home: Home) -> dict[str, str]:
    """Keeps Prefect's files in the home, and the user's own Prefect profile out of it."""
    home.prefect.mkdir(exist_ok=True)
    return {"PREFECT_HOME": str(home.prefect), "PREFECT_PROFILES_PATH": str(home.prefect / "profiles.toml")}


@contextmanager
def prefect_server(home: Home, *, ui: bool) -> Iterator[Server]:
    port = free_port()
    url = f"http://{LOOPBACK}:{port}"
    arguments = ["prefect", "server", "start", "--host", LOOPBACK, "--port", str(port)]
    arguments += ["--ui" if ui else "--no-ui"]
    env = prefect_environment(home) | {
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": sqlite_url(home.prefect / "prefect.db", "sqlite+aiosqlite"),
        # By default any web page that the user has open may call the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url,
        "PREFECT_UI_API_URL": f"{url}/api",
        "PREFECT_UI_STATIC_DIRECTORY": str(home.prefect / "ui"),
    }
    with python_module("Prefect", arguments, env, home.logs) as process:
        yield Server(process, url, "/api/health")


@contextmanager
def mlflow_server(home: Home, uri: str) -> Iterator[Server]:
    port = free_port()
    arguments = ["mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    arguments += ["--backend-store-uri", uri]
    arguments += ["--default-artifact-root", str(home.artifacts), "--no-serve-artifacts"]
    # If MLflow finds docker, it removes containers that it takes for its own.
    path = [folder for folder in os.get_exec_path() if not shutil.which("docker", path=folder or ".")]
    with python_module(
        "MLflow", arguments, {"PATH": os.pathsep.join(path) or os.devnull}, home.logs
    ) as process:
        yield Server(process, f"http://{LOOPBACK}:{port}", "/health")


@contextmanager
def dashboard_server(home: Home) -> Iterator[Server]:
    port = free_port()
    arguments = ["http.server", str(port), "--bind", LOOPBACK, "--directory", str(home.dashboard.parent)]
    with python_module("Dashboard", arguments, {}, home.logs) as process:
        yield Server(process, f"http://{LOOPBACK}:{port}", "/")
