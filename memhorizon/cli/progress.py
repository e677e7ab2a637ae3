"""A progress bar with the time remaining. Without a terminal, a line for each job and one in each silence."""

import threading
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from memhorizon.backends.tracking.job_names import JobNames
from memhorizon.cli.terminal import duration, literal
from memhorizon.core.run.job import Job, JobOutcome
from memhorizon.core.run.progress import Activity, ProgressListener

_MAX_SILENCE_SECONDS = 15


class Reporter(ProgressListener):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False)
        texts = (TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[more]"))
        self._bar = Progress(
            SpinnerColumn(),
            next(texts),
            BarColumn(),
            next(texts),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("planning", total=None, more="")
        self._jobs = self._ended = 0
        self._names = JobNames([])
        self._stage, self._activity = "planning", None
        self._stage_began = self._said_at = time.monotonic()
        self._stop = threading.Event()

    _activity: Activity | None

    def __enter__(self) -> Self:
        self._bar.start()
        if not self._console.is_terminal:
            threading.Thread(target=self._break_silences, daemon=True).start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stop.set()
        self._bar.stop()
        if kind is KeyboardInterrupt:
            self.note("Stopped. Finished jobs and replies are kept, and the same command goes on from there.")

    def stage(self, text: str) -> None:
        self._stage, self._activity, self._stage_began = text, None, time.monotonic()
        self._bar.update(self._task, description=text, more="")
        if not self._console.is_terminal:
            self.note(text)

    def note(self, text: str) -> None:
        self._said_at = time.monotonic()
        self._console.print(literal(text), soft_wrap=True)

    def queued(self, jobs: Sequence[Job], reused: int) -> None:
        self._jobs, self._ended = len(jobs), 0
        self._names = JobNames([job.info for job in jobs])
        super().queued(jobs, reused)

    def active(self, activity: Activity) -> None:
        self._activity = activity
        requests = f"{activity.answered:,} requests; " if activity.answered else ""
        spent = f"spent {activity.spent:.4g}; " if activity.spent else ""
        self._bar.update(
            self._task,
            description=f"{self._ended}/{self._jobs} jobs",
            completed=min(activity.share_done, 0.999),
            total=1,
            more=requests + spent + self._left(),
        )

    def ended(self, job: Job, outcome: JobOutcome) -> None:
        self._ended += 1
        if not self._console.is_terminal or outcome.status != "finished":
            took = "" if outcome.seconds is None else f" in {duration(outcome.seconds)}"
            left = self._left() and f"; {self._left()}"
            name = self._names.distinct(job.info)
            self.note(f"[{self._ended}/{self._jobs}] {name}: {outcome.status}{took}{left}")

    def _break_silences(self) -> None:
        while not self._stop.wait(0.5):
            if time.monotonic() - self._said_at < _MAX_SILENCE_SECONDS:
                continue
            if activity := self._activity:
                parts = f"{self._ended}/{self._jobs} jobs", activity.describe(), self._left()
                self.note("; ".join(filter(None, parts)))
            else:
                self.note(f"still {self._stage}, after {duration(time.monotonic() - self._stage_began)}")

    def _left(self) -> str:
        if self._ended == self._jobs:
            return "none remaining"
        if not (self._activity and self._activity.share_done):  # until a job has ended, the pace is a guess
            return ""
        left = self._activity.seconds_left
        return f"about {duration(left)} remaining" if left else "taking longer than estimated"
