"""Shards of histories, whose questions are asked with our own prompts or used as searches."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Episode
from memhorizon.tasks.benchmarks.chat.answers import TRACK, make_timeline, score_answer
from memhorizon.tasks.benchmarks.chat.timeline import Grid
from memhorizon.tasks.benchmarks.history_files import FileShard, load_histories
from memhorizon.tasks.benchmarks.longmemeval.retrieval import retrieval_episode
from memhorizon.tasks.datasets.formats import history_parser
from memhorizon.tasks.datasets.history import History
from memhorizon.tasks.datasets.io.json_records import read_records


@dataclass(frozen=True)
class HistoryShard(FileShard):
    grid: Grid
    max_tokens: int
    ks: tuple[int, ...] = ()

    def read_histories(self) -> tuple[History, ...]:
        found = load_histories(_HistoryFile(), Path(self.path), self.numbers, self.extracts)
        return tuple(History(each.conversations, each.questions) for each in found)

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
