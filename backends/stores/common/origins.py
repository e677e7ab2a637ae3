"""Traces a model's sentence to what the model was shown, so that a deletion can remove it."""

from collections.abc import Iterable, Sequence

from memhorizon.backends.stores.common.batching import as_notes
from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.common.text import content_words
from memhorizon.core.episode import Event, Note

_TRACED_SHARE = 0.5  # of a sentence's words
_JOINED_WORDS = 2
_NO_SOURCE = "none"  # so that a made-up fact counts as a miss; one without sources would not be counted


def trace_record(fact: str, events: Sequence[Event], also_shown: Iterable[Note] = ()) -> Record:
    """Makes a record of a model's fact, which cites the events that it joins."""
    said = with_words(events)
    words = set(content_words(fact))
    source, _ = max(said, key=lambda pair: len(words & pair[1]))
    cited = [event.id for event in cited_events(fact, said)] or [_NO_SOURCE]
    origins = (each for each in trace_origins(fact, [*as_notes(events), *also_shown]) if each not in cited)
    return Record(fact, (*dict.fromkeys(cited),), time=source.time, user=source.user, origins=(*origins,))


def with_words(events: Sequence[Event]) -> list[tuple[Event, set[str]]]:
    return [(event, set(content_words(f"{event.role or ''} {event.text}"))) for event in events]


def cited_events(fact: str, said: Sequence[tuple[Event, set[str]]]) -> list[Event]:
    """Returns the events that a fact joins, if they have half of its words.

    The first is the event with most of them. Any other must add several, which are half of its own.
    """
    words = set(content_words(fact))
    (source, first), *others = sorted(said, key=lambda pair: -len(words & pair[1]))
    cited, left = [source], words - first
    for event, own in others:
        if len(left & own) >= max(_JOINED_WORDS, _TRACED_SHARE * len(own)):
            cited, left = [*cited, event], left - own
    return [] if len(left) > (1 - _TRACED_SHARE) * len(words) else cited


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
