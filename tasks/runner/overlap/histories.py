"""Plays a job's histories: in turn for a local model, and overlapping where they wait for an endpoint."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from memhorizon.core.context import Context
from memhorizon.core.episode import Event
from memhorizon.core.process.turns import Turn
from memhorizon.core.reader import Completion, Reader, Session
from memhorizon.core.tools import Tool

T = TypeVar("T")


def play_overlapping(count: int, play: Callable[[int, Turn], T], job: Turn, server: Hashable) -> list[T]:
    """Plays each history in a thread, once the server has room for it. After an error, no more start."""
    results: dict[int, T] = {}
    errors: list[BaseException] = []

    def run(index: int, turn: Turn) -> None:
        with turn.held():
            try:
                if not errors:
                    results[index] = play(index, turn)
            except BaseException as error:
                errors.append(error)

    with job.paused():
        threads: list[threading.Thread] = []
        while len(threads) < count and not errors:
            turn = job.turns.take(job.job, server)
            threads.append(threading.Thread(target=run, args=(len(threads), turn), daemon=True))
            threads[-1].start()
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(count)]


class DeferredReader(Reader):
    """A local reader for a history that overlaps others while its stores write through an endpoint.

    The history reaches the model only at its first question. From then until `stack` closes it has the
    device to itself, so there is one KV cache at a time.
    """

    def __init__(self, reader: Reader, device_lock: threading.Lock, turn: Turn, stack: ExitStack) -> None:
        self.tokenizer, self.device = reader.tokenizer, reader.device
        self._reader, self._device_lock, self._turn, self._stack = reader, device_lock, turn, stack
        self._has_device = False

    @property
    def is_recurrent(self) -> bool:
        return self._reader.is_recurrent

    def open(self, context: Context, window: int, system_prompt: str = "") -> Any:
        def open_now() -> Session:
            if not self._has_device:  # each trial of a task opens a session
                with self._turn.paused():
                    self._stack.enter_context(self._device_lock)
                self._has_device = True
            return self._reader.open(context, window, system_prompt)

        return _DeferredSession(open_now)

    def complete(self, *_: Any, **__: Any) -> Completion:
        raise TypeError("the stores of such a history have a memory model")


class _DeferredSession:
    def __init__(self, open_now: Callable[[], Session]) -> None:
        self._open_now = open_now
        self._session: Session | None = None
        self._buffered: list[Event | tuple[Tool, ...]] = []

    def pin(self, tools: tuple[Tool, ...]) -> None:
        self._pass_on([tools])

    def observe(self, event: Event) -> None:
        self._pass_on([event])

    def __getattr__(self, name: str) -> Any:
        if self._session is None:
            self._session, buffered, self._buffered = self._open_now(), self._buffered, []
            self._pass_on(buffered)
        return getattr(self._session, name)

    def _pass_on(self, steps: Sequence[Event | tuple[Tool, ...]]) -> None:
        for step in steps:
            if self._session is None:
                self._buffered.append(step)
            elif isinstance(step, Event):
                self._session.observe(step)
            else:
                self._session.pin(step)
