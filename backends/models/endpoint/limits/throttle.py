"""Holds one server's limits on concurrency and rate, for every job and judge that uses it."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from memhorizon.backends.models.endpoint.limits.concurrency import AdaptiveLimit
from memhorizon.backends.models.endpoint.limits.rate_limit import Entry, RateLimit
from memhorizon.core.suite.endpoint import Endpoint


class StoppedError(Exception):
    """The run ended while a request waited."""


@dataclass(frozen=True)
class Slot:
    """The permission to send one request."""

    load: int  # the requests in flight, with this one
    period: int
    entry: Entry


class Throttle:
    """Where several endpoints name one server and model, the lowest of each limit holds."""

    def __init__(self, specs: Sequence[Endpoint], start: int = 0) -> None:
        """`start` is the concurrency that an earlier command had found."""
        self.in_flight = 0
        self.closed = threading.Event()
        self._fixed = _lowest(spec.concurrency for spec in specs)
        ceiling, timeout = min(s.max_concurrency for s in specs), min(spec.timeout for spec in specs)
        self._adaptive = AdaptiveLimit(ceiling, timeout, start)
        self._rate = RateLimit(
            _lowest(spec.requests_per_minute for spec in specs),
            _lowest(spec.tokens_per_minute for spec in specs),
        )
        self._not_before = 0.0
        self._lock = threading.Lock()
        self._waiting: deque[threading.Condition] = deque()  # only the first is ever woken

    @property
    def limit(self) -> int:
        return self._fixed or self._adaptive.limit

    @property
    def settled(self) -> int:
        """The limit, apart from a trial of another."""
        return self._fixed or self._adaptive.settled

    @property
    def has_found_limit(self) -> bool:
        return not self._fixed and self._adaptive.has_found_limit

    @property
    def histories(self) -> int:
        """How many histories should be open to keep the server busy."""
        return 1 if self._fixed == 1 else 2 * max(self.limit, self.settled)

    @contextmanager
    def slot(self, tokens: int) -> Iterator[Slot]:
        """Waits, in the order of arrival, until a request of at most these tokens may be sent."""
        with self._lock:
            self._waiting.append(turn := threading.Condition(self._lock))
            try:
                while (delay := self._delay(turn, tokens)) != 0:
                    turn.wait(delay)
            finally:
                self._waiting.remove(turn)
                self._wake()
            self.in_flight += 1
            entry = self._rate.add(time.monotonic(), tokens)
            slot = Slot(self.in_flight, self._adaptive.period, entry)
        try:
            yield slot
        finally:
            with self._lock:
                self.in_flight -= 1
                self._wake()

    def answered(self, slot: Slot, seconds: float, read: int, cached: int, written: int) -> None:
        with self._lock:
            self._rate.correct(slot.entry, read + written)
            self._adaptive.answered(slot.period, slot.load, seconds, max(0, read - cached), written)

    def refused(self) -> bool:
        """Takes a 429 or a 503. Returns whether the concurrency may be the cause, and was lowered."""
        with self._lock:
            self._adaptive.refused(self.in_flight - 1)
            return not self._fixed and self.in_flight > 1

    def timed_out(self, slot: Slot) -> None:
        with self._lock:
            self._adaptive.timed_out(slot.period)

    def pause(self, seconds: float) -> None:
        """Holds back every request, as a server's Retry-After asks."""
        with self._lock:
            self._not_before = max(self._not_before, time.monotonic() + seconds)

    def close(self) -> None:
        with self._lock:
            self.closed.set()
            self._wake()

    def _delay(self, turn: threading.Condition, tokens: int) -> float | None:
        """Returns the seconds to wait, or None to wait until woken."""
        if self.closed.is_set():
            raise StoppedError
        if turn is not self._waiting[0] or self.in_flight >= self.limit:
            return None
        now = time.monotonic()
        return max(0.0, self._not_before - now, self._rate.delay(now, tokens))

    def _wake(self) -> None:
        if self._waiting:
            self._waiting[0].notify()


def _lowest(limits: Iterable[int | None]) -> int | None:
    return min(filter(None, limits), default=None)
