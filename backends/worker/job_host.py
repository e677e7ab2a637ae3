"""Runs a worker's jobs in its job process, and decides what becomes of them when that process ends."""

import threading
from collections import Counter
from dataclasses import replace

from memhorizon.backends.worker.job_process import Forward, JobProcess, Lost
from memhorizon.backends.worker.messages import Assignment, Outcome

_MAX_CRASHES = 3  # of one job
_MAX_HANGS = 2  # of a group's jobs in a row, after which its others are not started
_MAX_RESTARTS = 100  # of one job, for the faults of others


class JobHost:
    """Runs that share a worker share its job process, so that the GPU never holds a model for each.

    A job that ended a shared process runs again in one of its own, as do the others of its group.
    The jobs that were lost with it start again, and get the replies that they had from the journal.
    """

    def __init__(self, worker_folder: str, forward: Forward) -> None:
        self._folder, self._forward = worker_folder, forward
        self._main: JobProcess | None = None
        self._isolated: JobProcess | None = None
        self._suspects: set[tuple[str, str]] = set()  # by run and group, like the next two
        self._hangs: Counter[tuple[str, str]] = Counter()
        self._last_hang: dict[tuple[str, str], str] = {}
        self._ended_runs: set[str] = set()
        self._lock, self._isolation = threading.Lock(), threading.Lock()

    def main_process(self) -> JobProcess:
        with self._lock:
            if self._main is None or self._main.has_ended:
                self._main = JobProcess(self._folder, self._forward)
            return self._main

    def end_run(self, run: str) -> None:
        """Ends the jobs of a run whose driver has stopped or gone."""
        self._ended_runs.add(run)
        for process in (self._main, self._isolated):
            if process and process.has_job_of(run):
                process.stop()

    def run(self, assignment: Assignment) -> Outcome:
        group, notes = (assignment.run, assignment.group), list[str]()
        for _ in range(_MAX_RESTARTS):
            ended = self._attempt(assignment, group)
            if isinstance(ended, Outcome):
                if ended.result:
                    self._hangs.pop(group, None)
                return replace(ended, notes=tuple(notes))
            if not ended.is_suspect:
                continue
            self._suspects.add(group)
            if ended.cause == "hang":
                return Outcome(error=ended.detail)
            if (ended.cause == "memory" and ended.was_alone) or len(notes) + 1 == _MAX_CRASHES:
                tries = f", in each of {len(notes) + 1} tries" if ended.cause == "crash" else ""
                return Outcome(error=ended.detail + tries)
            notes.append(f"{ended.detail.splitlines()[-1]}; it was started again")
        return Outcome(error=f"other jobs ended its process {_MAX_RESTARTS} times")

    def _attempt(self, assignment: Assignment, group: tuple[str, str]) -> Outcome | Lost:
        if not (assignment.shared and group in self._suspects):
            return self._refusal(group) or self._count_hang(group, self.main_process().run(assignment))
        with self._isolation:
            if refusal := self._refusal(group):
                return refusal
            process = self._isolated = JobProcess(self._folder, self._forward)
            try:
                ended = self._count_hang(group, process.run(assignment))
            finally:
                process.stop()
            return ended

    def _refusal(self, group: tuple[str, str]) -> Outcome | None:
        if group[0] in self._ended_runs:
            return Outcome(error="its run was stopped")
        if self._hangs[group] >= _MAX_HANGS:
            hung = f"{_MAX_HANGS} jobs of this system and benchmark hung in a row"
            return Outcome(error=f"it was not started, since {hung}; in the last, {self._last_hang[group]}")
        return None

    def _count_hang(self, group: tuple[str, str], ended: Outcome | Lost) -> Outcome | Lost:
        if isinstance(ended, Lost) and ended.is_suspect and ended.cause == "hang":
            self._hangs[group] += 1
            self._last_hang[group] = ended.detail.splitlines()[-1]
        return ended
