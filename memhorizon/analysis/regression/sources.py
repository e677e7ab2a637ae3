"""Opens a run by its name, in this home or another, or from a file that `baseline --out` wrote."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from memhorizon.analysis.results import Results, read_results
from memhorizon.analysis.views.build import derive_views
from memhorizon.backends import warehouse
from memhorizon.backends.tracking.records import StoredRun
from memhorizon.backends.tracking.run_file import read_run_file
from memhorizon.backends.warehouse import build
from memhorizon.backends.warehouse.read import OFFLINE, Database, frame
from memhorizon.core.errors import InputError, require, unknown_name
from memhorizon.core.run.home import Home
from memhorizon.core.suite.paths import find_path

ALIASES = ("latest", "baseline")


def open_run(run: str | Path = "latest", home: str | Path | None = None) -> Results:
    """Returns an earlier run. `run` is its name, `latest`, `baseline`, `NAME@HOME`, or a saved file."""
    return find_run(str(run), Home.find(home))


def find_run(name: str, home: Home, suite: str | None = None) -> Results:
    """`baseline` is that of `suite`, or else of the newest run's suite."""
    if path := _file_named(name):
        with in_memory([read_run_file(path)]) as db:
            return read_results(db)
    if other := _home_named(name):
        name, home = name.partition("@")[0], other
    with warehouse.reading(home) as db:
        return read_results(db, run_named(all_runs(db), name, suite))


def is_elsewhere(name: str) -> bool:
    """Returns whether a name stands for a run outside the home."""
    return bool(_file_named(name) or _home_named(name))


@contextmanager
def in_memory(runs: Sequence[StoredRun]) -> Iterator[Database]:
    """Yields a database with every view of these runs alone."""
    with duckdb.connect(config=OFFLINE) as db:
        db.execute("CREATE SCHEMA stored")
        build.load(db, runs)
        derive_views(db)
        yield db


def all_runs(db: Database) -> pl.DataFrame:
    runs = frame(db, "SELECT * FROM runs ORDER BY started DESC")
    require(runs.height, "no run is stored; start with `memhorizon run smoke`")
    return runs


def baseline_of(runs: pl.DataFrame, suite: str) -> str | None:
    return next(iter(runs.filter("is_baseline", suite=suite)["run"]), None)


def run_named(runs: pl.DataFrame, name: str, suite: str | None = None) -> str:
    if name == "baseline":
        suite = suite or runs["suite"][0]
        if (baseline := baseline_of(runs, suite)) is None:
            raise InputError(f'the suite "{suite}" has no baseline; pin one with `memhorizon baseline RUN`')
        return baseline
    if name != "latest" and name not in runs["run"]:
        require(not name.endswith(".zip"), f"there is no file {name}; check the path")
        raise unknown_name("run", name, runs["run"][:20])
    return str(runs["run"][0]) if name == "latest" else name


def _file_named(name: str) -> Path | None:
    """A file's name needs a dot or a slash, so that no stray file can stand for `latest` or a system."""
    path = find_path(name) if {".", "/"} & set(name) else None
    return path if path and path.is_file() else None


def _home_named(name: str) -> Home | None:
    folder = name.partition("@")[2]
    path = find_path(folder) if folder else None
    return Home.find(path) if path and path.is_dir() else None
