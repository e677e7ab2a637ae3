"""The short way to write a benchmark: one method that draws a history and its question."""

import random
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from memhorizon.core.benchmark import Benchmark, BenchmarkSetup, Shard
from memhorizon.core.errors import error_context, require
from memhorizon.core.suite.options import no_repeats
from memhorizon.tasks.benchmarks.chat.answers import TRACK, make_timeline
from memhorizon.tasks.benchmarks.chat.timeline import Grid
from memhorizon.tasks.benchmarks.longmemeval.shards import HistoryShard
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.datasets.history import Conversation, GoldQuestion, History, Message

_CASES_PER_SHARD = 16


@dataclass(frozen=True)
class Case:
    """One conversation, with a question about it and the right answer."""

    history: Sequence[str | tuple[str, str]]  # what the user says, or a role and what it says
    question: str
    answer: str
    options: Sequence[str] = ()  # without any, the answer is free and a scorer judges it
    evidence: Sequence[int] = ()  # the messages that the answer needs
    lead: str = ""  # the start of a local model's answer
    kind: str = ""  # cases of one kind get scores of their own


@dataclass(kw_only=True)
class CaseBenchmark(Benchmark):
    """Asks each case at its history's end, or at `distances` from its evidence, after small talk."""

    pooled = True

    samples: int = 48
    distances: tuple[float, ...] = ()
    max_tokens: int = 24

    @abstractmethod
    def case(self, rng: random.Random, number: int) -> Case:
        """Returns the case with this number. Draw only from `rng`, so that every run asks the same."""

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        # These are not constraints in the annotations, which a subclass that changes a default would lose.
        require(min(self.samples, self.max_tokens) > 0, "samples and max_tokens must be above 0")
        require(min(no_repeats(self.distances), default=1) > 0, "distances must be above 0")
        grid, shards = Grid(self.distances, setup.unit), list[Shard]()
        for index, numbers in enumerate(split_evenly(range(self.samples), _CASES_PER_SHARD)):
            histories, works = [], []
            for number in numbers:
                with error_context(f"case {number}"):
                    history = _history(self.case(random.Random(f"{setup.seed}/{number}"), number), number)
                    timeline = make_timeline(history, grid, self.max_tokens, setup.tokenizer)
                    works.append(timeline.checked_work())
                histories.append(history)
            work = total_work(works)
            shards.append(
                HistoryShard(TRACK, "plain", index, work, grid, self.max_tokens, histories=tuple(histories))
            )
        return shards


def _history(case: Case, number: int) -> History:
    answer, options = case.answer.strip(), no_repeats(tuple(option.strip() for option in case.options))
    require(not isinstance(case.history, str), "history is one text; give a list of messages")
    require(case.question.strip() and answer, "its question or its answer is empty")
    require(not options or answer in options, f"the answer {case.answer!r} is not an option")
    for index in case.evidence:
        require(0 <= index < len(case.history), f"evidence: the history has no message {index}")
    messages = (Message("user", turn) if isinstance(turn, str) else Message(*turn) for turn in case.history)
    evidence = tuple((0, index) for index in sorted(set(case.evidence)))
    gold = GoldQuestion(
        f"case/{number}",
        case.kind,
        case.question,
        None,
        answer,
        evidence=evidence,
        options=options,
        lead=case.lead,
    )
    return History((Conversation(None, tuple(messages)),), (gold,))
