"""The clock by which stores are timed."""

import threading
import time
from collections.abc import Callable

from memhorizon.core.reader import Completion


class StoreClock:
    """Counts a call to a model at the latency of its reply.

    The time on the wall would include our own queue and other histories' work, and would be next to nothing
    for a reply that was shared or journaled.
    """

    def __init__(self) -> None:
        self._offset = 0.0  # from the wall clock
        self._stopped_at: float | None = None  # while a call is open
        self._open = 0
        self._lock = threading.Lock()

    def now(self) -> float:
        return time.perf_counter() + self._offset if self._stopped_at is None else self._stopped_at

    def advance(self, seconds: float) -> None:
        """Counts work that was shared with another store, and so took no time here."""
        with self._lock:
            self._offset += seconds

    def time_call(self, call: Callable[[], Completion]) -> Completion:
        """Calls that a store makes from several threads overlap on this clock too."""
        with self._lock:
            self._open += 1
            start = self._stopped_at = self.now()
        began, seconds = time.perf_counter(), None
        try:
            seconds = (completion := call()).seconds
            return completion
        finally:
            with self._lock:
                end = max(self.now(), start + (time.perf_counter() - began if seconds is None else seconds))
                self._open -= 1
                self._offset, self._stopped_at = end - time.perf_counter(), end if self._open else None
