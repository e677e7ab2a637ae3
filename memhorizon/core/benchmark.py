"""A benchmark is a source of episodes, cut into shards that travel to workers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from memhorizon.core.episode import Episode

if TYPE_CHECKING:
    from memhorizon.core.reader import Tokenizer


@dataclass(frozen=True)
class Work:
    """The size of a shard, for estimates."""

    stream_tokens: int
    scored_tokens: int = 0
    questions: int = 0
    question_tokens: int = 0
    longest_question: int = 0


@dataclass(frozen=True)
class Setting:
    """What a benchmark may know when it builds its shards. Every system then gets the same ones."""

    tokenizer: "Tokenizer"
    unit: int  # tokens in one distance unit
    seed: int
    folder: Path  # where relative paths start
    sinks: int = 0  # how many of a history's first tokens some system never forgets


@dataclass(frozen=True)
class Shard(ABC):
    """Holds all the data that its episodes need, as JSON-like fields: they are hashed into the job's key."""

    track: str
    condition: str
    index: int
    work: Work

    @abstractmethod
    def episodes(self, tokenizer: "Tokenizer") -> Iterator[Episode]: ...


@dataclass(frozen=True)
class Thresholds:
    """Where horizons are drawn. They are applied to stored samples, so changing them reruns nothing."""

    accuracy: float = 0.75
    perplexity_ratio: float = 1.1


class Benchmark(ABC):
    """Subclass this as a dataclass: its fields are its options."""

    @abstractmethod
    def shards(self, setting: Setting) -> list[Shard]:
        """Raises InputError for anything that would stop an episode later."""

    def thresholds(self) -> Thresholds:
        return Thresholds()
