"""Runs, jobs and samples as they are stored, and the version of that format."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from memhorizon.backends.tracking.arrow_tables import arrow_schema, arrow_table, from_row
from memhorizon.core.errors import require
from memhorizon.core.meter import Meter
from memhorizon.core.run.job import JobInfo, JobOutcome, JobResult
from memhorizon.core.sample import Sample

FORMAT = 1
SAMPLES = arrow_schema(Sample)


def check_format(stored: int, place: object) -> None:
    require(
        stored <= FORMAT,
        f"{place} holds data in format {stored}, and this release reads up to {FORMAT}; upgrade memhorizon",
    )


@dataclass(frozen=True)
class StoredJob:
    """A planned job, with whatever MLflow holds for it."""

    info: JobInfo
    mlflow_run_id: str | None = None
    outcome: JobOutcome = field(default=JobOutcome("missing"))
    meter: Meter | None = None
    samples: pa.Table | None = None
    memory_log: Callable[[], str] = field(default=str, compare=False)  # fetched only if the result is reused

    def row(self) -> dict[str, Any]:
        """Returns its row of the `jobs` view."""
        meter = vars(self.meter) if self.meter else {}
        return {"mlflow_run_id": self.mlflow_run_id} | vars(self.info) | vars(self.outcome) | meter

    def complete_result(self) -> JobResult | None:
        """Returns the result, unless running the job again could add to it."""
        if self.meter is None or self.samples is None or self.meter.unanswered:
            return None
        outcome = self.outcome
        return JobResult(
            decode_samples(self.samples),
            self.meter,
            outcome.seconds or 0,
            outcome.worker or "",
            outcome.device or "",
            hardware=outcome.hardware,
            chunk=outcome.chunk,
            memory_log=self.memory_log(),
        )


@dataclass(frozen=True, kw_only=True)
class Change:
    """One paired test. A night stores them as `changes.json`; docs/reference/views.md has the fields."""

    model: str
    budget: str
    benchmark: str
    variant: str
    system: str
    system_before: str
    track: str
    condition: str
    metric: str
    distance: float | None = None
    n: int = 0
    clusters: int = 0
    before: float | None = None
    after: float | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    detectable: float | None = None
    largest_fall: float | None = None  # that the interval leaves open, for a whole condition's score
    lost: int = 0  # samples that got worse
    suspect: bool = False  # whether it fell enough for a night to ask its reserve
    headline: bool = False
    verdict: str = "same"  # or unconfirmed, slight, worse or better
    reused: bool = False  # the second run did not measure this track, but took a stored result


@dataclass(frozen=True)
class StoredRun:
    """One run of a suite, with all its planned jobs."""

    name: str
    suite: str
    mlflow_run_id: str
    status: str
    started_ms: int
    jobs: list[StoredJob]
    code: str | None = None
    night: bool = False
    pinned_ms: int | None = None  # when it was made its suite's baseline
    baseline: str | None = None  # what a night was compared with
    verdict: str | None = None
    changes: list[dict[str, Any]] = field(default_factory=list)
    gate: str | None = None  # the suite's, as JSON
    pick: str | None = None  # the decision of `pick`, as JSON


def decode_samples(table: pa.Table) -> list[Sample]:
    return [from_row(Sample, row) for row in table.to_pylist(maps_as_pydicts="strict")]


def encode_samples(samples: list[Sample], metadata: dict[str, str] | None = None) -> bytes:
    file = io.BytesIO()
    pq.write_table(arrow_table(map(asdict, samples), SAMPLES).replace_schema_metadata(metadata), file)
    return file.getvalue()


def encode_json(data: object) -> bytes:
    return json.dumps(data, indent=1, default=str).encode()
