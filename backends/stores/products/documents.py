"""The base of the products that take messages as dated documents, and keep their facts in a database."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby

from memhorizon.backends.stores.common.batching import BatchingStore
from memhorizon.backends.stores.common.records import Record, first_sources, fit_notes
from memhorizon.backends.stores.products.common import WriteCounts
from memhorizon.core.episode import Event
from memhorizon.core.store import Note, Query, Services

FAILED_WRITES = "writes that the product gave up, since it could not use its model's reply"
_UNDATED = datetime(2000, 1, 1, tzinfo=UTC)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


@dataclass(frozen=True)
class Document:
    """Messages of one user and one day."""

    number: int  # its place in the history, which it keeps when it is written again
    events: Sequence[Event]

    @property
    def user(self) -> str | None:
        return self.events[0].user

    @property
    def time(self) -> datetime:
        """A product orders facts by their times, and without one would go by this machine's clock.

        So each document has one, and no two the same. It is marked as UTC, so that it keeps its day.
        """
        if (time := self.events[0].time) is None:
            return _UNDATED + timedelta(minutes=self.number)
        return time.replace(tzinfo=UTC) + timedelta(microseconds=self.number)

    @property
    def text(self) -> str:
        return storable("\n".join(_speaker(event) + event.text for event in self.events))


class DocumentStore(BatchingStore):
    """Writes each batch as documents. A search changes nothing."""

    k: int

    @abstractmethod
    def add(self, document: Document) -> Sequence[str] | None:
        """Returns the new facts, or None if the product could not use its model's reply."""

    @abstractmethod
    def remove(self, number: int, user: str | None) -> str | None:
        """Deletes a document and its facts. Returns its text, or None if the product did not have it."""

    @abstractmethod
    def search(self, query: Query, count: int) -> list[Record]:
        """Returns the best of the shared facts and the user's own, best first."""

    @abstractmethod
    def records(self) -> list[Record]:
        """Returns every fact that a search could find."""

    def open(self, services: Services) -> None:
        super().open(services)
        self._counts = WriteCounts(services, type(self).__name__)
        # By document: each event without its text, which only the product keeps, and that text's length.
        self._spans: dict[int, list[tuple[Event, int]]] = {}

    def process(self, events: list[Event]) -> None:
        for _, of_one_day in groupby(events, lambda event: event.time and event.time.date()):
            stripped = [replace(event, text=event.text.strip()) for event in of_one_day]
            self._write(Document(self._counts.writes, stripped))

    def end_conversation(self) -> None:
        self.process_queue()

    def forget(self, event_id: str) -> None:
        """A product deletes whole documents, so their other messages are written again."""
        super().forget(event_id)
        rests = []
        for number, spans in list(self._spans.items()):
            if any(event.id == event_id for event, _ in spans):
                text = self.remove(number, spans[0][0].user)
                events = self.events_in(number, text) if text else []
                rests.append(Document(number, [event for event in events if event.id != event_id]))
                del self._spans[number]
        for rest in rests:  # only now, since a write may show the model earlier documents
            if rest.events:
                self._write(rest)

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        return fit_notes(self.search(query, self.k), query, max_tokens, self.services)

    def rank(self, query: Query, count: int) -> list[str]:
        return first_sources(self.search(query, count), count)

    def contents(self) -> list[Note]:
        return [record.note() for record in self.records()] + super().contents()

    def close(self) -> None:
        self._counts.close()

    def events_in(self, number: int, text: str) -> list[Event]:
        """Splits a document's text, as the product returns it, into its events."""
        events, start = [], 0
        for event, length in self._spans[number]:
            start += len(_speaker(event))
            events.append(replace(event, text=text[start : start + length]))
            start += length + len("\n")
        return events

    def _write(self, document: Document) -> None:
        spans = [(replace(event, text="", calls=()), len(event.text)) for event in document.events]
        self._spans[document.number] = spans
        facts = self.add(document)
        self._counts.add(facts or ())
        if facts is None:
            self.services.tally(FAILED_WRITES, fault=True)


def storable(text: str) -> str:
    """Replaces what a product would refuse or remove: control characters, and half of a surrogate pair.

    The length stays, so that a stored text can be split into its events again.
    """
    return _CONTROLS.sub(" ", text).encode(errors="replace").decode()


def _speaker(event: Event) -> str:
    return f"{event.role or 'user'}: "
