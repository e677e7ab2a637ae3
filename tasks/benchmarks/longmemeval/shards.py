"""Shards of histories. A file can be gigabytes, so its shards hold hashes until their job is sent."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from memhorizon.core.benchmark import Shard
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Episode
from memhorizon.tasks.benchmarks.chat.answers import TRACK, make_timeline, score_answer
from memhorizon.tasks.benchmarks.chat.timeline import Grid
from memhorizon.tasks.benchmarks.history_files import HistoryRef, load_histories
from memhorizon.tasks.benchmarks.longmemeval.retrieval import retrieval_episode
from memhorizon.tasks.datasets.formats import history_parser
from memhorizon.tasks.datasets.history import History
from memhorizon.tasks.datasets.io.json_records import read_records


@dataclass(frozen=True)
class HistoryShard(Shard):
    """Holds either `histories`, or `extracts` that refer to the records with these `numbers` in a file."""

    unhashed = ("path", "numbers")

    grid: Grid
    max_tokens: int
    ks: tuple[int, ...] = ()
    histories: tuple[History, ...] = ()
    extracts: tuple[HistoryRef, ...] = ()
    path: str = ""
    numbers: tuple[int, ...] = ()

    @property
    def in_order(self) -> bool:
        return bool(self.extracts)

    def loaded(self) -> "HistoryShard":
        if not self.extracts:
            return self
        found = load_histories(_HistoryFile(), Path(self.path), self.numbers, self.extracts)
        histories = tuple(History(each.conversations, each.questions) for each in found)
        return replace(self, histories=histories, extracts=(), path="", numbers=())

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        for history in self.loaded().histories:
            if self.track == TRACK:
                yield self._episode(history, tokenizer)
            else:
                yield retrieval_episode(history, self.track, self.ks)

    def _episode(self, history: History, tokenizer: Tokenizer) -> Episode:
        answers = yield from make_timeline(history, self.grid, self.max_tokens, tokenizer).run()
        return [score_answer(history.questions[ask.index], ask, answer) for ask, answer in answers]


@dataclass(frozen=True)
class _HistoryFile:
    def records(self, path: Path) -> Iterator[Callable[[], History]]:
        parse = history_parser(path).parse
        return (functools.partial(parse, place, record, Counter()) for place, record in read_records(path))
