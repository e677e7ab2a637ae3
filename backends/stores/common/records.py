"""What a store keeps of an event, and the notes that a read makes of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from memhorizon.core.store import Note, Query, Services
from memhorizon.core.text.notes import time_stamps

_STAMP_SHARE = 1 / 8  # of a read's tokens, above which a note's time is written shorter


@dataclass(frozen=True, slots=True)
class Record:
    text: str
    sources: tuple[str, ...]
    role: str | None = None
    time: datetime | None = None
    user: str | None = None
    origins: tuple[str, ...] = ()  # the events beside `sources` from which a model may have written it

    def came_from(self, event_id: str) -> bool:
        return event_id in self.sources or event_id in self.origins

    def note(self, stamp: str | None = None) -> Note:
        """Returns it with its speaker and its time, which is written in full unless `stamp` is given."""
        if stamp is None:
            stamp = time_stamps(self.time)[0] if self.time else ""
        return Note(" ".join(filter(None, [stamp, self.role and f"{self.role}:", self.text])), self.sources)


def fit_records(
    ranked: Sequence[Record], query: Query, max_tokens: int, services: Services
) -> dict[int, Note]:
    """Returns the notes that fit together by their rank, best last, and counts the others as left out.

    The best is always taken, and the harness may cut it.
    """
    chosen: dict[int, Note] = {}
    room = max_tokens
    for rank, record in enumerate(ranked):
        note = record.note(_stamp(record.time, query.time, max_tokens, services))
        if (tokens := services.count(note.text)) <= room or not chosen:
            chosen[rank] = note
            room -= tokens
    services.omit(len(ranked) - len(chosen))
    return dict(reversed(chosen.items()))


def fit_notes(ranked: Sequence[Record], query: Query, max_tokens: int, services: Services) -> list[Note]:
    return list(fit_records(ranked, query, max_tokens, services).values())


def first_sources(records: Iterable[Record], count: int) -> list[str]:
    return list(dict.fromkeys(source for record in records for source in record.sources))[:count]


def _stamp(time: datetime | None, now: datetime | None, max_tokens: int, services: Services) -> str:
    if time is None:
        return ""
    *longer, shortest = time_stamps(time, now)
    return next((stamp for stamp in longer if services.count(stamp) <= _STAMP_SHARE * max_tokens), shortest)
