"""Finds how many requests a server should be sent at once, from its latency and its overload errors."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

START = 4
_SATURATED = 0.75  # of the limit; a request sent under less load says nothing about the limit
# Throughput must follow the limit by this power for the higher of two levels to be kept: 15% for twice.
_MIN_RESPONSE, _CLEAR_RESPONSE = 0.2, 0.75  # the second needs fewer replies
_FEW_REPLIES, _ENOUGH_REPLIES = 4, 24  # the least for a clear gain, and for any other decision
_FIRST_WAIT, _LONGEST_WAIT = 8, 64  # rounds of requests between two trials
_REMEMBERED = 2048  # replies


class _Timing(NamedTuple):
    size: tuple[int, int]  # latency depends on the tokens read and written, so only like sizes are compared
    load: int
    seconds: float


class AdaptiveLimit:
    """Doubles the limit while that raises throughput, and later tries twice and half of it in turn.

    By Little's law, throughput is load over latency. Latency alone would stop too early on a server that
    batches, where it rises with the load while throughput rises faster. The caller holds a lock.
    """

    def __init__(self, ceiling: int, timeout: float, start: int = 0) -> None:
        self.limit = self.settled = min(start or START, ceiling)  # they differ during a trial
        self.has_found_limit = False  # a higher level was tried or refused
        self.period = 0  # it changes with the limit, and a reply counts only in the period that sent it
        self._ceiling, self._timeout = ceiling, timeout
        self._at_settled: deque[_Timing] = deque(maxlen=_REMEMBERED)
        self._on_trial: list[_Timing] = []
        self._until_trial = _FEW_REPLIES  # replies
        self._wait = _FIRST_WAIT
        self._tries_higher = True
        self._step = 2.0
        self._before_trial = self.settled

    def answered(self, period: int, load: int, seconds: float, read: int, written: int) -> None:
        """Takes a reply: the requests in flight when it was sent, its latency, and its uncached tokens."""
        if period != self.period or load < _SATURATED * self.limit:
            return
        timing = _Timing((read.bit_length(), written.bit_length()), load, max(seconds, 1e-6))
        if self.limit == self.settled:
            self._at_settled.append(timing)
            self._until_trial -= 1
            if self._until_trial <= 0:
                self._start_trial()
            return
        self._on_trial.append(timing)
        if len(self._on_trial) % max(_FEW_REPLIES, self.limit // 4) == 0:
            self._judge_trial()

    def refused(self, accepted: int) -> None:
        """Takes a 429 or a 503. `accepted` is the number of other requests in flight.

        Under a limit by the minute, each further request is refused too, and so the limit falls to 1.
        """
        if self.limit > self.settled:
            self._schedule_trial(higher=True)
        self._lower_to(accepted)

    def timed_out(self, period: int) -> None:
        if period == self.period:
            self._lower_to(self.limit // 2)

    def _lower_to(self, limit: int) -> None:
        self._move_to(max(1, min(self.limit, limit)))
        self.settled = self.limit
        self.has_found_limit = True
        self._at_settled.clear()
        self._step = 1.25  # a trial that is refused again should cause few errors
        if (
            self.limit < _SATURATED * self._before_trial
        ):  # what the server took before, it may soon take again
            self._step, self._wait = 2, _FIRST_WAIT
            self._tries_higher, self._until_trial = True, 2 * max(_FEW_REPLIES, self.limit)

    def _start_trial(self) -> None:
        self._before_trial = self.settled
        slowest = max(timing.seconds for timing in self._at_settled)
        if self._tries_higher and self.settled < self._ceiling and 4 * slowest < self._timeout:
            self._move_to(min(self._ceiling, math.ceil(self._step * self.settled)))
        elif not self._tries_higher and self.settled > 1:
            self._move_to(self.settled // 2)
        else:
            self._schedule_trial(higher=not self._tries_higher)

    def _judge_trial(self) -> None:
        gain = _gain(self._at_settled, self._on_trial)
        ratio = self.limit / self.settled
        is_clear = self._tries_higher and (gain or 0) >= ratio**_CLEAR_RESPONSE
        if not is_clear and len(self._on_trial) < max(_ENOUGH_REPLIES, self.limit):
            return
        if gain is None:  # nothing to compare, so the settled level is measured further
            self._until_trial = max(_ENOUGH_REPLIES, self.settled)
        elif gain >= ratio**_MIN_RESPONSE:
            self.settled, self._wait, self._step = self.limit, _FIRST_WAIT, 2
            self._at_settled, self._on_trial = deque(self._on_trial, _REMEMBERED), []
            self._start_trial()
            return
        else:
            self.has_found_limit |= self._tries_higher
            self._schedule_trial(higher=not self._tries_higher)
        self._move_to(self.settled)

    def _schedule_trial(self, *, higher: bool) -> None:
        self._wait = min(_LONGEST_WAIT, 2 * self._wait)
        self._tries_higher, self._until_trial = higher, self._wait * max(_FEW_REPLIES, self.settled)

    def _move_to(self, limit: int) -> None:
        self.limit, self.period, self._on_trial = limit, self.period + 1, []


def _gain(before: Sequence[_Timing], now: Sequence[_Timing]) -> float | None:
    """Returns the ratio of two throughputs, or None if too few replies are alike in size."""
    by_size = defaultdict(list)
    for timing in before:
        by_size[timing.size].append(timing.seconds)
    usual = {size: fmean(seconds) for size, seconds in by_size.items()}
    if len(alike := [timing for timing in now if timing.size in usual]) < _FEW_REPLIES:
        return None
    slowdown = sum(timing.seconds for timing in alike) / sum(usual[timing.size] for timing in alike)
    return fmean(timing.load for timing in alike) / fmean(timing.load for timing in before) / slowdown
