"""The options of `agent`, and how they become shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Literal, get_args

from pydantic import PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard
from memhorizon.core.engine import Tokenizer
from memhorizon.core.errors import require
from memhorizon.core.suite.options import Distances, OneOrMore, Share
from memhorizon.core.suite.registry import benchmark
from memhorizon.tasks.benchmarks.agent.environments import Name, Pattern, environment
from memhorizon.tasks.benchmarks.agent.generated import TaskGenerator
from memhorizon.tasks.benchmarks.agent.rollout import TRACK, AgentShard, PlacedTask
from memhorizon.tasks.benchmarks.options import HorizonBenchmark, twin_pairs
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.benchmarks.trials import Trials

_PAIRS_PER_SHARD = 5
_TEST_SCENARIOS = 2  # of each pattern; the rest are for training
_MAX_DISTANCE = 200_000  # tokens; every step is a question, and stays in the sample
_MAX_TOKENS = 10**8  # of all tasks


@benchmark("agent")
@dataclass
class Agent(HorizonBenchmark):
    """Multi-step tasks whose last step needs a fact from an early one."""

    pooled = True

    environments: OneOrMore[Name] = ("terminal", "service")
    patterns: OneOrMore[Pattern] = field(default=get_args(Pattern))
    form: Literal["choice", "free"] = "choice"
    distances: Distances = (0.75, 2.0)
    samples: PositiveInt = 40  # tasks at each distance
    attempts: PositiveInt = 3  # at each step
    trials: Trials = 1  # of a whole task, until it passes
    counterfactual: bool = True
    threshold: Share = 0.75

    def facts(self) -> int:
        return twin_pairs(self.samples)

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        longest, shards = max(self.distances) * setup.unit, list[Shard]()
        require(longest <= _MAX_DISTANCE, f"a distance is over {_MAX_DISTANCE:,} tokens; shorten it")
        total = round(self.samples * sum(self.distances) * setup.unit)
        require(
            total <= _MAX_TOKENS,
            f"{self.samples:,} tasks at each of these distances take {total:,} tokens, and the limit is "
            f"{_MAX_TOKENS:,}; lower samples or distances",
        )
        for distance in self.distances:
            tokens = round(distance * setup.unit)
            generators = self.task_generators(setup.seed, setup.tokenizer)
            for pairs in split_evenly(range(self.facts()), _PAIRS_PER_SHARD):
                tasks = (task for each in islice(generators, len(pairs)) for task in each.twins(tokens))
                plays = tuple(
                    PlacedTask(t, distance, tokens, self.attempts, self.counterfactual) for t in tasks
                )
                work = replace(total_work([each.work(setup.tokenizer) for each in plays]), trials=self.trials)
                shards.append(AgentShard(TRACK, "plain", len(shards), work, plays))
        return shards

    def task_generators(
        self, seed: int, tokenizer: Tokenizer, *, training: bool = False
    ) -> Iterator[TaskGenerator]:
        """Yields a generator for each pattern in turn. With each cycle, a pattern changes its environment."""
        prefix, free = "training" if training else "", self.form == "free"
        for number in count():
            cycle, index = divmod(number, len(self.patterns))
            name = self.environments[(cycle + index) % len(self.environments)]
            pattern = self.patterns[index]
            scenarios = environment(name).scenarios[pattern]
            scenarios = scenarios[_TEST_SCENARIOS:] if training else scenarios[:_TEST_SCENARIOS]
            scenario = scenarios[cycle // len(self.environments) % len(scenarios)]
            yield TaskGenerator(f"{prefix}{seed}.{number}", name, pattern, scenario, tokenizer, free)
