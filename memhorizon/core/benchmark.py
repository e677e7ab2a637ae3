"""A benchmark is a source of episodes, split into shards that are sent to workers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Episode

MAX_TRIALS = 20


@dataclass(frozen=True)
class Work:
    """The size of a shard, which decides its reference systems and its estimated time."""

    stream_tokens: int
    scored_tokens: int = 0  # of passages
    questions: int = 0
    question_tokens: int = 0
    longest_question: int = 0  # in tokens, with its answer
    histories: int = 1
    searches: int = 0
    trials: int = 1  # the most times that a task is tried; the other fields count the first


@dataclass(frozen=True)
class BenchmarkSetup:
    """What a benchmark may know when it builds its shards, which are the same for every system."""

    tokenizer: Tokenizer
    unit: int  # tokens in one distance unit
    seed: int
    folder: Path  # where relative paths start
    sinks: int = 0  # the most attention sinks that any system keeps
    local: bool = True  # False if the reader is an endpoint
    repairs: dict[str, dict[str, int]] = field(default_factory=dict)  # by file
    files: set[Path] = field(default_factory=set)  # the data files that were read
    skip: int = 0  # of a file's questions, how many earlier rounds of `pick` have drawn
    cache: dict[object, Any] = field(default_factory=dict)  # keeps a large file from one round to the next

    def report(self, path: Path, repairs: Mapping[str, int]) -> None:
        """Has the run record a data file's hash, and show the counts of what was repaired in it."""
        self.files.add(path)
        if counts := {name: count for name, count in repairs.items() if count}:
            self.repairs[path.name] = counts


@dataclass(frozen=True)
class Shard(ABC):
    """The data of one job's episodes. Subclass it with JSON-like fields, which the job's key hashes."""

    track: str
    condition: str
    index: int
    work: Work

    # Fields that say where the data is, and not what it is.
    unhashed: ClassVar[tuple[str, ...]] = ()

    @property
    def in_order(self) -> bool:
        """Whether the benchmark's shards load faster in order, as from one long file."""
        return False

    @property
    def hides_text(self) -> bool:
        """Whether its text, and what stores and models make of it, must stay out of results and errors."""
        return False

    def loaded(self) -> "Shard":
        """Returns the shard with its data. One from a large file may hold only a hash until then."""
        return self

    @abstractmethod
    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]: ...


@dataclass(frozen=True)
class Thresholds:
    """The scores that define a horizon. They apply to stored samples, so changing them reruns nothing."""

    accuracy: float = 0.75
    perplexity_ratio: float = 1.1


class Benchmark(ABC):
    """A source of shards. Subclass it as a dataclass, whose fields are its options."""

    pooled: ClassVar[bool] = False  # whether its scores are also given over all distances together
    needs_judge: ClassVar[bool] = False  # whether none of its answers can be scored without one
    scores_histories: ClassVar[bool] = False  # whether a whole history gets one score, and not each question

    @abstractmethod
    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        """Builds the shards, and raises InputError for anything that would stop an episode later."""

    def thresholds(self) -> Thresholds:
        return Thresholds()

    def facts(self) -> int | None:
        """Returns the number of independent facts behind a score, if each seed generates new ones.

        With this and an option `samples`, `detect` can size it, and `pick` and the night can draw more.
        """
        return None
