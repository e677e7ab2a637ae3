"""Follows a question's evidence: was it kept, was it retrieved, and was it in front of the reader?"""

import re
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Literal, TypeAlias

from memhorizon.core.episode import Clue, Event, Question, Trail
from memhorizon.core.reader import Prompt, Tokenizer
from memhorizon.core.sample import Stage
from memhorizon.core.sentences import whole
from memhorizon.core.store import Note
from memhorizon.core.transcript import Transcript
from memhorizon.tasks.memory import cited

_Found: TypeAlias = Literal["yes", "maybe", "no"]
_EARLIEST_FIRST: tuple[Stage, ...] = ("not_stored", "not_retrieved", "unknown", "shown")


class Tracer:
    """One history. Events and notes come with the benchmark's ids."""

    def __init__(self, tokenizer: Tokenizer, in_view: int | None, *, remembers: bool) -> None:
        self._tokenizer = tokenizer
        self._in_view = in_view
        self._remembers = remembers
        self._transcript = Transcript()
        self._texts: list[str] = []
        self._places: dict[str, int] = {}
        self._lengths: dict[int, int] = {}

    def add(self, event: Event) -> None:
        self._places[event.id] = len(self._texts)
        self._texts.append(self._transcript.add(event))

    def follow(
        self,
        question: Question,
        prompt: Prompt,
        notes: Sequence[Note],
        contents: Callable[[], Sequence[Note] | None],
    ) -> Trail:
        """`contents` gives all that the stores hold, or None if they do not say."""
        if not question.clues:
            return Trail()
        asked, answer = prompt.lengths(self._tokenizer)
        if self._in_view is not None and asked + answer > self._in_view:
            return Trail()  # the notes themselves overflowed the window

        def shown(clue: Clue) -> _Found:
            found = {self._in_window(clue, asked, answer), _holds(notes, clue)}
            return "yes" if "yes" in found else "maybe" if "maybe" in found else "no"

        def stage(clue: Clue) -> Stage:
            if (found := shown(clue)) != "no" or clue.event.id not in self._places:
                return "shown" if found == "yes" else "unknown"
            kept = "maybe" if (held := contents()) is None else _holds(held, clue)
            return "not_retrieved" if kept == "yes" else "not_stored" if kept == "no" else "unknown"

        def recalled(clue: Clue) -> bool:
            in_window = self._in_window(clue, asked, answer) != "no"
            return in_window or clue.event.id in cited(notes) or _holds(notes, clue) == "yes"

        # Whether a recall counts must not depend on how it came out, or only the hits would be left.
        traceable = all(n.sources for n in notes) and all(
            clue.event.id in self._places or clue.event.id in cited(notes) for clue in question.clues
        )
        return Trail(
            min(map(stage, question.clues), key=_EARLIEST_FIRST.index),
            fmean(map(recalled, question.clues)) if traceable else None,
            any(shown(clue) != "no" for clue in question.outdated),
        )

    def _in_window(self, clue: Clue, asked: int, answer: int) -> _Found:
        """It is "yes" only if the whole event stays in view to the answer's last token."""
        place = self._places.get(clue.event.id)
        if place is None or not self._remembers:
            return "no"
        if self._in_view is None:
            return "yes"
        room = self._in_view - asked
        for later in range(len(self._texts) - 1, place, -1):
            if (room := room - self._length(later)) <= 0:
                return "no"
        return "yes" if self._length(place) + answer <= room else "maybe"

    def _length(self, place: int) -> int:
        if place not in self._lengths:
            self._lengths[place] = len(self._tokenizer.encode(self._texts[place]))
        return self._lengths[place]


def _holds(notes: Sequence[Note], clue: Clue) -> _Found:
    """Citing an event is not enough: a note can be another sentence of it, or a summary without the value."""
    citing = " ".join(note.text for note in notes if clue.event.id in note.sources)
    unsourced = " ".join(note.text for note in notes if not note.sources)
    if unsourced and " ".join(clue.event.text.split()) in " ".join(unsourced.split()):
        return "yes"
    # A store may break a very long word, such as a link.
    words = {word for word in re.findall(r"\w+", clue.event.text) if len(word) < 40}
    complete = bool(words) and words <= set(re.findall(r"\w+", citing))
    if clue.value is None:
        return "yes" if complete else "maybe" if citing or unsourced else "no"
    value = whole(clue.value)
    # A value that is not in the text, such as the date, must be in the note all the same.
    if value.search(citing) or (complete and value.search(clue.event.text)):
        return "yes"
    return "maybe" if value.search(unsourced) else "no"
