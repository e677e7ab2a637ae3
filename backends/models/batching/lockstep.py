"""Runs many histories in one thread, each until it needs a model, and then all their requests as a batch.

Each history is a greenlet, so a store or a benchmark is plain blocking code. Only one runs at a time, in a
fixed order, so no timing includes another's work and a run is repeatable.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from greenlet import getcurrent, greenlet

from memhorizon.core.engine import Request
from memhorizon.core.meter import Unmetered

Requests = Sequence[Request[Any]]


@dataclass
class _Queue:
    """The requests that wait for one model."""

    execute: Callable[[Requests], None]
    waiting: dict[greenlet, Requests] = field(default_factory=dict)


class Lockstep(Unmetered):
    def __init__(self) -> None:
        self.seconds: dict[Hashable, float] = defaultdict(float)
        self._owners: dict[greenlet, Hashable] = {}
        self._queues: dict[Hashable, _Queue] = {}
        self._is_alone = False
        self._mode = _torch_mode()

    def run(self, histories: Sequence[tuple[Hashable, Callable[[], None]]]) -> None:
        """Runs each function to its end. Its owner's `seconds` get its time and its share of batches."""
        self._owners = {greenlet(function): owner for owner, function in histories}
        ready = deque(self._owners)
        try:
            while ready or self._queues:
                if not ready:
                    ready += self._run_batch()
                history, start = ready.popleft(), time.perf_counter()
                history.switch()
                self.seconds[self._owners[history]] += time.perf_counter() - start
        finally:
            started, self._owners, self._queues = self._owners, {}, {}
            for history in started:  # after an error, so that their stores are closed
                history.throw()

    def submit(self, model: Hashable, execute: Callable[[Requests], None], requests: Requests) -> None:
        """Returns once the requests have their results. Those for one `model` go to one call of `execute`."""
        history = getcurrent()
        # A store may call from a thread of its own, or in a mode of torch that the others must not inherit.
        if self._is_alone or history not in self._owners or _torch_mode() != self._mode:
            execute(requests)
            return
        self._queues.setdefault(model, _Queue(execute)).waiting[history] = requests
        assert history.parent is not None
        history.parent.switch()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Runs each request at once and on its own, so that it can be timed."""
        before, self._is_alone = self._is_alone, True
        try:
            yield
        finally:
            self._is_alone = before

    def _run_batch(self) -> list[greenlet]:
        """Stores' requests go first, so that all systems reach the reader together and share their stream."""

        def is_for_stores(model: Hashable) -> bool:
            return next(iter(self._queues[model].waiting.values()))[0].drafts

        queue, start = self._queues.pop(max(self._queues, key=is_for_stores)), time.perf_counter()
        queue.execute([request for requests in queue.waiting.values() for request in requests])
        sizes = {history: sum(map(_tokens, requests)) for history, requests in queue.waiting.items()}
        per_token = (time.perf_counter() - start) / sum(sizes.values())
        for history, size in sizes.items():
            self.seconds[self._owners[history]] += size * per_token
        return list(queue.waiting)


def _torch_mode() -> tuple[bool, ...]:
    autocast = map(torch.is_autocast_enabled, ("cpu", "cuda"))
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), *autocast


def _tokens(request: Request[Any]) -> int:
    return len(request.tokens) + sum(probe.length for probe in request.probes)
