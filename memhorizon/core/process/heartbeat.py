"""Shows a worker whether the job that is computing makes progress.

The counters are in shared memory, so the worker can read them while native code holds the GIL.
Outside a worker's job process, nobody reads them.
"""

import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager

BEATS, JOB, THREAD, LOADING = range(4)  # the indexes of the counters
SIZE = 32  # bytes
_counters = memoryview(bytearray(SIZE)).cast("q")


def attach(memory: mmap.mmap) -> None:
    global _counters
    _counters = memoryview(memory).cast("q")


def beat(*_: object) -> None:
    """Reports progress. It takes any arguments, so that it can be a forward hook."""
    _counters[BEATS] += 1


def computing(job: int, thread: threading.Thread) -> None:
    """Names the job and the thread that are to blame if progress stops."""
    _counters[JOB], _counters[THREAD] = job, thread.native_id or 0
    beat()


@contextmanager
def loading() -> Iterator[None]:
    """Marks the loading of a model, which may be a long download that reports no progress."""
    _counters[LOADING] += 1
    try:
        yield
    finally:
        beat()
        _counters[LOADING] -= 1
