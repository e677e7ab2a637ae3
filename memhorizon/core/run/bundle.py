"""A bundle is jobs that one worker runs together, so that they share a local model's work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from memhorizon.core.run.job import Job
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelFiles, ModelSpec


@dataclass(frozen=True, eq=False)
class JobBundle:
    """Its jobs have the same models. Each keeps its own key, result and meter."""

    jobs: tuple[Job, ...]

    @property
    def name(self) -> str:
        return f"the systems on {self.jobs[0].info.benchmark}"

    @property
    def models(self) -> list[ModelSpec | Endpoint]:
        return self.jobs[0].models

    @property
    def classes(self) -> list[type[Any]]:
        return [cls for job in self.jobs for cls in job.classes]

    def loaded(self) -> Self:
        """Returns a copy whose shards hold their data. A shard of several jobs is loaded once."""
        shards = {id(job.shard): job.shard for job in self.jobs}
        loaded = {key: shard.loaded() for key, shard in shards.items()}
        return replace(self, jobs=tuple(replace(job, shard=loaded[id(job.shard)]) for job in self.jobs))

    def with_files(self, locate: Callable[[ModelFiles], ModelFiles]) -> Self:
        return replace(self, jobs=tuple(job.with_files(locate) for job in self.jobs))


def jobs_of(work: Job | JobBundle) -> tuple[Job, ...]:
    return work.jobs if isinstance(work, JobBundle) else (work,)
