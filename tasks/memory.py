"""A system's stores behind the meter: everything in and out of them passes through here."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import TYPE_CHECKING

from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.footprint import footprint
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Reader
from memhorizon.core.store import Note, Query, Services, Store

if TYPE_CHECKING:
    from torch import Tensor

    from memhorizon.backends.embedding import Embedder


def as_line(text: str) -> str:
    """A note as the reader sees it."""
    return text.strip() + "\n"


class CutNote(Note):
    """The start of a note. Its sources prove nothing, since the evidence may be in the part that went."""


def cited(notes: Sequence[Note]) -> frozenset[str]:
    return frozenset(source for note in notes if not isinstance(note, CutNote) for source in note.sources)


class MeteredServices(Services):
    def __init__(self, reader: Reader, embedder: "Embedder") -> None:
        self._reader = reader
        self._embedder = embedder
        self.model_tokens = 0
        self.embedded_tokens = 0

    def count(self, text: str) -> int:
        return len(self._reader.tokenizer.encode(as_line(text)))

    def embed(self, model: str, texts: Sequence[str]) -> "Tensor":
        vectors, tokens = self._embedder.embed(model, texts)
        self.embedded_tokens += tokens
        return vectors

    def complete(self, prompt: str, max_tokens: int) -> str:
        text = self._reader.complete(prompt, max_tokens)
        self.model_tokens += sum(len(self._reader.tokenizer.encode(part)) for part in (prompt, text))
        return text


class Memory:
    """The stores of one history."""

    def __init__(
        self, stores: Sequence[Store], reader: Reader, embedder: "Embedder", budget: Budget, meter: Meter
    ) -> None:
        self._stores = stores
        self._tokenizer = reader.tokenizer
        self._services = MeteredServices(reader, embedder)
        self._budget = budget
        self._meter = meter
        self._write_tokens = 0
        self._writes: list[float] = []  # the seconds of each since the stores were last settled
        self._upkeep = 0.0  # and of what the stores did for them afterwards
        self._settled = False
        meter.most_note_tokens = meter.most_note_tokens or 0
        with self._writing():
            for store in stores:
                store.open(self._services)
        self._upkeep = 0.0  # opening is no write's work

    def write(self, event: Event) -> None:
        if self._settled:
            self._count_writes()
        with self._writing(one_event=True):
            for store in self._stores:
                store.write(event)

    def end_conversation(self) -> None:
        with self._writing():
            for store in self._stores:
                store.end_conversation()

    def settle(self) -> None:
        """Has the stores finish their writing, then weighs them."""
        with self._writing():
            for store in self._stores:
                store.flush()
        self._settled = True
        # A store's own figure can only add to what the meter finds.
        size = sum(footprint(store) + max(0, store.size()) for store in self._stores)
        self._meter.external_bytes = max(self._meter.external_bytes, size)

    def read(self, query: Query, *, probe: bool) -> tuple[list[Note], float]:
        """Notes from each store in turn, cut to the budget, and the seconds that the stores took."""
        if not self._stores:
            return [], 0.0
        limit = self._budget.read_tokens
        notes: list[Note] = []
        stores = [store.fork() if probe else store for store in self._stores]
        spent, start = self._services.model_tokens, time.perf_counter()
        for store in stores:
            used = sum(self._services.count(note.text) for note in notes)
            room = max(0, (self._budget.window if limit is None else limit) - used)
            notes += [note for note in store.read(query, room) if note.text.strip()]
        seconds = time.perf_counter() - start

        kept = notes if limit is None else self._cut(notes, limit)
        meter = self._meter
        meter.read_seconds.append(seconds)
        meter.reads_cut += kept != notes
        meter.reads_with_notes += bool(kept)
        tokens = sum(self._services.count(note.text) for note in kept)
        meter.note_tokens += tokens
        meter.most_note_tokens = max(meter.most_note_tokens or 0, tokens)
        meter.read_model_tokens = max(meter.read_model_tokens, self._services.model_tokens - spent)
        return kept, seconds

    def contents(self) -> list[Note] | None:
        """All that the stores hold, or None if one of them does not say."""
        held = [store.contents() for store in self._stores]
        return (
            None if any(notes is None for notes in held) else [note for notes in held for note in notes or ()]
        )

    def rank(self, query: Query, count: int) -> list[str] | None:
        """The stores' rankings, taking from each in turn. Cut to `count`, whatever they return."""
        found = [store.fork().rank(query, count) for store in self._stores]
        if not (rankings := [ranking for ranking in found if ranking is not None]):
            return None
        merged = (name for row in zip_longest(*rankings) for name in row if name is not None)
        return list(dict.fromkeys(merged))[:count]

    def close(self, stream_tokens: int) -> None:
        self.settle()
        self._count_writes()
        self._meter.embedded_tokens += self._services.embedded_tokens
        self._meter.write_model_tokens += self._write_tokens
        self._meter.write_rate = max(self._meter.write_rate, self._write_tokens / max(1, stream_tokens))

    def _cut(self, notes: list[Note], room: int) -> list[Note]:
        kept: list[Note] = []
        for note in notes:
            if (cost := self._services.count(note.text)) > room:
                return kept + self._shortened(note, room)
            kept.append(note)
            room -= cost
        return kept

    def _shortened(self, note: Note, room: int) -> list[Note]:
        tokens = self._tokenizer.encode(note.text.strip())
        for length in range(room, 0, -1):
            text = self._tokenizer.decode(tokens[:length])
            if text.strip() and self._services.count(text) <= room:
                return [CutNote(text, note.sources)]
        return []

    def _count_writes(self) -> None:
        """Each bears its share of the upkeep, or a store that puts work off would seem to take no time."""
        self._meter.count_writes(own + self._upkeep / len(self._writes) for own in self._writes)
        self._writes, self._upkeep, self._settled = [], 0.0, False

    @contextmanager
    def _writing(self, *, one_event: bool = False) -> Iterator[None]:
        spent, start = self._services.model_tokens, time.perf_counter()
        yield
        if self._stores:
            seconds = time.perf_counter() - start
            self._meter.write_seconds += seconds
            if one_event:
                self._writes.append(seconds)
            else:
                self._upkeep += seconds
        self._write_tokens += self._services.model_tokens - spent
