"""The interface through which a run reports its progress."""

from collections.abc import Sequence
from dataclasses import dataclass

from memhorizon.core.run.job import Job, JobOutcome


@dataclass(frozen=True)
class Activity:
    """What a run is doing at one moment. The counts are those of this command."""

    running: list[str]  # the names of the jobs
    share_done: float  # of the estimated time
    seconds_left: float | None
    answered: int  # requests
    in_flight: int
    spent: float  # by the whole run

    def describe(self) -> str:
        others = f" and {len(self.running) - 1:,} more" if len(self.running) > 1 else ""
        parts = [f"running {self.running[0]}{others}"] if self.running else []
        if self.answered or self.in_flight:
            parts.append(f"{self.answered:,} requests answered, {self.in_flight:,} in flight")
        return "; ".join([*parts, *([f"spent {self.spent:.4g}"] if self.spent else [])])


class ProgressListener:
    """Receives a run's progress, from several threads. This base class discards it."""

    def stage(self, text: str) -> None: ...

    def note(self, text: str) -> None: ...

    def queued(self, jobs: Sequence[Job], reused: int) -> None:
        self.note(f"{len(jobs)} jobs to run, {reused} reused")

    def active(self, activity: Activity) -> None:
        """Is called about once a second while jobs run."""

    def ended(self, job: Job, outcome: JobOutcome) -> None: ...
