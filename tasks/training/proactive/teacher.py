"""Collects traces: the store follows a perfect actor's steps, with a teacher as its memory model."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from memhorizon.backends.stores.proactive import prompts
from memhorizon.backends.stores.proactive.store import Proactive
from memhorizon.core.budget import Budget
from memhorizon.core.engine import Tokenizer
from memhorizon.core.reader import Completion, Messages, Reader
from memhorizon.core.store import Query, Services
from memhorizon.core.text.sentences import split_sentences
from memhorizon.tasks.benchmarks.agent.benchmark import Agent
from memhorizon.tasks.benchmarks.agent.task import CLUE_STEP, Task
from memhorizon.tasks.runner.services import format_note

_DISTANCES = 0.75, 2.0  # windows, drawn uniformly


@dataclass(frozen=True)
class Example:
    messages: Messages
    reply: str


@dataclass(frozen=True)
class Trace:
    """The teacher's replies on one task."""

    task: Task
    examples: list[Example]  # without the replies that the store rejected
    store: Proactive  # as it was at the decisive step
    pivot: Messages | None  # the prompt of phase 2 at that step, if there was one


def collect_traces(
    teacher: Reader | None, tokenizer: Tokenizer, budget: Budget, seed: int
) -> Iterator[Trace]:
    """Yields traces on scenarios that the benchmark never uses. With no teacher model, a rule teaches."""
    rng = random.Random(seed)
    for generator in Agent().task_generators(seed, tokenizer, training=True):
        distance = max(generator.min_distance, round(rng.uniform(*_DISTANCES) * budget.window))
        task = rng.choice(generator.twins(distance))
        store, services = Proactive(), _TeacherServices(task, teacher, tokenizer, budget)
        store.open(services)
        for request in task.requests:
            services.decisive = request is task.decisive
            store.read(Query(request.text, role="user"), budget.window)
            for number, event in enumerate(() if services.decisive else task.ideal_events(request)):
                store.write(replace(event, id=str(number)))
        yield Trace(task, services.examples, store, services.pivot)


@dataclass(eq=False)
class _TeacherServices(Services):
    """Answers the store's requests with the teacher, and keeps the replies as examples."""

    task: Task
    teacher: Reader | None
    tokenizer: Tokenizer
    budget: Budget
    decisive: bool = False
    examples: list[Example] = field(default_factory=list)
    pivot: Messages | None = None
    latest: Example | None = None

    def count(self, text: str) -> int:
        return len(self.tokenizer.encode(format_note(text)))

    def fill(self, messages: Messages, max_tokens: int, pattern: str) -> Completion:
        edits, own_prompt = prompts.asks_for_edits(messages), prompts.without_examples(messages)
        if self.decisive and not edits:
            self.pivot = own_prompt
        if self.teacher:
            reply = self.teacher.fill(messages, max_tokens, pattern)
        else:
            reply = Completion(self._rule_based_reply(messages[-1]["content"], edits=edits))
        self.latest = Example(own_prompt, reply.text.strip())
        if self.latest.reply and not reply.cut:
            self.examples.append(self.latest)
        return reply

    def _rule_based_reply(self, prompt: str, *, edits: bool) -> str:
        """Saves the task's fact once, and repeats it only at the decisive step."""
        clue = self.task.requests[CLUE_STEP]
        fact = split_sentences(clue.text)[0] if self.task.pattern == "requirement" else clue.result
        if not edits:
            return f"remind 1: {fact}" if self.decisive else prompts.SILENT
        section = "procedure" if self.task.pattern in ("failure_loop", "diagnosis") else "knowledge"
        edit = f"{section}: {fact}"
        return edit if fact in prompt and edit not in prompt else prompts.NOTHING

    def log(self, action: str, text: str, reason: str = "") -> None:
        if action == "rejected" and self.examples and self.examples[-1] is self.latest:
            self.examples.pop()

    def embed(self, model: str, texts: Sequence[str]) -> NoReturn:
        raise RuntimeError("a teacher only replies in a pattern")

    def complete(self, prompt: str, max_tokens: int) -> NoReturn:
        raise RuntimeError("a teacher only replies in a pattern")
