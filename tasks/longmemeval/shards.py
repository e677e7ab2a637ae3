"""Shards of histories. Those of a file hold hashes until their job is sent, since a file can be gigabytes."""

import hashlib
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from memhorizon.core.benchmark import Shard
from memhorizon.core.episode import Episode
from memhorizon.core.errors import InputError, at, require
from memhorizon.core.reader import Tokenizer
from memhorizon.tasks.chat.timeline import Grid
from memhorizon.tasks.data.files import READERS, format_of
from memhorizon.tasks.data.history import History
from memhorizon.tasks.data.records import records
from memhorizon.tasks.longmemeval.answers import TRACK, answers_episode
from memhorizon.tasks.longmemeval.official import retrieval_episode


@dataclass(frozen=True)
class Extract:
    """A history of a file, with some of its questions."""

    digest: str
    questions: tuple[str, ...]


@dataclass(frozen=True)
class HistoryShard(Shard):
    unhashed: ClassVar[tuple[str, ...]] = ("path", "numbers")

    grid: Grid
    max_tokens: int
    ks: tuple[int, ...] = ()
    histories: tuple[History, ...] = ()
    extracts: tuple[Extract, ...] = ()
    path: str = ""
    numbers: tuple[int, ...] = ()  # the extracts' records in the file

    def loaded(self) -> "HistoryShard":
        if not self.extracts:
            return self
        found = _cursor.fetch(self.path, dict(zip(self.numbers, self.extracts, strict=True)))
        return replace(self, histories=found, extracts=(), path="", numbers=())

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        for history in self.loaded().histories:
            if self.track == TRACK:
                yield answers_episode(history, self.grid, self.max_tokens, tokenizer)
            else:
                yield retrieval_episode(
                    history, "turn" if self.track == "turn_retrieval" else "session", self.ks
                )


def digest_of(history: History) -> str:
    return hashlib.sha256(repr(history).encode()).hexdigest()


class _Cursor:
    """Jobs are sent in the file's order, so reading on from the last shard reads the file once."""

    def __init__(self) -> None:
        self._stream: Generator[tuple[str, dict[str, Any]]] | None = None
        self._file: object = None
        self._next = 0
        self._latest: tuple[dict[int, Extract], tuple[History, ...]] = ({}, ())

    def fetch(self, path: str, wanted: dict[int, Extract]) -> tuple[History, ...]:
        if wanted != self._latest[0]:
            self._latest = {}, ()  # frees the last shard first
            self._latest = wanted, tuple(self._read(Path(path), *entry) for entry in wanted.items())
        return self._latest[1]

    def _read(self, path: Path, number: int, extract: Extract) -> History:
        changed = f"{path} has changed since the run was planned; run it again"
        require(path.is_file(), changed)
        file = path, path.stat().st_mtime_ns, path.stat().st_size
        stream, self._stream = self._stream, None  # one that raised cannot go on
        if stream is None or file != self._file or number < self._next:
            stream, self._file, self._next = records(path), file, 0
            self._reader = READERS.get(format_of(path))
        for place, record in stream:
            self._next += 1
            if self._next > number and self._reader:
                with at(place):
                    history = self._reader(record, Counter())
                require(digest_of(history) == extract.digest, changed)
                self._stream = stream
                return replace(
                    history, questions=tuple(q for q in history.questions if q.id in extract.questions)
                )
        raise InputError(changed)


_cursor = _Cursor()
