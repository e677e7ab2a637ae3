"""Traces a question's evidence: whether it was stored, retrieved and shown to the reader."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from statistics import fmean
from typing import get_args

from memhorizon.core.context import Context
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Clue, Event, EvidenceTrace, Note, Question, SentHistory, Slots
from memhorizon.core.reader import Prompt
from memhorizon.core.sample import Stage
from memhorizon.core.text.transcript import FormattedEvent, Transcript
from memhorizon.core.text.words import mentions, split_words
from memhorizon.tasks.runner.metered_stores import cited_ids

Presence = IntEnum("Presence", "NO MAYBE YES")
NO, MAYBE, YES = Presence
# The stage of a clue that the reader did not see, by its presence in the stores.
_UNSEEN_STAGE: dict[Presence, Stage] = {NO: "not_stored", MAYBE: "unknown", YES: "not_retrieved"}
_EDGE_CHARACTERS = 200  # that a sample keeps of each end of its window


@dataclass(frozen=True)
class Retrieval:
    """A question, and what the stores held and returned for it."""

    question: Question
    prompt: Prompt
    notes: Sequence[Note]
    contents: Sequence[Note] | None  # of the stores that list theirs, or None if none does
    all_listed: bool
    all_cite: bool  # False if a store's notes never name their sources
    events: int  # how many came before it
    probe: int  # its place in the memory log


class EvidenceTracer:
    """Locates clues in one history. Events and notes come with the benchmark's ids."""

    def __init__(self, tokenizer: Tokenizer, context: Context, window: int, *, is_recurrent: bool) -> None:
        self._in_view = context.in_view(window)
        self._remembers = context.remembers
        self._traceable = context.traceable and not (is_recurrent and context.evicts_keys)
        self._tokenizer = tokenizer
        self._transcript = Transcript()
        self._entries: list[FormattedEvent] = []
        self._indices: dict[str, int] = {}  # by event id
        self._token_counts: dict[int, int] = {}  # by index, for the events that were needed

    @property
    def events(self) -> int:
        return len(self._entries)

    def add(self, event: Event) -> None:
        self._indices[event.id] = len(self._entries)
        self._entries.append(self._transcript.entry(event))

    def trace(
        self, retrieval: Retrieval, slots: Slots | None = None, sent: SentHistory | None = None
    ) -> EvidenceTrace:
        """Returns how far the clues got.

        A context's `slots`, and what an endpoint was `sent`, are known only after the answer.
        """
        prompt_tokens, answer_tokens = retrieval.prompt.lengths(self._tokenizer)
        room = sys.maxsize if self._in_view is None else self._in_view - prompt_tokens
        if answer_tokens > room and not sent:
            return EvidenceTrace()  # the notes themselves overflowed the window
        slot_notes, recent = (slots.notes, slots.recent) if slots else ((), sys.maxsize)
        at_first, at_last = min(room, recent), min(room - answer_tokens, recent)
        if sent:
            at_first, at_last = sent.with_cut, sent.whole
        trace = self._trace_clues(retrieval, slot_notes, at_first, at_last)
        held = self._window_excerpt(retrieval.events, at_first) if self._remembers else ""
        return replace(trace, window_held=held)

    def _trace_clues(
        self, retrieval: Retrieval, slot_notes: Sequence[Note], at_first: int, at_last: int
    ) -> EvidenceTrace:
        question, notes, cited = retrieval.question, retrieval.notes, cited_ids(retrieval.notes)

        def in_history(clue: Clue) -> bool:
            return self._indices.get(clue.event.id, retrieval.events) < retrieval.events

        def in_window(clue: Clue) -> Presence:
            if not in_history(clue) or not self._remembers:
                return NO
            return self._in_window(clue, retrieval.events, at_first, at_last)

        def shown(clue: Clue) -> Presence:
            return max(in_window(clue), _in_notes(notes, clue), _in_slots(slot_notes, clue))

        def stage(clue: Clue) -> Stage:
            if (presence := shown(clue)) == YES:
                return "shown"
            if presence == MAYBE or not (in_history(clue) and retrieval.all_listed and self._traceable):
                return "unknown"
            return _UNSEEN_STAGE[_in_notes(retrieval.contents or (), clue)]

        outdated_shown = any(shown(clue) != NO for clue in question.outdated)
        if not (clues := question.clues):
            return EvidenceTrace(outdated_shown=outdated_shown)
        earliest = min(map(stage, clues), key=get_args(Stage).index)
        windowed = {NO: False, MAYBE: None, YES: True}[min(map(in_window, clues))]
        trace = EvidenceTrace(earliest, outdated_shown=outdated_shown, in_window=windowed)
        # Whether a recall counts must not depend on how it came out, or only the hits would be left.
        all_cite = retrieval.all_cite and all(note.sources for note in notes)
        if not all_cite or not all(in_history(clue) or clue.event.id in cited for clue in clues):
            return trace
        if not self._traceable:
            return replace(trace, f1=_f1(notes, clues))
        recall = fmean(
            in_window(clue) != NO or clue.event.id in cited or shown(clue) == YES for clue in clues
        )
        return replace(trace, recall=recall, f1=_f1(notes, clues))

    def _in_window(self, clue: Clue, events: int, at_first: int, at_last: int) -> Presence:
        """Returns whether the clue was in view, given the tokens in view at the answer's start and end."""
        if self._in_view is None:
            return YES
        index, tokens_after = self._indices[clue.event.id], 0
        for later in range(events - 1, index, -1):
            tokens_after += self._count_tokens(later)
            if tokens_after >= at_first:
                return NO
        return YES if tokens_after + self._count_tokens(index) <= at_last else MAYBE

    def _window_excerpt(self, events: int, room: int) -> str:
        """Returns both ends of the latest `room` tokens of the first `events` events."""
        first, oldest = 0 if self._in_view is None else events, ""
        while first and self._count_tokens(first - 1) <= room:
            first -= 1
            room -= self._count_tokens(first)
        if first and room:
            oldest = self._tokenizer.decode(self._tokenizer.encode(self._entries[first - 1].text)[-room:])
        texts = [oldest, *(entry.text for entry in self._entries[first:events])]
        if sum(map(len, texts)) <= 2 * _EDGE_CHARACTERS:
            return "".join(texts).strip()
        start = "".join(text[:_EDGE_CHARACTERS] for text in texts[:_EDGE_CHARACTERS])[:_EDGE_CHARACTERS]
        end = "".join(text[-_EDGE_CHARACTERS:] for text in texts[-_EDGE_CHARACTERS:])[-_EDGE_CHARACTERS:]
        return f"{start} […] {end}".strip()

    def _count_tokens(self, index: int) -> int:
        if index not in self._token_counts:
            self._token_counts[index] = len(self._entries[index].tokens(self._tokenizer))
        return self._token_counts[index]


