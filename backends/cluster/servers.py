"""Prefect's, MLflow's and the dashboard's servers, on loopback."""

import os
import shutil
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from memhorizon.backends.cluster.child_process import ChildProcess, free_port, python_module
from memhorizon.backends.disk import creating_database, file_lock
from memhorizon.backends.http_proxy import LOOPBACK
from memhorizon.core.run.home import Home, sqlite_url

# A proxy named in the environment cannot reach this machine's loopback.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Server:
    """A server in a child process. It may still be starting, so that several can start at once."""

    process: ChildProcess
    url: str
    health: str
    on_ready: Callable[[], None] = lambda: None

    def wait(self) -> None:
        self.process.wait_until(self._answers)
        self.on_ready()

    def _answers(self) -> bool:
        try:
            with _DIRECT.open(self.url + self.health, timeout=5):
                return True
        except OSError:
            return False


def prefect_environment(home: Home) -> dict[str, str]:
    """Keeps Prefect's files in the home, and the user's own Prefect profile out of it."""
    home.prefect.mkdir(exist_ok=True)
    return {"PREFECT_HOME": str(home.prefect), "PREFECT_PROFILES_PATH": str(home.prefect / "profiles.toml")}


@contextmanager
def prefect_server(home: Home, *, ui: bool, port: int | None = None) -> Iterator[Server]:
    database = home.prefect / "prefect.db"
    with ExitStack() as starting:  # a second server must wait while the first makes the tables
        starting.enter_context(file_lock(home.prefect / "start.lock"))
        port = free_port(port)
        url = f"http://{LOOPBACK}:{port}"
        arguments = ["prefect", "server", "start", "--host", LOOPBACK, "--port", str(port)]
        arguments += ["--ui" if ui else "--no-ui"]
        env = prefect_environment(home) | {
            "PREFECT_API_URL": f"{url}/api",
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": sqlite_url(database, "sqlite+aiosqlite"),
            # By default any web page that the user has open may call the API.
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url,
            "PREFECT_UI_API_URL": f"{url}/api",
            "PREFECT_UI_STATIC_DIRECTORY": str(home.prefect / "ui"),
        }
        starting.enter_context(creating_database(database))
        with python_module("Prefect", arguments, env, home.logs) as process:
            yield Server(process, url, "/api/health", starting.close)


def without_docker() -> dict[str, str]:
    """Returns a PATH without docker, with which MLflow's server would remove containers as its own."""
    path = [folder for folder in os.get_exec_path() if not shutil.which("docker", path=folder or ".")]
    return {"PATH": os.pathsep.join(path) or os.devnull}


@contextmanager
def mlflow_server(home: Home, uri: str, port: int | None = None) -> Iterator[Server]:
    port = free_port(port)
    arguments = ["mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    arguments += ["--default-artifact-root", str(home.artifacts), "--no-serve-artifacts"]
    # As an argument, a database's password would show in the list of processes.
    env = without_docker() | {"MLFLOW_BACKEND_STORE_URI": uri}
    with (
        _mlflow_app("memhorizon", "memhorizon.backends.tracking.ui_app:create_app") as path,
        python_module("MLflow", [*arguments, "--app-name", "memhorizon"], env | path, home.logs) as process,
    ):
        yield Server(process, f"http://{LOOPBACK}:{port}", "/health")


@contextmanager
def _mlflow_app(name: str, factory: str) -> Iterator[dict[str, str]]:
    """Yields a PYTHONPATH on which MLflow finds the app, since it takes one only as an entry point."""
    with tempfile.TemporaryDirectory(prefix="memhorizon-") as folder:
        (metadata := Path(folder, f"{name}_mlflow_app-0.dist-info")).mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}-mlflow-app\nVersion: 0\n", "utf-8")
        (metadata / "entry_points.txt").write_text(f"[mlflow.app]\n{name} = {factory}\n", "utf-8")
        yield {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder]))}
