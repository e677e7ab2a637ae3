"""A worker's child process for jobs, and the watch that ends it if a job hangs or takes too much memory."""

import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import IO, Literal, TypeAlias

import psutil
from distributed.system import MEMORY_LIMIT

from memhorizon.backends.worker.messages import Assignment, Outcome, WorkerInfo
from memhorizon.core.process import heartbeat
from memhorizon.core.process.environment import same_imports
from memhorizon.core.run.home import SCRATCH_VARIABLE

# Passes a run's batch of requests to its driver, with the function that takes the result.
Forward: TypeAlias = Callable[[str, bytes, Callable[[bytes], None]], None]
Cause: TypeAlias = Literal["hang", "memory", "crash", "stopped"]

_POLL_SECONDS = 0.1
_LOADING_SECONDS = 3600
_MAX_MEMORY_SHARE = 0.9  # of the machine's memory, or its container's
_MIN_FREE_SHARE = 0.03  # under it, a process with over a quarter of the memory is ended before it all swaps
_GROWTH_POLLS, _GROWTH_BYTES = 30, 50_000_000  # but only while it grows, since another may be the cause
_FRAMES = 8


@dataclass(frozen=True)
class Lost:
    """The process ended before the job did."""

    cause: Cause
    detail: str
    is_suspect: bool | None  # None if no job was computing
    was_alone: bool  # no other job had run in the process


@dataclass(frozen=True)
class _Running:
    assignment: Assignment
    outcome: Future[Outcome | Lost] = field(default_factory=Future)


class JobProcess:
    def __init__(self, worker_folder: str, forward: Forward) -> None:
        self.has_ended = False
        self._folder, self._forward = worker_folder, forward
        self._running: dict[int, _Running] = {}
        self._outgoing: SimpleQueue[object] = SimpleQueue()  # a hung process takes no messages
        self._numbers = count(1)
        self._jobs_started = 0
        self.checked: dict[str, WorkerInfo] = {}  # by run
        self.checking: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._stop = threading.Event()
        self._lock = threading.Lock()
        # The kernel ends the process with the thread that started it.
        threading.Thread(target=self._supervise, daemon=True).start()

    def run(self, assignment: Assignment, kind: Literal["run", "call"] = "run") -> Outcome | Lost:
        """Waits for a job. A "call" is a plain function, which runs beside the jobs for a limited time."""
        with self._lock:
            if self.has_ended:
                return Lost("stopped", "", is_suspect=False, was_alone=False)
            number = next(self._numbers)
            running = self._running[number] = _Running(assignment)
            self._jobs_started += kind == "run"
        self._outgoing.put((kind, number, assignment.payload))
        try:
            return running.outcome.result(_LOADING_SECONDS if kind == "call" else None)
        except TimeoutError:
            return Outcome(error=f"its check did not end in {_LOADING_SECONDS} s")

    def import_libraries(self) -> None:
        self._outgoing.put(("import", 0, None))

    def has_job_of(self, run: str) -> bool:
        return any(each.assignment.run == run for each in list(self._running.values()))

    def stop(self) -> None:
        self._stop.set()

    def _supervise(self) -> None:
        cause: Cause
        try:
            with ExitStack() as stack:
                cause, detail, job = self._start_and_watch(stack)
        except OSError as error:
            cause, detail, job = "crash", f"its process did not start: {error}", 0
        with self._lock:
            self.has_ended = True
            left, self._running = self._running, {}
        for number, running in left.items():
            is_suspect = cause != "stopped" and (number == job if job in left else None)
            running.outcome.set_result(Lost(cause, detail, is_suspect, self._jobs_started == 1))

    def _start_and_watch(self, stack: ExitStack) -> tuple[Cause, str, int]:
        """Returns why the process ended, and the number of the job that was computing."""
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True)
        )
        counters_file, stacks = (stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(2))  # noqa: SIM115
        counters_file.truncate(heartbeat.SIZE)
        counters = memoryview(mmap.mmap(counters_file.fileno(), heartbeat.SIZE)).cast("q")
        ours, theirs = socket.socketpair()
        stack.enter_context(ours)
        with theirs:
            descriptors = [theirs.fileno(), counters_file.fileno(), stacks.fileno()]
            process = psutil.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.job_main", *map(str, descriptors), self._folder],
                stdin=subprocess.DEVNULL,
                env=os.environ | same_imports() | {SCRATCH_VARIABLE: scratch},
                pass_fds=descriptors,
            )
        stack.callback(self._outgoing.put, None)
        stack.callback(_shut_down, ours)
        stack.callback(_kill_with_children, process, scratch)
        for target in (self._read, self._write):
            threading.Thread(target=target, args=(Connection(os.dup(ours.fileno())),), daemon=True).start()
        cause, detail = self._watch(process, counters)
        job = counters[heartbeat.JOB]
        if cause in ("hang", "memory"):
            with suppress(OSError):  # on Linux, a signal to a thread's id is handled in that thread
                os.kill(
                    (sys.platform == "linux" and counters[heartbeat.THREAD]) or process.pid, signal.SIGUSR1
                )
                time.sleep(_POLL_SECONDS)
        return cause, _with_stack(detail, stacks), job

    def _watch(self, process: psutil.Popen, counters: memoryview) -> tuple[Cause, str]:
        """Counts polls and not the clock, so that a machine which was suspended has not hung."""
        beats, stalled, children = 0, 0.0, list[psutil.Process]()
        recent: deque[int] = deque(maxlen=_GROWTH_POLLS)
        for poll in count():
            if self._stop.wait(_POLL_SECONDS):
                break
            if (code := process.poll()) is not None:
                return "crash", _describe_exit(code)
            running = [each.assignment.bounds for each in list(self._running.values())]
            stalled = stalled + _POLL_SECONDS if running and beats == counters[heartbeat.BEATS] else 0
            beats = counters[heartbeat.BEATS]
            if not running:
                continue
            computing = self._running.get(counters[heartbeat.JOB])
            timeout = (computing.assignment.bounds if computing else running[0]).timeout
            if counters[heartbeat.LOADING] or not beats:
                timeout = max(timeout, _LOADING_SECONDS)
            if stalled > timeout:
                return "hang", f"it made no progress for {timeout:g} s (job_timeout)"
            with suppress(psutil.Error):
                children = children if poll % 10 else process.children(recursive=True)
            recent.append(sum(map(_private_bytes, children), _private_bytes(process)))
            limit = min((each.memory for each in running if each.memory), default=None)
            over = partial(_over_memory, limit=limit, grows=recent[-1] > recent[0] + _GROWTH_BYTES)
            if over(used := recent[-1]) and children:  # forked ones count the pages that they share
                used = sum(map(_exact_bytes, children), _exact_bytes(process))
            if reason := over(used):
                return "memory", f"it took {used / 1e9:.2f} GB of memory, {reason}"
        return "stopped", ""

    def _read(self, connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):
            while True:
                kind, number, content = connection.recv()
                with self._lock:
                    running = (
                        self._running.pop(number, None) if kind == "done" else self._running.get(content[0])
                    )
                if running and kind == "done":
                    running.outcome.set_result(content)
                elif running:
                    self._forward(running.assignment.run, content[1], partial(self._reply, number))

    def _reply(self, number: int, result: bytes) -> None:
        self._outgoing.put(("reply", number, result))

    def _write(self, connection: Connection) -> None:
        with connection, suppress(OSError):
            while message := self._outgoing.get():
                connection.send(message)


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _kill_with_children(process: psutil.Popen, scratch: str) -> None:
    """The children of a process that has crashed are known only by the variable that they inherited."""
    found: list[psutil.Process | psutil.Popen] = [process]
    with suppress(psutil.Error):
        found += process.children(recursive=True)
    for each in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            found += [each] if each.environ().get(SCRATCH_VARIABLE) == scratch else []
    for doomed in found:
        with suppress(psutil.Error):
            doomed.kill()
    with suppress(psutil.TimeoutExpired):  # a call into a driver can outlast even SIGKILL
        process.wait(30)


