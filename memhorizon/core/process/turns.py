"""Lets the histories of many jobs share a process: one computes at a time, while the others wait for replies.

So no store's latency includes another's work, a store needs no locks, and a hang has one suspect.
"""

import bisect
import threading
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from memhorizon.core.process import heartbeat

_FIRST_ROOM = 8  # open histories for an endpoint, until a reply says how many it needs
_MAX_WAITING_CHARS = 200_000_000  # of unanswered requests, past which no history starts


@dataclass(eq=False)
class Turn:
    """The right to compute, of one history or of a job's own thread."""

    turns: "Turns"
    job: int
    server: Hashable = None  # the one whose open histories it counts among
    thread: threading.Thread = field(default_factory=threading.current_thread)
    granted: threading.Event = field(default_factory=threading.Event)
    _pauses: int = 0
    _ended: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Computes in the current thread, and ends the turn afterwards."""
        self.thread = threading.current_thread()
        heartbeat.computing(self.job, self.thread)
        try:
            yield
        finally:
            with self._lock:
                self._ended = True
                self.turns.release(self, ended=True)

    @contextmanager
    def paused(self, chars: int = 0) -> Iterator[None]:
        """Lets others compute during a wait. Several of a store's threads may wait at once."""
        with self._lock:
            self._pauses += 1
            self.turns.release(self, chars=chars)
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self.turns.release(None, chars=-chars)
                if not self._pauses and not self._ended:
                    self.turns.resume(self)

    def checkpoint(self) -> None:
        """Reports progress, and lets histories whose replies have come send their next requests."""
        heartbeat.beat()
        if self.server is not None and self.turns.has_replies_waiting:
            with self.paused():
                pass


class Turns:
    """Histories that are open go first. Another starts only while its endpoint has room for it."""

    def __init__(self) -> None:
        self._holder: Turn | None = None
        self._resuming: deque[Turn] = deque()
        self._starting: list[Turn] = []  # the earliest job first
        self._open: Counter[Hashable] = Counter()
        self._room: dict[Hashable, int] = {}
        self._chars = 0
        self._lock = threading.Lock()

    @property
    def is_idle(self) -> bool:
        return self._holder is None

    @property
    def has_replies_waiting(self) -> bool:
        return bool(self._resuming)

    def take(self, job: int, server: Hashable = None) -> Turn:
        """Waits for a turn. With a `server`, it opens a history that sends its requests there."""
        turn = Turn(self, job, server)
        with self._lock:
            bisect.insort(self._starting, turn, key=lambda each: each.job)
            self._grant()
        turn.granted.wait()
        return turn

    def set_room(self, server: Hashable, histories: int) -> None:
        with self._lock:
            self._room[server] = histories
            self._grant()

    def resume(self, turn: Turn) -> None:
        with self._lock:
            turn.granted.clear()
            self._resuming.append(turn)
            self._grant()
        turn.granted.wait()

    def release(self, turn: Turn | None, *, ended: bool = False, chars: int = 0) -> None:
        with self._lock:
            self._chars += chars
            if turn and ended:
                self._open[turn.server] -= 1
            if self._holder is turn:
                self._holder = None
            self._grant()

    def _grant(self) -> None:
        if self._holder:
            return
        if self._resuming:
            self._holder = self._resuming.popleft()
        elif turn := next(filter(self._may_start, self._starting), None):
            self._starting.remove(turn)
            self._open[turn.server] += 1
            self._holder = turn
        if self._holder:
            heartbeat.computing(self._holder.job, self._holder.thread)
            self._holder.granted.set()

    def _may_start(self, turn: Turn) -> bool:
        has_room = self._open[turn.server] < self._room.get(turn.server, _FIRST_ROOM)
        return turn.server is None or (has_room and self._chars < _MAX_WAITING_CHARS)
