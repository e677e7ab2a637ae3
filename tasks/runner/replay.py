"""Keeps probes from changing a store: each reads a copy, or is undone by replaying the store's history.

A replay closes the store before it opens the next, so a store at a fixed path or port never runs twice.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import methodcaller
from typing import Any

from memhorizon.core.errors import require
from memhorizon.core.process import heartbeat
from memhorizon.core.store import Note, Store
from memhorizon.tasks.runner.services import MeteredServices
from memhorizon.tasks.runner.store_files import file_states

REPLAYS_UNCOPIED = "replays, since it cannot be copied"
REPLAYS_SHARED = "replays, since its copies share its state"
REPLAYS_FILES = "replays, since a read changed its files"
REPLAY_DIFFERS = "replays that left it with other contents (start empty in open, and seed random choices)"
MAX_PAID_AGAIN = 100_000  # tokens of a store's own model that the replays of one job may spend


class ReplayableStore:
    """A store, with the calls that made it what it is. Without `build`, it is never probed."""

    def __init__(self, store: Store, services: MeteredServices, build: Callable[[], Store] | None) -> None:
        self.store = store
        self.services = services
        self._copies_by_default = type(store).fork is Store.fork
        may_share = self._copies_by_default or type(store).shares_state is not Store.shares_state
        self._build = build if may_share else None
        self._calls: list[tuple[str, tuple[object, ...]]] = []
        self._changed_by_probe: str | None = None  # the tally for the replay that is due
        self._paid = 0  # tokens of its own model, whose replies cannot be recorded
        self._listed: Counter[object] | None = None  # the sources of its contents, since the last call
        self._is_open = False
        self._started = time.time()
        if self._build:
            services.start_recording()

    @property
    def awaits_replay(self) -> bool:
        """Whether a probe has changed it, and the last call before that was a flush."""
        return bool(self._changed_by_probe) and self._calls[-1][0] == "flush"

    def open(self) -> None:
        self.call("open", self.services)
        self._is_open = True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.store.close()

    def call(self, method: str, *arguments: object) -> Any:
        """Makes a call that is part of the history. `restore` comes first, outside of what is timed."""
        declared = self.services.declared_tokens
        result = methodcaller(method, *arguments)(self.store)
        self._paid += self.services.declared_tokens - declared
        if self._build:
            self._calls.append((method, arguments))
            self._listed = None
        return result

    def contents(self) -> list[Note] | None:
        self.restore()
        with self.services.in_mode("probe"):
            held = self.store.contents()
            notes = None if held is None else list(held)
        if self._build and notes is not None:
            self._listed = _count_sources(notes)
        return notes

    @contextmanager
    def probed(self) -> Iterator[Store]:
        """Yields the store that one probe reads, and notes whether that has to be undone."""
        self.restore()
        fork, reason = self.store.fork(), None
        if self._copies_by_default and fork is self.store:
            reason = REPLAYS_UNCOPIED
        elif self.store.shares_state():
            reason = REPLAYS_SHARED
        watches_files = self._copies_by_default and not reason
        files = file_states(self.store, self.services, self._started) if watches_files else None
        with self.services.in_mode("probe"):
            yield fork
        if watches_files and files != file_states(self.store, self.services, self._started):
            reason = REPLAYS_FILES
        self._changed_by_probe = reason

    def restore(self) -> None:
        """Undoes the last probe, if it may have changed the store. None of this is the system's cost."""
        if not (reason := self._changed_by_probe) or not self._build:
            return
        require(
            not self._paid or self.services.paid_again + self._paid <= MAX_PAID_AGAIN,
            f"{self.services.name} is replayed after each question, which would pay its own model for over "
            f"{MAX_PAID_AGAIN:,} tokens again in one job; define fork(), or have a service honour `probe`",
        )
        self._changed_by_probe = None
        self.services.tally(reason)
        with self.services.in_mode("replay"):
            self.close()
            self.services.close()
            self.store = self._build()
            for method, arguments in self._calls:
                methodcaller(method, *arguments)(self.store)
                self._is_open = True
                heartbeat.beat()
            differs = self._listed is not None and self._listed != _count_sources(self.store.contents() or ())
        if differs:
            self.services.tally(REPLAY_DIFFERS, fault=True)


def _count_sources(notes: Iterable[Note]) -> Counter[object]:
    """Leaves out the text, which may hold a random id or the time of writing."""
    return Counter(tuple(note.sources) for note in notes)
