"""A benchmark whose jobs do next to nothing, for measuring what runs them."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memhorizon.core.benchmark import Benchmark, BenchmarkSetup, Shard, Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Episode, Event
from memhorizon.core.sample import Sample


@dataclass(frozen=True)
class _Shard(Shard):
    log: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only the worker unpickles a shard, when it begins the job."""
        vars(self).update(state)
        self._note_time()

    def _note_time(self) -> None:
        if self.index == 0:
            with Path(self.log).open("a", encoding="ascii") as file:
                print(time.time(), file=file)

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        self._note_time()
        yield self._play()

    def _play(self) -> Episode:
        yield Event("Nothing happens.")
        name = str(self.index)
        return [Sample(track=self.track, sample_id=name, cluster=name, distance=1, correct=True)]


@dataclass
class Trivial(Benchmark):
    jobs: int = 1000
    log: str = os.devnull  # gets the times at which the first job began, and had its model

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        return [_Shard("nothing", "plain", index, Work(4), self.log) for index in range(self.jobs)]