def _f1(notes: Sequence[Note], clues: Sequence[Clue]) -> float:
    """Returns the F1 over events. An event that is cited without the words that matter is a miss."""
    uncut = cited_ids(notes)
    hits = {c.event.id for c in clues if _in_notes(notes, c) >= (MAYBE if c.event.id in uncut else YES)}
    retrieved = {source for note in notes for source in note.sources}
    return 2 * len(hits) / (len(retrieved) + len({clue.event.id for clue in clues}))


def _words(text: str) -> set[str]:
    return set(split_words(text))


def _in_slots(slots: Sequence[Note], clue: Clue) -> Presence:
    """Returns YES only if the slots hold all the event's words, since a lone value may be another's."""
    text = " ".join(note.text for note in slots if clue.event.id in note.sources)
    if text and _words(clue.event.text) <= _words(text):
        return YES
    return MAYBE if text and (clue.value is None or mentions(text, clue.value)) else NO


def _in_notes(notes: Sequence[Note], clue: Clue) -> Presence:
    """Looks for the clue's words, since a note that cites its event can be another sentence or a summary."""
    citing = " ".join(note.text for note in notes if clue.event.id in note.sources)
    unsourced = " ".join(note.text for note in notes if not any(note.sources))
    if unsourced and " ".join(clue.event.text.split()) in " ".join(unsourced.split()):
        return YES
    # A store may break a very long word, such as a link.
    words = {word for word in _words(clue.event.text) if len(word) < 40}
    complete = bool(words) and words <= _words(citing)
    if clue.value is None:
        partial = MAYBE if citing or unsourced else NO
        return YES if complete else partial
    # A value that is not in the text, such as the date, must be in the note all the same.
    if mentions(citing, clue.value) or (complete and mentions(clue.event.text, clue.value)):
        return YES
    return MAYBE if mentions(unsourced, clue.value) else NO
