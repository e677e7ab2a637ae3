"""Packs tables into parts that the page loads when it needs them, each a script in `dashboard/data`.

A part is JSON, by table and then by column, compressed and in base 64. app/base/data.js reads it.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any

import polars as pl

from memhorizon.backends.warehouse import Database, batches, frame
from memhorizon.core.disk import write_whole
from memhorizon.dashboards.tables import Tables, run_tables

_PART_SAMPLES = 20_000  # a browser limits the length of a string
_RUNS = """
SELECT run, suite, status, strftime(started, '%Y-%m-%d %H:%M:%S') AS started, night, verdict, baseline,
    is_baseline, mlflow_run_id, coalesce(samples, 0) AS samples, results
FROM runs
LEFT JOIN (SELECT run, count(*) AS samples FROM stored.samples GROUP BY run) USING (run)
JOIN (SELECT run, list(concat(mlflow_run_id, status) ORDER BY job) AS results FROM jobs GROUP BY run)
    USING (run)
ORDER BY runs.started DESC"""


def catalog(db: Database) -> list[dict[str, Any]]:
    """The runs, newest first. The names of their parts change with all that decides the content."""
    sources = sorted(Path(str(files("memhorizon"))).glob("*/*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    runs = frame(db, _RUNS).to_dicts()
    for run in runs:
        count = run.pop("samples")
        name = hashlib.sha256(json.dumps([code, run["run"], run.pop("results"), count]).encode()).hexdigest()[
            :20
        ]
        run |= {"part": name, "sample_parts": [f"{name}-{at}" for at in range(0, count, _PART_SAMPLES)]}
    return runs


def names_of(run: dict[str, Any]) -> list[str]:
    return [run["part"], *run["sample_parts"]]


def write_parts(db: Database, folder: Path, runs: list[dict[str, Any]], *, afresh: bool) -> None:
    def write(name: str, content: bytes) -> None:
        write_whole(path_of(folder, name), f'partArrived("{name}", "{pack(content)}");\n'.encode())

    due = {
        run["run"]: run
        for run in runs
        if afresh or not all(path_of(folder, name).is_file() for name in names_of(run))
    }
    with ThreadPoolExecutor(2) as pool:  # compressing and syncing let other threads run
        for batch in batches(db):
            if own := {name: due[name] for name in batch if name in due}:
                for written in [pool.submit(write, *part) for part in _parts(db, own)]:
                    written.result()


def _parts(db: Database, runs: dict[str, dict[str, Any]]) -> Iterator[tuple[str, bytes]]:
    tables, samples = run_tables(db, list(runs))
    split = {name: rows.partition_by("run", as_dict=True, include_key=False) for name, rows in tables.items()}
    for name, run in runs.items():
        yield run["part"], json_of({table: own.get((name,), pl.DataFrame()) for table, own in split.items()})
    for (name,), own in samples.partition_by("run", as_dict=True, include_key=False).items():
        for part, rows in zip(runs[name]["sample_parts"], own.iter_slices(_PART_SAMPLES), strict=True):
            yield part, json_of({"samples": rows})


def json_of(tables: Tables) -> bytes:
    def columns(rows: pl.DataFrame) -> str:
        return rows.select(pl.all().implode()).write_ndjson() if rows.height else "{}"

    return ("{" + ",".join(f'"{name}":{columns(rows)}' for name, rows in tables.items()) + "}").encode()


def pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


def unpack(packed: str) -> bytes:
    return zlib.decompress(base64.b64decode(packed))


def path_of(folder: Path, name: str) -> Path:
    return folder / f"{name}.js"


def read_packed(folder: Path, name: str) -> str:
    return path_of(folder, name).read_text(encoding="ascii").split('"')[3]
