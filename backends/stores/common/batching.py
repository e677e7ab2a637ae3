"""The base of the stores that have a model process the history in batches."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from memhorizon.backends.stores.common.text import split_if_long
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event, Note
from memhorizon.core.errors import require
from memhorizon.core.store import Services, Store
from memhorizon.core.text.notes import quote_event
from memhorizon.core.text.transcript import Transcript

_MAX_CHUNK_CHARS = 2000  # so that one huge event cannot overflow a model's context


class BatchingStore(Store):
    """Queues events, and calls `process` for each `every` tokens. Reads never empty the queue."""

    write_cost: ClassVar[float] = 8
    every: int | None  # W/2 by default, so that no queued event has left the window

    @abstractmethod
    def process(self, events: list[Event]) -> None:
        """Takes events that all have the same user, so that no prompt mixes two users' facts."""

    def check(self, budget: Budget) -> None:
        check_may_write(budget)

    def open(self, services: Services) -> None:
        super().open(services)
        self._queue: list[tuple[Event, int]] = []  # each with its tokens

    def write(self, event: Event) -> None:
        every = self.every or self.services.budget.window // 2
        chunks = split_if_long(event.text, _MAX_CHUNK_CHARS)
        for text in filter(str.strip, chunks):
            self._queue.append((replace(event, text=text), self.services.count(f"{event.role or ''} {text}")))
            # A long event has left the window anyway, so it is processed in fewer calls.
            self.process_queue(every if len(chunks) == 1 else max(every, 1024))
        self.process_queue(every)

    def process_queue(self, min_tokens: int = 0) -> None:
        if self._queue and sum(tokens for _, tokens in self._queue) >= min_tokens:
            batch, self._queue = [event for event, _ in self._queue], []
            for user in dict.fromkeys(event.user for event in batch):
                self.process([event for event in batch if event.user == user])

    def forget(self, event_id: str) -> None:
        self._queue = [pair for pair in self._queue if pair[0].id != event_id]

    def fork(self) -> Self:
        return self

    def contents(self) -> list[Note]:
        return as_notes([event for event, _ in self._queue])


def check_may_write(budget: Budget) -> None:
    require(budget.write_tokens != 0, "it writes with a model, and write_tokens is 0; raise write_tokens")


def as_notes(events: Sequence[Event]) -> list[Note]:
    return [Note(quote_event(event), (event.id,)) for event in events]


def format_events(events: list[Event]) -> str:
    return "\n".join(line.strip() for line in map(Transcript().add, events))
