"""The options of `tau2`, and how they become shards."""

import random
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, TypeAlias, get_args

from pydantic import PositiveInt

from memhorizon.core.benchmark import Benchmark, BenchmarkSetup, Shard, Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Question
from memhorizon.core.errors import InputError, error_context, require
from memhorizon.core.reader import chat_format_of
from memhorizon.core.run.versions import digest
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.options import Component, OneOrMore
from memhorizon.core.suite.registry import benchmark
from memhorizon.core.suite.schema import parse_judge
from memhorizon.core.text.transcript import build_prompt
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.benchmarks.tau2.package import Domain, load_domain, package_version
from memhorizon.tasks.benchmarks.tau2.rollout import AFTER_LONG_MESSAGE, Limits, Tau2Shard
from memhorizon.tasks.benchmarks.tau2.simulation import gold_actions
from memhorizon.tasks.benchmarks.trials import Trials

DomainName: TypeAlias = Literal["airline", "retail", "telecom"]
_TASKS_PER_SHARD = 10
# Guesses for the estimate of time: the agent's steps besides one for each gold action, and a step's tokens.
_OTHER_STEPS, _STEP_TOKENS = 8, 300


@benchmark("tau2")
@dataclass
class Tau2(Benchmark):
    """τ²-bench: the reader follows a policy and calls tools to serve a simulated user."""

    scores_histories: ClassVar[bool] = True

    user: dict[str, Any] | None = None  # the endpoint that plays the user; it is required
    domains: OneOrMore[DomainName] = field(default=get_args(DomainName))
    split: Literal["base", "train", "test"] = "base"
    samples: PositiveInt | None = None  # tasks in each domain, drawn by the seed; by default all
    max_steps: PositiveInt = 200  # messages of the agent, the user and the tools
    max_errors: PositiveInt = 10  # failed tool calls
    max_tokens: PositiveInt = 512  # of a local reader's reply
    message_tokens: PositiveInt = 1024  # the longest message that is sure to be in the window when it is new
    trials: Trials = 1  # of a whole task, until it passes

    def __post_init__(self) -> None:
        if self.user is not None:
            self._user_model()

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        user, shards = self._user_model(), list[Shard]()
        limits = Limits(self.max_steps, self.max_errors, self.max_tokens, self.message_tokens)
        shared = limits, package_version(), user.build(), digest(user.key_options)
        for domain in map(load_domain, dict.fromkeys(self.domains)):
            if chat := chat_format_of(setup.tokenizer):
                for tool in domain.tools:
                    chat.check_tool(tool)
            for index, ids in enumerate(split_evenly(self._task_ids(domain, setup.seed), _TASKS_PER_SHARD)):
                work = total_work([self._work(domain, each, setup.tokenizer) for each in ids])
                work = replace(work, trials=self.trials)
                shards.append(Tau2Shard(domain.name, "plain", index, work, tuple(ids), *shared))
        return shards

    def _user_model(self) -> Component[Endpoint]:
        with error_context("user"):
            if self.user is None:
                raise InputError("a model must play the user; give its endpoint, as {name: ..., url: ...}")
            return parse_judge(self.user)

    def _task_ids(self, domain: Domain, seed: int) -> list[str]:
        """A larger sample holds every smaller one."""
        ids = [each for each in domain.tasks if each in domain.splits[self.split]]
        if self.samples is None:
            return ids
        require(
            self.samples <= len(ids),
            f"the {self.split} split of {domain.name} has {len(ids)} tasks; lower samples, or remove it",
        )
        random.Random(f"{seed}.{domain.name}").shuffle(ids)
        return ids[: self.samples]

    def _work(self, domain: Domain, task_id: str, tokenizer: Tokenizer) -> Work:
        steps = min(len(gold_actions(domain.tasks[task_id])) + _OTHER_STEPS, (self.max_steps + 1) // 2)
        # This bounds any question's role and markers, and is itself the question after a long message.
        cue = build_prompt(Question(AFTER_LONG_MESSAGE, max_tokens=self.max_tokens, role="tool"))
        return Work(
            stream_tokens=len(tokenizer.encode(domain.instructions)) + steps * _STEP_TOKENS,
            questions=steps,
            question_tokens=steps * _STEP_TOKENS,
            longest_question=self.message_tokens + sum(cue.lengths(tokenizer)),
        )
