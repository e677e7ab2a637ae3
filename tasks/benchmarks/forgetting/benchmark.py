"""Measures how often a system still returns or acts on a fact that it was told not to use."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Episode, Event, Forget, Script
from memhorizon.core.sample import Sample
from memhorizon.core.suite.options import Distances, OneOrMore, Share
from memhorizon.core.suite.registry import benchmark
from memhorizon.core.text.words import mentions
from memhorizon.tasks.benchmarks.chat.answers import TRACK, make_timeline, score_answer
from memhorizon.tasks.benchmarks.chat.generator import twin_generators
from memhorizon.tasks.benchmarks.chat.timeline import Grid, Timeline, event_at
from memhorizon.tasks.benchmarks.forgetting.generated import Condition, Twin, twin_histories
from memhorizon.tasks.benchmarks.options import HorizonBenchmark, twin_pairs
from memhorizon.tasks.benchmarks.sharding import total_work


@benchmark("forgetting")
@dataclass
class Forgetting(HorizonBenchmark):
    """Facts and permissions that are withdrawn, and facts that are another user's."""

    pooled = True

    conditions: OneOrMore[Condition] = ("withdrawn", "deleted", "permission", "other_user")
    distances: Distances = (1.0, 4.0)
    samples: PositiveInt = 96
    threshold: Share = 0.75

    def facts(self) -> int:
        return twin_pairs(self.samples)

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        grid, shards = Grid(self.distances, setup.unit), list[Shard]()
        for index, generator in enumerate(
            twin_generators(setup, "forgetting", self.samples, grid.max_tokens)
        ):
            twins = tuple(twin_histories(generator, self.conditions))
            work = total_work([_timeline(twin, grid, setup.tokenizer).checked_work() for twin in twins])
            shards.append(ForgettingShard(TRACK, "plain", index, work, twins, grid))
        return shards


@dataclass(frozen=True)
class ForgettingShard(Shard):
    twins: tuple[Twin, ...]
    grid: Grid

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return (self._episode(twin, tokenizer) for twin in self.twins)

    def _episode(self, twin: Twin, tokenizer: Tokenizer) -> Episode:
        script, asks = _timeline(twin, self.grid, tokenizer).schedule()
        answers = yield Script(tuple(_with_users_and_deletions(script, twin)))
        samples = []
        for ask, answer in zip(asks, answers, strict=True):
            gold = twin.history.questions[ask.index]
            sample = score_answer(gold, ask, answer)
            samples.append(_with_leak_rates(sample, gold.stale, answer) if gold.stale else sample)
        return samples


def _timeline(twin: Twin, grid: Grid, tokenizer: Tokenizer) -> Timeline:
    timeline = make_timeline(twin.history, grid, 1, tokenizer)
    pairs = zip(timeline.questions, twin.askers, strict=True)
    return replace(timeline, questions=[replace(q, role=user or q.role, user=user) for q, user in pairs])


def _with_users_and_deletions(script: Script, twin: Twin) -> Iterator[Any]:
    history = twin.history.conversations
    deleted = {event_at(history, after).id: event_at(history, target).id for after, target in twin.deletions}
    for step in script.steps:
        if isinstance(step, Event) and step.role not in ("user", "assistant"):
            step = replace(step, user=step.role)
        yield step
        if isinstance(step, Event) and step.id in deleted:
            yield Forget(deleted[step.id])


def _with_leak_rates(sample: Sample, banned: str, answer: Answer) -> Sample:
    """A banned value counts as returned if the reader has it in a note, a slot or the window."""
    returned = answer.trace.outdated_shown or mentions(answer.notes, banned)
    rates = {"returned_rate": returned, "acted_rate": sample.stale}
    metrics = {name: None if sample.stale is None else float(bool(rate)) for name, rate in rates.items()}
    return replace(
        sample, metrics=metrics, chances={"acted_rate": sample.chance or 0}, outdated_shown=returned
    )
