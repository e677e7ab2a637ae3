"""The base of the products that are sent a few messages at a time, and keep facts in a database."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from memhorizon.backends.stores.common.batching import as_notes
from memhorizon.backends.stores.common.records import Record, first_sources, fit_notes
from memhorizon.core.episode import Event
from memhorizon.core.store import Note, Query, Services, Store

FACTS_WRITTEN = "facts written"
FAILED_WRITES = "writes that the product gave up, since it could not use its model's reply"
NOTHING_WRITTEN = "histories of which the product stored no fact"


class MessageBatchStore(Store):
    """Sends the product up to `batch` messages of one user and one day. A search changes nothing."""

    k: int
    batch: int

    @abstractmethod
    def add(self, events: Sequence[Event]) -> Sequence[str] | None:
        """Returns the new facts, or None if the product could not use its model's reply."""

    @abstractmethod
    def search(self, query: Query, count: int) -> list[Record]:
        """Returns the best of the shared facts and the user's own, best first."""

    @abstractmethod
    def records(self) -> list[Record]:
        """Returns every fact that a search could find."""

    def open(self, services: Services) -> None:
        super().open(services)
        self._queue: list[Event] = []
        self._writes = self._facts = 0

    def write(self, event: Event) -> None:
        if self._queue and _user_and_day(self._queue[0]) != _user_and_day(event):
            self.end_conversation()
        if event.text.strip():
            self._queue.append(event)
        if len(self._queue) >= self.batch:
            self.end_conversation()

    def end_conversation(self) -> None:
        events, self._queue = self._queue, []
        if not events:
            return
        facts = self.add(events)
        self._writes += 1
        self._facts += len(facts or ())
        self.services.tally("writes")
        self.services.tally("empty writes", not facts)
        self.services.tally(FACTS_WRITTEN, len(facts or ()))
        if facts is None:
            self.services.tally(FAILED_WRITES, fault=True)
        for fact in facts or ():
            self.services.log("add", fact)

    def forget(self, event_id: str) -> None:
        self._queue = [event for event in self._queue if event.id != event_id]

    def fork(self) -> Self:
        return self

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        return fit_notes(self.search(query, self.k), query, max_tokens, self.services)

    def rank(self, query: Query, count: int) -> list[str]:
        return first_sources(self.search(query, count), count)

    def contents(self) -> list[Note]:
        return [record.note() for record in self.records()] + as_notes(self._queue)

    def close(self) -> None:
        if self._writes and not self._facts:
            self.services.tally(NOTHING_WRITTEN, fault=True)


def storable(text: str) -> str:
    """Replaces what a database's text cannot hold: NUL, and half of a surrogate pair."""
    return text.replace("\0", " ").encode(errors="replace").decode()


def _user_and_day(event: Event) -> object:
    return event.user, event.time and event.time.date()
