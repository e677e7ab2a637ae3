"""Caches the derived views by run, so that a report analyses only the runs that have changed."""

import functools
import hashlib
import io
import json
import zipfile
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import polars as pl

from memhorizon.analysis.views.ranking import Views
from memhorizon.backends.disk import write_atomically
from memhorizon.backends.warehouse.read import Database

# A job's samples never change under its MLflow id.
_CONTENT = """
SELECT run, list(hash(j)::VARCHAR ORDER BY job), any_value(samples), any_value(r.state) FROM stored.jobs j
JOIN (SELECT run, hash(status = 'running', pick)::VARCHAR AS state FROM stored.runs) r USING (run)
LEFT JOIN (SELECT run, count(*) AS samples FROM stored.samples GROUP BY run) USING (run) GROUP BY run"""
_KEYS = "keys.json"


def source_files() -> list[Path]:
    """Returns the code and templates in the package's folders, which includes all that derives or draws."""
    # Each folder is searched by itself, since some are symlinks and `**` does not follow those.
    folders = Path(str(files("memhorizon"))).iterdir()
    paths = (path for folder in folders for path in folder.rglob("*"))
    return sorted(path for path in paths if path.suffix in (".py", ".js", ".html", ".css"))


@functools.cache
def _code_hash() -> bytes:
    code = b"".join(path.read_bytes() for path in source_files())
    return hashlib.sha256(code + version("polars").encode()).digest()


def run_keys(db: Database) -> dict[str, str]:
    """Returns for each run a hash of its jobs and of the code that analyses and draws them."""
    rows = db.sql(_CONTENT).fetchall()
    return {row[0]: hashlib.sha256(_code_hash() + json.dumps(row).encode()).hexdigest()[:20] for row in rows}


def read_cache(path: Path, keys: dict[str, str]) -> tuple[set[str], Views]:
    """Returns the runs that are cached under these keys, and their rows by view. A damaged file has none."""
    try:
        with zipfile.ZipFile(path) as cache:
            runs = {run for run, key in json.loads(cache.read(_KEYS)).items() if keys.get(run) == key}
            views = [name for name in cache.namelist() if runs and name != _KEYS]
            wanted = pl.col("run").is_in(list(runs))
            return runs, {view: pl.read_parquet(cache.read(view)).filter(wanted) for view in views}
    except (OSError, KeyError, zipfile.BadZipFile):
        return set(), {}


def write_cache(path: Path, keys: dict[str, str], views: Views) -> None:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as cache:
        cache.writestr(_KEYS, json.dumps(keys))
        for view, rows in views.items():
            rows.write_parquet(content := io.BytesIO(), compression="lz4")
            cache.writestr(view, content.getvalue())
    write_atomically(path, file.getvalue())
