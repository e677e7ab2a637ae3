"""Stores that misbehave, named in suites as `tests.plugins:Class`."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from memhorizon import Note, Store


@dataclass
class Everything(Store):
    """Returns all that it was told, newest first, and claims to take no room."""

    _events: list = field(default_factory=list, init=False)

    def write(self, event):
        self._events.append(event)

    def read(self, query, max_tokens):
        return [Note(event.text, (event.id,)) for event in reversed(self._events)]

    def size(self):
        return -(10**9)


@dataclass
class Counting(Store):
    """Says how often it has been read."""

    _reads: int = field(default=0, init=False)

    def write(self, event):
        pass

    def read(self, query, max_tokens):
        self._reads += 1
        return [Note(str(self._reads))]


@dataclass
class Talkative(Store):
    def write(self, event):
        self.services.complete(" the" * 3, 2)

    def read(self, query, max_tokens):
        self.services.complete(" the" * 7, 4)
        return []


@dataclass
class Broken(Store):
    def write(self, event):
        raise RuntimeError("<b>the index</b> is corrupt")

    def read(self, query, max_tokens):
        return []


@dataclass
class Fatal(Broken):
    def write(self, event):
        os.kill(os.getpid(), 9)


@dataclass
class Stuck(Store):
    """Says in a file that it has started, then never ends."""

    signal: str

    def write(self, event):
        Path(self.signal).write_text(str(os.getpid()))
        time.sleep(3600)

    def read(self, query, max_tokens):
        return []


@dataclass
class Lossy(Store):
    """Keeps what mentions `word`, returns all of it, and loses evidence at the stage that `fault` names."""

    word: str = ""
    fault: str = "none"
    _notes: list = field(default_factory=list, init=False)

    def write(self, event):
        if (
            self.word in event.text
            and self.fault != "drops"
            and not (self.fault == "keeps_first" and self._notes)
        ):
            text = "Something was said." if self.fault == "summarises" else event.text
            self._notes.append(Note(text, () if self.fault == "paraphrases" else (event.id,)))

    def read(self, query, max_tokens):
        if self.fault == "paraphrases":
            return [Note(" ".join(reversed(note.text.split()))) for note in self._notes]
        return [] if self.fault in ("hides", "opaque") else self._notes

    def contents(self):
        return None if self.fault == "opaque" else self._notes


@dataclass
class Greedy(Everything):
    """Ranks every event, oldest first and twice over, however few were asked for."""

    def rank(self, query, count):
        return [event.id for event in self._events for _ in range(2)]
