"""Runs a worker's jobs in its job process, and decides what becomes of them when that process ends."""

import pickle
import threading
from collections import defaultdict
from dataclasses import dataclass, replace

from memhorizon.backends.worker.job_process import Forward, JobProcess, Lost
from memhorizon.backends.worker.messages import Assignment, Outcome, WorkerInfo

_MAX_CRASHES = 3  # of one job
_MAX_HANGS = 2  # of a group's jobs in a row, after which its others are not started
_MAX_RESTARTS = 100  # of one job, for the faults of others


@dataclass
class _Group:
    """What is known of the jobs of one system and benchmark in a run."""

    is_suspect: bool = False
    is_large: bool = False  # it stays a suspect, since its jobs may only fit in memory alone
    hangs: int = 0  # in a row
    last_hang: str = ""


class JobHost:
    """Runs that share a worker share its job process, so that the GPU never holds a model for each.

    A job that ended a shared process runs again in one of its own, as do the others of its group until one
    succeeds. The jobs that were lost with it start again, and get their earlier replies from the journal.
    """

    def __init__(self, worker_folder: str, forward: Forward) -> None:
        self._folder, self._forward = worker_folder, forward
        self._main: JobProcess | None = None
        self._isolated: JobProcess | None = None
        self._groups: dict[tuple[str, str], _Group] = defaultdict(_Group)  # by run and name
        self._ended_runs: set[str] = set()
        self._checks: dict[str, bytes] = {}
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

    def check(self, run: str, check: bytes) -> WorkerInfo:
        """Runs a run's check, and keeps it for each new process, which imports the plug-ins anew."""
        self._checks[run] = check
        for _ in range(_MAX_CRASHES):  # another run's job may end the process
            if not isinstance(info := self._check(self.main_process(), run), Lost):
                return info
            reason = info.detail
        return _problem(reason or "it was stopped")

    def _check(self, process: JobProcess, run: str) -> WorkerInfo | Lost:
        with process.checking[run]:
            if run not in process.checked:
                process.import_libraries()
                if isinstance(ended := process.run(Assignment(run, self._checks[run]), "call"), Lost):
                    return replace(ended, is_suspect=None)
                process.checked[run] = (
                    pickle.loads(ended.result) if ended.result else _problem(ended.error or "")
                )
            return process.checked[run]

    def run(self, assignment: Assignment) -> Outcome:
        group, notes, unexplained = self._groups[assignment.run, assignment.group], list[str](), 0
        for _ in range(_MAX_RESTARTS):
            ended = self._attempt(assignment, group, was_blamed=bool(notes))
            if isinstance(ended, Outcome):
                if ended.result:
                    group.hangs, group.is_suspect = 0, group.is_large
                return replace(ended, notes=tuple(notes))
            unexplained += ended.is_suspect is None
            if not (ended.is_suspect or (ended.is_suspect is None and unexplained > 1)):
                continue
            group.is_suspect = True
            group.is_large |= ended.cause == "memory"
            if ended.cause == "hang" and ended.is_suspect:
                return Outcome(error=ended.detail)
            if (ended.cause == "memory" and ended.was_alone) or len(notes) + 1 == _MAX_CRASHES:
                tries = f", in each of {len(notes) + 1} tries" if ended.cause == "crash" else ""
                return Outcome(error=ended.detail + tries)
            notes.append(f"{_last_line(ended.detail)}; it was started again")
        return Outcome(error=f"other jobs ended its process {_MAX_RESTARTS} times")

    def _attempt(self, assignment: Assignment, group: _Group, *, was_blamed: bool) -> Outcome | Lost:
        if assignment.shared and (was_blamed or group.is_suspect):
            with self._isolation:
                if was_blamed or group.is_suspect:  # or one of its jobs has succeeded meanwhile
                    return self._refusal(assignment.run, group) or self._run_isolated(assignment, group)
        return self._refusal(assignment.run, group) or self._run_in(self.main_process(), assignment, group)

    def _run_isolated(self, assignment: Assignment, group: _Group) -> Outcome | Lost:
        process = self._isolated = JobProcess(self._folder, self._forward)
        try:
            return self._run_in(process, assignment, group)
        finally:
            process.stop()

    def _run_in(self, process: JobProcess, assignment: Assignment, group: _Group) -> Outcome | Lost:
        if assignment.run in self._checks:
            if isinstance(info := self._check(process, assignment.run), Lost):
                return info
            if info["problem"]:
                return Outcome(error=f"its process was restarted, and now {info['problem']}")
        ended = process.run(assignment)
        if isinstance(ended, Lost) and ended.is_suspect and ended.cause == "hang":
            group.hangs += 1
            group.last_hang = _last_line(ended.detail)
        return ended

    def _refusal(self, run: str, group: _Group) -> Outcome | None:
        if run in self._ended_runs:
            return Outcome(error="its run was stopped")
        if group.hangs >= _MAX_HANGS:
            hung = f"{_MAX_HANGS} jobs of this system and benchmark hung in a row"
            return Outcome(error=f"it was not started, since {hung}; in the last, {group.last_hang}")
        return None


def _problem(error: str) -> WorkerInfo:
    return WorkerInfo(machine="", gpus=(), problem=f"a worker cannot run jobs: {_last_line(error)}")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
