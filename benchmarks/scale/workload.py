"""A benchmark of short histories with one question each, whose requests all differ."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from memhorizon import (
    Benchmark,
    BenchmarkSetup,
    Episode,
    Event,
    Probes,
    Question,
    Sample,
    Shard,
    Tokenizer,
    Work,
)

_WORDS = "amber birch cedar delta ember fjord grove heron inlet juniper kelp larch".split()  # noqa: SIM905
_TOKENS = 300


def history(job: int, number: int) -> tuple[str, str, str]:
    """Returns the small talk, the fact and the question."""
    rng = random.Random(f"{job}/{number}")
    talk = " ".join(rng.choices(_WORDS, k=150))
    return (
        talk,
        f"Locker {job}-{number} holds the {rng.choice(_WORDS)}.",
        f"What is in locker {job}-{number}?",
    )


@dataclass(frozen=True)
class _Shard(Shard):
    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return map(self._play, range(self.work.histories))

    def _play(self, number: int) -> Episode:
        talk, fact, question = history(self.index, number)
        yield Event(talk, role="user")
        yield (evidence := Event(fact, "fact", role="user"))
        (answer,) = yield Probes((Question(question, role="user", evidence=(evidence,)),))
        name, correct = f"{self.index}/{number}", answer.text and fact.split()[-1] in answer.text
        correct = None if answer.text is None else bool(correct)
        return [Sample(track=self.track, sample_id=name, cluster=name, correct=correct, **answer.recorded())]


@dataclass
class Lockers(Benchmark):
    pooled = True

    shards_count: int = 20
    histories: int = 125

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        count = self.histories
        work = Work(_TOKENS * count, 0, count, 12 * count, longest_question=50, histories=count)
        return [_Shard("lockers", "plain", index, work) for index in range(self.shards_count)]
