"""The connection to MLflow: the home's SQLite file, or the server or database in MLFLOW_TRACKING_URI."""

import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.utils import get_results_from_paginated_fn
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from memhorizon.backends.disk import creating_database, file_lock, write_atomically
from memhorizon.backends.tracking.records import FORMAT, check_format
from memhorizon.core.errors import InputError, ServiceError, error_chain, first_line, require
from memhorizon.core.run.home import Home, own_tracking_uri, sqlite_url

MAX_NAME_LENGTH = 250  # the most that MLflow's tables hold
# These make MLflow's UI open on runs and not on traces. A UI with a switch between the two ignores the tag.
_UI_QUERY = "?workflowType=machine_learning"
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_NOTE = "mlflow.note.content"
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_REMOTE_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # MLflow's default takes minutes to give up, in silence
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # it would print any password, for every job
}


def our_tags(**values: object) -> dict[str, str]:
    return {f"memhorizon.{name}": str(value) for name, value in values.items()}


def get_tag(run: Run, name: str, default: Any = None) -> Any:
    return run.data.tags.get(f"memhorizon.{name}", default)


class Connection:
    """Reads and writes the runs of our experiment. A failure of MLflow is a ServiceError."""

    def __init__(self, home: Home) -> None:
        home.create()
        self.home = home
        self.remote = own_tracking_uri() is not None
        self.uri = own_tracking_uri() or sqlite_url(home.mlflow)
        self.is_server = self.uri.startswith(("http://", "https://"))
        self._address = _without_secrets(self.uri) if self.remote else self.uri  # for messages
        # The first command creates the tables, and a second must wait for that.
        with self.lock():
            if self.remote:
                self._check_remote()
                self._open(os.environ.get("MLFLOW_EXPERIMENT_NAME") or "memhorizon")
            else:
                with creating_database(home.mlflow):
                    self._open("memhorizon")

    def _check_remote(self) -> None:
        require(
            self.is_server or re.split("[:+]", self.uri)[0] in _DATABASES,
            f"MLFLOW_TRACKING_URI is {self._address}; give a server's or a database's URL, or unset it",
        )
        for name, value in _REMOTE_DEFAULTS.items():
            os.environ.setdefault(name, value)
        if not self.is_server:  # MLflow would retry for minutes
            try:
                sqlalchemy.create_engine(self.uri, poolclass=sqlalchemy.NullPool).connect().close()
            except ImportError as error:
                advice = "for Postgres, install memhorizon[postgres]"
                raise InputError(f"{self._address} needs a driver ({first_line(error)}); {advice}") from None

    def _open(self, name: str) -> None:
        self.client = MlflowClient(self.uri, registry_uri=self.uri)
        root = None if self.is_server else self.home.artifacts.as_uri()
        if (experiment := self.client.get_experiment_by_name(name)) is None:
            self.experiment_id: str = self.client.create_experiment(name, root, _EXPERIMENT_TAGS)
            return
        self.experiment_id = experiment.experiment_id
        require(
            experiment.lifecycle_stage != "deleted",
            f'the MLflow experiment "{name}" was deleted; keep runs elsewhere, or restore it: '
            f"MLFLOW_TRACKING_URI='{self._address}' mlflow experiments restore -x {self.experiment_id}",
        )
        if not self.remote and experiment.artifact_location != root:
            self._relocate_artifacts(experiment.artifact_location)

    def _relocate_artifacts(self, old_root: str) -> None:
        """Points MLflow at the files of a home that was moved or copied.

        This is SQL because MLflow stores absolute paths, its UI reads them, and no API call changes them.
        """
        values = {"root": self.home.artifacts.as_uri(), "rest": len(old_root) + 1, "id": self.experiment_id}
        with closing(sqlite3.connect(self.home.mlflow, timeout=60)) as db, db:
            for update in (
                "experiments SET artifact_location = :root",
                "runs SET artifact_uri = :root || substr(artifact_uri, :rest)",
            ):
                db.execute(f"UPDATE {update} WHERE experiment_id = :id", values)

    @contextmanager
    def service_errors(self) -> Iterator[None]:
        """Turns MLflow's errors into a ServiceError that names the root cause and holds no password."""
        try:
            yield
        except (MlflowException, SQLAlchemyError, OSError) as error:
            causes = [cause for cause in error_chain(error) if isinstance(cause, OSError | DBAPIError)]
            root = causes[-1] if causes else error
            reason = first_line(getattr(root, "orig", None) or root)
            for secret in map(max, re.findall(r"://[^:]*:(.+)@|password=([^&]+)", self.uri)):
                reason = reason.replace(secret, "***").replace(unquote(secret), "***")
            raise ServiceError(f"MLflow at {self._address} cannot be used: {reason[:300]}") from None

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps this home's other commands out of a read-then-write, and implies `service_errors`."""
        with file_lock(self.home.path / "mlflow.lock"), self.service_errors():
            yield

    @property
    def ui(self) -> str | None:
        """Where browsers reach the user's own server. The home's has an address only while it is served."""
        address = os.environ.get("MEMHORIZON_MLFLOW_UI_URL") or self.uri
        return _without_secrets(address).rstrip("/") if self.is_server else None

    @property
    def runs_path(self) -> str:
        """What comes before a run's id in the path of its page."""
        return f"/#/experiments/{self.experiment_id}/runs"

    def page(self, run_id: str | None = None) -> str:
        """Returns the path and query of a run's page in the UI, or else of the list of runs."""
        return self.runs_path + (f"/{run_id}" if run_id else "") + _UI_QUERY

    def search(self, tags: Mapping[str, str], view: int = ViewType.ACTIVE_ONLY) -> list[Run]:
        """Returns the runs with these tags, newest first. Values are not escaped: pass no user's text."""
        query = " AND ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
        read_page = partial(self.client.search_runs, [self.experiment_id], query, view)
        with self.service_errors():
            runs = get_results_from_paginated_fn(lambda size, token: read_page(size, page_token=token), 1000)
        for run in runs:
            check_format(int(get_tag(run, "format")), self._address)
        # A run that is created meanwhile shifts the pages, and so repeats one.
        return list({run.info.run_id: run for run in runs}.values())

    def create_run(
        self, kind: str, name: str, tags: dict[str, str], started: float = 0, note: str | None = None
    ) -> Run:
        tags = tags | our_tags(kind=kind, format=FORMAT)
        if note:  # shown on the run's page, and indented so that Markdown leaves it as text
            tags[_NOTE] = "".join(f"    {line}\n" for line in note[-3000:].splitlines())
        started_ms = round((started or time.time()) * 1000)
        with self.service_errors():
            return self.client.create_run(self.experiment_id, started_ms, tags, name[:MAX_NAME_LENGTH])

    def log(
        self,
        run: Run,
        metrics: Iterable[tuple[str, float, int]] = (),
        params: Mapping[str, object] | None = None,
        **tags: object,
    ) -> None:
        """Logs metrics as (name, value, step), parameters and our tags, in one request."""
        now = round(time.time() * 1000)
        with self.service_errors():
            self.client.log_batch(
                run.info.run_id,
                [Metric(name, value, now, step) for name, value, step in metrics],
                [Param(name, str(value)[:6000]) for name, value in (params or {}).items()],
                [RunTag(*tag) for tag in our_tags(**tags).items()],
            )

    def describe(self, run: Run, markdown: str) -> None:
        """Sets the description at the top of the run's page."""
        with self.service_errors():
            self.client.set_tag(run.info.run_id, _NOTE, markdown)

    def end_run(self, run: Run, status: str) -> None:
        with self.service_errors():
            self.client.set_terminated(run.info.run_id, status)

    def save_artifact(self, run: Run, name: str, content: bytes) -> None:
        path = self._local_path(run, name)
        with self.service_errors():
            if _is_on_disk(run):  # MLflow's own copy is not atomic
                write_atomically(path, content)
                return
            with tempfile.TemporaryDirectory(dir=self.home.path, prefix=".storing-") as folder:
                Path(folder, name).write_bytes(content)
                self.client.log_artifacts(run.info.run_id, folder)
            with suppress(OSError):  # only the cache
                write_atomically(path, content)

    def artifact_path(self, run: Run, name: str) -> Path:
        """Returns an artifact's path, after any download. No file is there if the run has none."""
        path = self._local_path(run, name)
        if not _is_on_disk(run) and not path.is_file():
            with self.service_errors(), tempfile.TemporaryDirectory() as folder:
                if name in (file.path for file in self.client.list_artifacts(run.info.run_id)):
                    download = self.client.download_artifacts(run.info.run_id, name, folder)
                    write_atomically(path, Path(download).read_bytes())
        return path

    def _local_path(self, run: Run, name: str) -> Path:
        if _is_on_disk(run):
            return Path(local_file_uri_to_path(run.info.artifact_uri), name)
        return self.home.cache / Path(run.info.run_id).name / name


def _without_secrets(url: str) -> str:
    return re.sub(r"(?<=://).*@|\?.*", "", url)


def _is_on_disk(run: Run) -> bool:
    return urlsplit(run.info.artifact_uri).scheme in ("", "file") and is_local_uri(run.info.artifact_uri)
