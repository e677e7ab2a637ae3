"""A shard of `logs` holds its own excerpts, so no worker needs the file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from memhorizon.core.benchmark import Shard
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Episode
from memhorizon.tasks.benchmarks.chat.answers import score_answer
from memhorizon.tasks.benchmarks.chat.timeline import Grid
from memhorizon.tasks.benchmarks.logs.timeline import LogTimeline
from memhorizon.tasks.datasets.history import History


@dataclass(frozen=True)
class LogShard(Shard):
    grid: Grid
    histories: tuple[History, ...]
    store_text: bool

    @property
    def hides_text(self) -> bool:
        return not self.store_text

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return (self._episode(history, tokenizer) for history in self.histories)

    def _episode(self, history: History, tokenizer: Tokenizer) -> Episode:
        answers = yield from LogTimeline.of(history, self.grid, tokenizer).run()
        samples = (score_answer(history.questions[ask.index], ask, answer) for ask, answer in answers)
        return [replace(sample, condition=self.condition) for sample in samples]
