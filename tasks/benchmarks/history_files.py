"""Plans shards from a file of histories without holding its text, and reads a shard's histories again."""

import functools
import hashlib
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

from memhorizon.core.benchmark import Shard, Work
from memhorizon.core.errors import InputError, require
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.datasets.history import GoldQuestion, History

_HISTORIES_PER_SHARD = 16
_SHORT_HISTORY = 4000  # tokens; a shorter one counts as a fraction of a history
_QUESTIONS_PER_SHARD = 256
_TOKENS_PER_SHARD = 3_000_000  # about 12 MB


@dataclass(frozen=True)
class HistoryRef:
    """The hash of a history in a file, and the ids of the questions to ask about it."""

    digest: str
    questions: tuple[str, ...]
    corrected: tuple[GoldQuestion, ...] = ()  # those among them that errata change


@dataclass(frozen=True)
class RecordSummary:
    number: int
    digest: str
    stream_tokens: int
    questions: dict[str, Work]  # by id
    corrected: tuple[GoldQuestion, ...] = ()

    @property
    def ref(self) -> HistoryRef:
        return HistoryRef(self.digest, tuple(self.questions), self.corrected)

    def select(self, ids: Iterable[str]) -> "RecordSummary":
        questions = {name: self.questions[name] for name in ids}
        corrected = tuple(question for question in self.corrected if question.id in questions)
        return replace(self, questions=questions, corrected=corrected)


def history_digest(history: History) -> str:
    return hashlib.sha256(repr(history).encode()).hexdigest()


def with_questions(records: Iterable[RecordSummary], chosen: set[str]) -> list[RecordSummary]:
    """Returns the records that have some of the chosen questions, with only those."""
    selected = (record.select(name for name in record.questions if name in chosen) for record in records)
    return [record for record in selected if record.questions]


def group_records(records: Iterable[RecordSummary]) -> Iterator[list[RecordSummary]]:
    """Yields the records of each shard. A record with very many questions is split over several."""
    group: list[RecordSummary] = []
    for record in records:
        if group and (
            sum(min(1, other.stream_tokens / _SHORT_HISTORY) for other in group) >= _HISTORIES_PER_SHARD
            or sum(len(other.questions) for other in (*group, record)) > _QUESTIONS_PER_SHARD
            or sum(other.stream_tokens for other in (*group, record)) > _TOKENS_PER_SHARD
        ):
            yield group
            group = []
        *parts, last = map(record.select, split_evenly(list(record.questions), _QUESTIONS_PER_SHARD))
        yield from ([part] for part in parts)
        group.append(last)
    yield group


def group_work(group: list[RecordSummary]) -> Work:
    asked = total_work([work for record in group for work in record.questions.values()])
    return replace(asked, stream_tokens=sum(record.stream_tokens for record in group), histories=len(group))


class HistorySource(Protocol):
    """A way to read a file. It must be hashable."""

    def records(self, path: Path) -> Iterator[Callable[[], History]]:
        """Yields a parser for each record, so that one which is passed over costs little."""


@dataclass(frozen=True, kw_only=True)
class FileShard(Shard):
    """Holds either `histories`, or `extracts` that refer to the records with these `numbers` at `path`.

    A file can be gigabytes, so its shards hold hashes until their job is sent.
    """

    unhashed = ("path", "numbers")

    histories: tuple[History, ...] = ()
    extracts: tuple[HistoryRef, ...] = ()
    path: str = ""
    numbers: tuple[int, ...] = ()

    @abstractmethod
    def read_histories(self) -> tuple[History, ...]:
        """Returns the histories that `extracts` refer to."""

    @property
    def in_order(self) -> bool:
        return bool(self.extracts)

    def referring_to(self, path: Path, group: list[RecordSummary]) -> Self:
        extracts, numbers = tuple(each.ref for each in group), tuple(each.number for each in group)
        return replace(self, extracts=extracts, path=str(path.resolve()), numbers=numbers)

    def loaded(self) -> Self:
        if not self.extracts:
            return self
        return replace(self, histories=self.read_histories(), extracts=(), path="", numbers=())


class _Cursor:
    """A position in a file. Jobs are sent in the file's order, so resuming from it reads the file once."""

    def __init__(self, file: tuple[HistorySource, Path, int, int]) -> None:
        self.file = file  # how it is read, and its path, modification time and size
        self.next = 0
        self._stream = file[0].records(file[1])

    def read(self, number: int) -> History | None:
        for parse in self._stream:
            self.next += 1
            if self.next > number:
                return parse()
        return None


# Workers that hold different models are at different places in one file.
_cursors: deque[_Cursor] = deque(maxlen=8)


@functools.lru_cache(maxsize=1)
def load_histories(
    source: HistorySource, path: Path, numbers: tuple[int, ...], refs: tuple[HistoryRef, ...]
) -> tuple[History, ...]:
    """Returns the records with these numbers, each with only the questions of its reference."""
    changed = f"{path} has changed since the run was planned; run it again"
    require(path.exists(), changed)
    file = source, path, path.stat().st_mtime_ns, path.stat().st_size
    if behind := [cursor for cursor in _cursors if cursor.file == file and cursor.next <= numbers[0]]:
        cursor = max(behind, key=lambda cursor: cursor.next)
        _cursors.remove(cursor)  # until it has read without error, since one that raises cannot go on
    else:
        cursor = _Cursor(file)
    histories = []
    for number, ref in zip(numbers, refs, strict=True):
        history = cursor.read(number)
        if history is None or history_digest(history) != ref.digest:
            raise InputError(changed)
        questions = {question.id: question for question in (*history.questions, *ref.corrected)}
        histories.append(replace(history, questions=tuple(questions[name] for name in ref.questions)))
    _cursors.append(cursor)
    return tuple(histories)
