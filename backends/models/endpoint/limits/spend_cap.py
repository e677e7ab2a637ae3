"""Keeps concurrent requests under a spend cap."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


class SpendCap:
    """Each request reserves its highest possible cost before it is sent, so the cap is never passed."""

    def __init__(self) -> None:
        self.spent = 0.0
        self.by_job: dict[str, float] = defaultdict(float)
        self.overrun = 0.0  # what a request may cost above its limits, as replies have shown
        self._reserved: list[float] = []
        self._has_seen_a_cost = False
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, limit: float | None, amount: float, margin: float = 0.0) -> Iterator[bool]:
        """Waits while other requests may yet free enough. Yields False if the money has run out.

        `margin` is a further cost that no reply has shown yet. Without room for it, a request goes alone.
        So does the first, since its reply may show a cost that no limit bounds.
        """

        def covers(margin: float) -> bool:
            most = self.spent + sum(self._reserved) + amount + max(margin, self.overrun)
            return most <= (math.inf if limit is None else limit)

        with self._changed:
            self._changed.wait_for(
                lambda: limit is None or not self._reserved or (self._has_seen_a_cost and covers(margin))
            )
            covered = covers(0)
            self._reserved.append(held := amount + max(margin, self.overrun) if covered else 0.0)
        try:
            yield covered
        finally:
            with self._changed:
                self._reserved.remove(held)
                self._changed.notify_all()

    def charge(self, job: str, cost: float, overrun: float = 0.0, *, from_reply: bool = False) -> None:
        with self._changed:
            self.spent += cost
            self.by_job[job] += cost
            self._has_seen_a_cost |= from_reply
            self.overrun = max(self.overrun, overrun)


@dataclass(frozen=True)
class Payer:
    """The job that a request is charged to, with its cap, and the journal in which that is recorded."""

    cap: SpendCap = field(default_factory=SpendCap)
    limit: float | None = None
    job: str = ""
    record: Callable[[str, Mapping[str, Any]], None] = lambda kind, fields: None
