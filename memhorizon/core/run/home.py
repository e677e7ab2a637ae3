"""The folder that holds a user's runs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from memhorizon.core.errors import InputError, require

SCRATCH_VARIABLE = "MEMHORIZON_SCRATCH"  # a job process's folder, which its worker removes however it ends


def sqlite_url(path: Path, dialect: str = "sqlite") -> str:
    return f"{dialect}:///{quote(str(path), safe='/ ')}"


def own_tracking_uri() -> str | None:
    """Returns the address of the user's own MLflow, if one replaces the home's."""
    return os.environ.get("MLFLOW_TRACKING_URI", "").strip() or None


@dataclass(frozen=True)
class _Subpath:
    """An attribute of a home that gives a path inside it."""

    relative: str

    def __get__(self, home: "Home", _: object) -> Path:
        return home.path / self.relative


@dataclass(frozen=True)
class Home:
    path: Path

    mlflow = _Subpath("mlflow.db")
    artifacts = _Subpath("artifacts")
    outbox = _Subpath("outbox")
    journal = _Subpath("journal")
    cache = _Subpath("cache")
    view_cache = _Subpath("cache/views.zip")
    weights = _Subpath("weights")
    leases = _Subpath("leases")
    results = _Subpath("results.duckdb")
    dashboard = _Subpath("dashboard/index.html")
    dashboard_data = _Subpath("dashboard/data")
    prefect = _Subpath("prefect")
    logs = _Subpath("logs")

    @classmethod
    def find(cls, given: str | Path | None = None) -> Self:
        path = Path(given or os.environ.get("MEMHORIZON_HOME") or ".memhorizon").expanduser().resolve()
        require(path.is_dir() or not path.exists(), f"the home {path} is a file; give --home a folder")
        require("?" not in str(path), f'DuckDB cannot write under {path}; give a --home without a "?"')
        return cls(path)

    def create(self) -> None:
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot create the home {self.path}: {error.strerror}; give another --home"
            ) from error

    def require_runs(self) -> None:
        require(
            self.mlflow.is_file() or own_tracking_uri(),
            f"there are no runs in {self.path}; start with `memhorizon run smoke`, or give --home",
        )
