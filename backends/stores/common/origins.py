"""Traces a model's sentence to what the model was shown, so that a deletion can remove it."""

from collections.abc import Iterable, Sequence

from memhorizon.backends.stores.common.batching import as_notes
from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.common.text import content_words
from memhorizon.core.episode import Event, Note

_TRACED_SHARE = 0.5  # of a sentence's words
_NO_SOURCE = "none"  # so that a made-up fact counts as a miss; one without sources would not be counted


def trace_record(fact: str, events: Sequence[Event], also_shown: Iterable[Note] = ()) -> Record:
    """Makes a record of a model's fact. It cites the event with most of its words, if that has half."""
    words = set(content_words(fact))

    def shared(event: Event) -> int:
        return len(words.intersection(content_words(f"{event.role or ''} {event.text}")))

    source = max(events, key=shared)
    cited = source.id if shared(source) >= _TRACED_SHARE * len(words) else _NO_SOURCE
    origins = tuple(each for each in trace_origins(fact, [*as_notes(events), *also_shown]) if each != cited)
    return Record(fact, (cited,), time=source.time, user=source.user, origins=origins)


def trace_origins(sentence: str, shown: Iterable[Note]) -> tuple[str, ...]:
    """Returns the sources of the few notes that supply the sentence's words, by a greedy set cover.

    A sentence that is mostly in the model's own words may come from any note, so it gets all the sources.
    """
    words = set(content_words(sentence))
    candidates = [(words.intersection(content_words(note.text)), note.sources) for note in shown]
    left, origins = set(words), list[str]()
    while candidates and (most := max(len(shared & left) for shared, _ in candidates)):
        # Of two notes that supply the same words, either may be the origin.
        best = next(shared & left for shared, _ in candidates if len(shared & left) == most)
        origins += [source for shared, sources in candidates if best <= shared for source in sources]
        left -= best
    if len(left) > (1 - _TRACED_SHARE) * len(words):
        origins = [source for _, sources in candidates for source in sources]
    return tuple(dict.fromkeys(origins))
