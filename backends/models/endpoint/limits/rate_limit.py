"""Limits on the requests and tokens that are sent in a minute."""

import math
from collections import deque
from dataclasses import dataclass

MINUTE = 60.0


@dataclass
class Entry:
    time: float
    tokens: int


class RateLimit:
    """No 60 seconds hold more than the limits. The caller holds a lock.

    Requests are also spread evenly, since hosted APIs enforce a minute's limit over shorter times.
    """

    def __init__(self, requests: int | None, tokens: int | None) -> None:
        self._requests, self._tokens = requests, tokens
        self._sent: deque[Entry] = deque()
        self._total = 0  # of the tokens in `_sent`
        self._usual = math.inf  # a running mean of what requests really took

    def delay(self, now: float, tokens: int) -> float:
        """Returns the seconds to wait before asking again. A request over the limit gets an empty minute."""
        while self._sent and self._sent[0].time <= now - MINUTE:
            self._total -= self._sent.popleft().tokens
        if not self._sent:
            return 0.0
        if self._tokens and self._total + tokens > self._tokens:
            return self._sent[0].time + MINUTE - now
        last = self._sent[-1]
        share = max(
            1 / self._requests if self._requests else 0,
            min(last.tokens, self._usual) / self._tokens if self._tokens else 0,
        )
        return max(0.0, last.time + min(1, share) * MINUTE - now)

    def add(self, now: float, tokens: int) -> Entry:
        """Counts a request at the most tokens that it can take."""
        self._sent.append(entry := Entry(now, tokens))
        self._total += tokens
        return entry

    def correct(self, entry: Entry, tokens: int) -> None:
        """Counts a request at the tokens that its reply reported."""
        if self._sent and entry.time >= self._sent[0].time:
            self._total += tokens - entry.tokens
        entry.tokens = tokens
        self._usual = tokens if self._usual == math.inf else 0.9 * self._usual + 0.1 * tokens