def _private_bytes(process: psutil.Process | psutil.Popen) -> int:
    """Leaves out mapped files, which the kernel can drop."""
    with suppress(psutil.Error):
        memory = process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
    return 0


def _exact_bytes(process: psutil.Process | psutil.Popen) -> int:
    with suppress(psutil.Error):
        memory = process.memory_full_info()
        return min(_private_bytes(process), int(getattr(memory, "pss", memory.uss)))
    return 0


def _over_memory(used: int, limit: int | None, *, grows: bool) -> str | None:
    if limit and used > limit:
        return f"and job_memory is {limit / 1e9:g} GB"
    if used > _MAX_MEMORY_SHARE * MEMORY_LIMIT:
        return f"and the worker has {MEMORY_LIMIT / 1e9:.1f} GB"
    if (
        grows
        and used > MEMORY_LIMIT / 4
        and (machine := psutil.virtual_memory()).available < _MIN_FREE_SHARE * machine.total
    ):
        return "and the machine had none left"
    return None


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, as happens when memory runs out"
    if code < 0:
        return f"its process ended with the signal {-code} ({signal.strsignal(-code)})"
    return f"its process ended with the status {code}"


def _with_stack(detail: str, stacks: IO[bytes]) -> str:
    """Returns the text in the form of a traceback, whose last line also names the innermost frame."""
    stacks.seek(0)
    frames = [
        line for line in stacks.read().decode(errors="replace").splitlines() if line.startswith("  File")
    ]
    if not frames:
        return detail
    # In a library, the caller says more.
    place = next((frame for frame in frames if not _is_library(frame)), frames[0])
    lines = ["Stack (most recent call last):", *reversed(frames[: max(_FRAMES, frames.index(place) + 1)])]
    return "\n".join([*lines, f"{detail}, at {place.strip().removeprefix('File ')}"])


def _is_library(frame: str) -> bool:
    return os.path.dirname(os.__file__) in frame and "site-packages" not in frame  # noqa: PTH120
