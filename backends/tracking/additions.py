"""What a run adds to its plan as it goes: the later rounds of `pick`, its decision, and a night's reserve."""

from dataclasses import asdict, dataclass, field
from typing import Self

from mlflow.entities import Run
from pydantic import TypeAdapter

from memhorizon.backends.tracking.connection import Connection, get_tag
from memhorizon.backends.tracking.pick import Pick
from memhorizon.backends.tracking.records import encode_json
from memhorizon.core.run.job import JobInfo


@dataclass
class Additions:
    """Each revision is a file of its own, since other homes cache a server's artifacts by name."""

    jobs: list[JobInfo] = field(default_factory=list)  # their indexes follow those of plan.json
    left_out: list[int] = field(default_factory=list)  # indexes, such as those of a round that never ended
    pick: Pick | None = None
    revision: int = 0

    @classmethod
    def read(cls, mlflow: Connection, run: Run) -> Self:
        revision = get_tag(run, "additions")
        if not (revision and (path := mlflow.artifact_path(run, _file_name(int(revision)))).is_file()):
            return cls()
        return TypeAdapter(cls).validate_json(path.read_bytes())

    def save(self, mlflow: Connection, run: Run) -> None:
        self.revision += 1
        mlflow.save_artifact(run, _file_name(self.revision), encode_json(asdict(self)))
        mlflow.log(run, additions=self.revision)


def _file_name(revision: int) -> str:
    return f"additions-{revision}.json"
