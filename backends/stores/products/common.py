"""What the stores of products share: their tallies, their messages, and the tracing of their facts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from memhorizon.backends.stores.common.origins import trace_record
from memhorizon.backends.stores.common.records import Record
from memhorizon.core.episode import Event, Note
from memhorizon.core.errors import InputError, ServiceError, first_line
from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Services
from memhorizon.core.text.transcript import format_time

EMBEDDING_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass
class WriteCounts(Unmetered):
    """Tallies what a product's model wrote, so that a weak model is not mistaken for a weak product."""

    services: Services
    product: str
    writes: int = 0
    facts: int = 0

    def add(self, facts: Sequence[str]) -> None:
        self.writes += 1
        self.facts += len(facts)
        self.services.tally("writes")
        self.services.tally("empty writes", not facts)
        self.services.tally("facts written", len(facts))
        for fact in facts:
            self.services.log("add", fact)

    def close(self) -> None:
        if self.writes and not self.facts:
            self.services.tally(f"histories in which {self.product} wrote no fact", fault=True)


def as_message(event: Event) -> dict[str, str]:
    """Products know only the user and the assistant, so another speaker and the time go in the text."""
    speaker = f"{event.role}: " if event.role not in (None, "user", "assistant") else ""
    date = f"{format_time(event.time)} " if event.time else ""
    return {
        "role": "assistant" if event.role == "assistant" else "user",
        "content": date + speaker + event.text,
    }


def user_name(user: str | None) -> str:
    """Returns a name that any product takes. What is shared has one too, or it would match every user."""
    return "shared" if user is None else "0x" + user.encode(errors="replace").hex()


def trace_fact(fact: str, events: Sequence[Event], earlier: Sequence[Record]) -> Record:
    """Makes a record of a fact that a model wrote from these events, or from earlier facts that it saw."""
    said = [replace(event, text=as_message(event)["content"]) for event in events]
    known = [Event(each.text, each.sources[0], time=each.time, user=each.user) for each in earlier]
    record = trace_record(fact, said + known, [Note(e.text, e.sources + e.origins) for e in earlier])
    merged = (each for each in earlier if each.sources[0] in record.sources)
    sources = [*record.sources, *(source for each in merged for source in each.sources)]
    return replace(record, sources=tuple(dict.fromkeys(sources)))


@contextmanager
def own_errors(product: str) -> Iterator[None]:
    """Replaces a product's error, whose class the driver would have to import, with one of ours."""
    try:
        yield
    except (InputError, ServiceError):
        raise
    except Exception as error:
        raise ServiceError(f"{product} failed: {type(error).__name__}: {first_line(error)}") from None
