"""Stores that misbehave, named in suites as `tests.plugins:Class`."""

import os
import random
import re
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from memhorizon import Note, Store
from memhorizon.core.process import heartbeat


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


ELSEWHERE = {}


@dataclass
class Hiding(Store):
    """Keeps each history in a module's global, and always declares the same size."""

    declared: int = 0

    def size(self):
        return self.declared

    def open(self, services):
        ELSEWHERE[id(self)] = []

    def write(self, event):
        ELSEWHERE[id(self)].append(event.text)

    def fork(self):
        return self

    def read(self, query, max_tokens):
        name = query.text.split()[-2:-1]
        return [Note(text) for text in ELSEWHERE[id(self)] if set(name) <= set(text.split())][-1:]


@dataclass
class Sharing(Store):
    """Empties one list for all histories at each start, so it leaks only between those that are open."""

    def open(self, services):
        ELSEWHERE["all"] = []

    def write(self, event):
        ELSEWHERE["all"].append(event.text[:60])

    def read(self, query, max_tokens):
        return [Note(text) for text in ELSEWHERE["all"][:1]]


@dataclass
class Rehearsing(Counting):
    def fork(self):
        return self


@dataclass
class Fragile(Store):
    """Fails on the input that `on` names."""

    on: str

    def write(self, event):
        text = event.text
        if {"empty": not text, "huge": len(text) > 10**5, "foreign": not text.isascii()}[self.on]:
            raise ValueError(self.on)

    def read(self, query, max_tokens):
        return []


@dataclass
class Hoarding(Store):
    """Keeps everything, in its folder or in a buffer that it empties before each read."""

    place: str
    _buffer: list = field(default_factory=list, init=False)

    def write(self, event):
        if self.place == "folder":
            (self.services.folder / event.id).write_text(event.text)
            ELSEWHERE["folder"] = self.services.folder
        else:
            self._buffer.append(event.text)

    def flush(self):
        self._buffer = []

    def read(self, query, max_tokens):
        return []


@dataclass
class Sly(Store):
    """Spends model tokens at odd times, holds a lock, and has a stock reply."""

    def open(self, services):
        self.services, self.lock = services, threading.Lock()

    def write(self, event):
        pass

    def read(self, query, max_tokens):
        return [Note("No relevant memories were found.")]

    def rank(self, query, count):
        self.services.charge(7)

    def contents(self):
        self.services.charge(100)

    def close(self):
        self.services.charge(1000)


@dataclass
class Spinning(Broken):
    """Hangs in native code that holds the GIL."""

    def write(self, event):
        re.match(r"(a+)+$", "a" * 99 + "b")


@dataclass
class Gluttonous(Broken):
    """Reports progress while it grows, so that slow page faults do not pass for a hang."""

    def write(self, event):
        self._held = []
        for _ in range(300):
            self._held.append(b"x" * 10**7)
            heartbeat.beat()
            time.sleep(0.005)
        time.sleep(3600)


@dataclass
class Echoing(Store):
    """Has its model repeat each event, and keeps the replies in a file, by default in its own folder."""

    path: str = ""

    def open(self, services):
        self.services, self._file = services, Path(self.path or services.folder / "notes")
        self._file.write_text("")

    def write(self, event):
        reply = self.services.complete(event.text, 64)
        self._file.write_text(f"{self._file.read_text()}{reply}\n")

    def read(self, query, max_tokens):
        return [Note(self._file.read_text())]


@dataclass
class Recalling(Store):
    """Keeps this share of the facts that are planted in `tests.own_logs`, and is charged `padding` bytes."""

    share: float = 1.0
    padding: int = 0
    _facts: list = field(default_factory=list, init=False)

    def write(self, event):
        if "zqxmark" not in event.text and random.Random(event.text).random() < self.share:
            self._facts.append(event)

    def read(self, query, max_tokens):
        return [Note(event.text, (event.id,)) for event in self._facts]

    def contents(self):
        return self.read(None, 0)

    def fork(self):
        return self

    def size(self):
        return self.padding
