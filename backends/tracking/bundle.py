"""A closed run's results in one Parquet file, since reading a year of child runs would take minutes."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from memhorizon.backends.tracking.arrow_tables import from_row
from memhorizon.backends.tracking.records import SAMPLES, StoredJob
from memhorizon.core.meter import Meter
from memhorizon.core.run.job import JobInfo, JobOutcome

BUNDLE = "results.parquet"


def encode_bundle(jobs: Sequence[StoredJob]) -> bytes:
    """Returns the samples in the plan's order, with each job's outcome, meter and row count as metadata."""
    entries = [
        {
            "mlflow_run_id": job.mlflow_run_id,
            "outcome": vars(job.outcome),
            "meter": job.meter and vars(job.meter),
            "rows": None if job.samples is None else len(job.samples),
        }
        for job in jobs
    ]
    tables = [SAMPLES.empty_table(), *(job.samples for job in jobs if job.samples is not None)]
    samples, file = pa.concat_tables(tables, promote_options="default"), io.BytesIO()
    with pq.ParquetWriter(file, samples.schema, compression="zstd", write_page_checksum=True) as writer:
        writer.write_table(samples)
        writer.add_key_value_metadata({"memhorizon.jobs": json.dumps(entries)})
    return file.getvalue()


def read_bundle(source: Path | io.BytesIO, infos: Sequence[JobInfo]) -> list[StoredJob] | None:
    """Returns the jobs, or None if the file is missing or damaged."""
    try:
        with pq.ParquetFile(source, page_checksum_verification=True) as file:
            table, entries = file.read(use_threads=False), file.metadata.metadata[b"memhorizon.jobs"]
        jobs, start = [], 0
        for info, entry in zip(infos, json.loads(entries), strict=True):
            outcome = from_row(JobOutcome, entry["outcome"])
            meter = entry["meter"] and from_row(Meter, entry["meter"])
            samples = None if entry["rows"] is None else table.slice(start, entry["rows"])
            jobs.append(StoredJob(info, entry["mlflow_run_id"], outcome, meter, samples))
            start += entry["rows"] or 0
    except (OSError, ValueError, KeyError):
        return None
    return jobs
