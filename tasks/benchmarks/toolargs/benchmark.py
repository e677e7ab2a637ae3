"""The options of `toolargs`, its shards and its episodes."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Clue, Episode, Event, Question, Toolset
from memhorizon.core.errors import InputError, error_context, require
from memhorizon.core.reader import chat_format_of
from memhorizon.core.sample import Sample
from memhorizon.core.suite.options import OneOrMore, Share, Unique, check_unused
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.registry import benchmark
from memhorizon.core.text.words import mentions
from memhorizon.core.tools import Tool
from memhorizon.tasks.benchmarks.chat.answers import base_sample, evidence_metrics, find_evidence
from memhorizon.tasks.benchmarks.chat.generator import twin_generators
from memhorizon.tasks.benchmarks.chat.sampling import stratified_sample
from memhorizon.tasks.benchmarks.chat.timeline import (
    Grid,
    MaxTokens,
    ScheduledQuestion,
    Timeline,
    call_tokens,
    event_at,
)
from memhorizon.tasks.benchmarks.options import DEFAULT_DISTANCES, Distractors, HorizonBenchmark
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.benchmarks.toolargs.generated import twin_histories
from memhorizon.tasks.benchmarks.toolargs.metrics import compare
from memhorizon.tasks.benchmarks.toolargs.toolbox import BUILT_IN, Kind, read_toolbox
from memhorizon.tasks.datasets import mem2actbench
from memhorizon.tasks.datasets.history import Aside, TaskHistory, ToolTask
from memhorizon.tasks.datasets.io.documents import find_document
from memhorizon.tasks.datasets.io.hub import find_data

_HISTORIES_PER_SHARD = 16
_POOLED_TASKS_PER_SHARD = 100
_SPARE_TOKENS = 8  # beyond the right answer's length, rounded up to a multiple of this


@benchmark("toolargs")
@dataclass
class ToolArgs(HorizonBenchmark):
    """Tool calls whose arguments were stated earlier, generated or from Mem2ActBench."""

    pooled = True

    max_tokens: MaxTokens | None = None
    threshold: Share = 0.75
    distances: Unique[PositiveFloat] = ()
    samples: PositiveInt = 120
    kinds: OneOrMore[Kind] = ("direct", "inferred", "default", "several", "conflict")
    distractors: Distractors = 1
    tools: str | None = None
    data: str | None = None
    histories: str | None = None
    scope: Literal["own", "pooled"] = "own"
    limit: PositiveInt | None = None
    offered: Annotated[int, Field(gt=0, le=1000)] = 3

    def __post_init__(self) -> None:
        if self.data is None:
            unused = ("histories", "scope", "limit", "offered")
            check_unused(self, unused, "is for Mem2ActBench; give data, or remove it")
        else:
            unused = ("samples", "kinds", "distractors", "tools")
            check_unused(self, unused, "is for generated tasks; remove it, and size a file with limit")

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        if self.data is None:
            groups = self._generated(setup)
            track, distances, measure = "calls", self.distances or DEFAULT_DISTANCES, Timeline.checked_work
        else:
            groups = self._from_file(self.data, setup)
            # The track names the scope, so that every score says which it had.
            track, distances, measure = f"{self.scope}_history", self.distances, Timeline.work
        grid, shards = Grid(distances, setup.unit), list[Shard]()
        for index, histories in enumerate(groups):
            timelines = [_timeline(history, grid, self.max_tokens, setup.tokenizer) for history in histories]
            work = total_work([measure(timeline) for timeline in timelines])
            shards.append(CallShard(track, "plain", index, work, tuple(histories), grid, self.max_tokens))
        if setup.local:
            from memhorizon.backends.engine.decoding.tool_calls import check_tool

            tasks = (task for histories in groups for history in histories for task in history.tasks)
            for tool in {tool for task in tasks for tool in task.offered}:
                check_tool(tool)
                if chat := chat_format_of(setup.tokenizer):
                    chat.check_tool(tool)
        return shards

    def _generated(self, setup: BenchmarkSetup) -> list[Sequence[TaskHistory]]:
        """Returns the twin histories of each shard."""
        with error_context("tools"):
            templates = read_toolbox(find_document(self.tools, setup.folder) if self.tools else BUILT_IN)
        kinds = [kind for kind in self.kinds if any(kind in template.kinds for template in templates)]
        require(kinds, f"kinds: no tool in {self.tools} gives a task of these; add others")
        grid = Grid(self.distances or DEFAULT_DISTANCES, setup.unit)
        generators = twin_generators(setup, "toolargs", self.samples, grid.max_tokens)
        return [list(twin_histories(each, templates, kinds, self.distractors)) for each in generators]

    def _from_file(self, name: str, setup: BenchmarkSetup) -> list[Sequence[TaskHistory]]:
        """Returns the Mem2ActBench histories of each shard."""
        repairs, base = Counter[str](), setup.folder
        with error_context("data"):
            folder = find_path(name, base)
            path = find_data(folder / mem2actbench.TASKS_FILE if folder and folder.is_dir() else name, base)
            turns = find_data(self.histories, base) if self.histories else mem2actbench.find_turns_file(path)
            if turns is None:
                raise InputError(
                    f"there is no {mem2actbench.TURNS_FILE} beside {path}; name it with histories"
                )
            sessions = mem2actbench.read_sessions(turns, repairs)
            found = list(mem2actbench.read_tasks(path, sessions, repairs))
        setup.report(path, repairs)
        setup.files.add(turns)
        ids = stratified_sample({task.id: task.kind for task, _ in found}, self.limit, setup.seed)
        tools = {task.tool.name: task.tool for task, _ in found}
        chosen = [
            (replace(task, offered=self._offer(f"{setup.seed}/{task.id}", task.tool, tools)), numbers)
            for task, numbers in found
            if task.id in ids
        ]
        if self.scope == "own":
            histories = [mem2actbench.own_history(task, numbers, sessions) for task, numbers in chosen]
            return split_evenly(histories, _HISTORIES_PER_SHARD)
        groups = split_evenly([task for task, _ in chosen], _POOLED_TASKS_PER_SHARD)
        return [[TaskHistory(sessions.conversations, tuple(tasks))] for tasks in groups]

    def _offer(self, seed: str, tool: Tool, tools: dict[str, Tool]) -> tuple[Tool, ...]:
        """Returns the tool among others of different names, in random order."""
        rng, others = random.Random(seed), [other for name, other in tools.items() if name != tool.name]
        offered = [tool, *rng.sample(others, min(self.offered - 1, len(others)))]
        return tuple(rng.sample(offered, len(offered)))


def _timeline(history: TaskHistory, grid: Grid, max_tokens: int | None, tokenizer: Tokenizer) -> Timeline:
    def limit(tokens: int) -> int:
        return (tokens // _SPARE_TOKENS + 2) * _SPARE_TOKENS

    def aside(each: Aside) -> Question:
        tokens = len(tokenizer.encode(f" {each.answer}"))
        return Question(each.text, max_tokens=limit(tokens), role="user", lead=each.lead)

    def question(task: ToolTask) -> Question:
        evidence, clues = find_evidence(history.conversations, task)
        quoted = [Event(text, f"quoted {index}", "user") for index, text in enumerate(task.quoted)]
        return Question(
            task.request,
            max_tokens=max_tokens or limit(call_tokens(task.gold, tokenizer)),
            role="user",
            tools=task.offered,
            evidence=(*evidence, *quoted),
            clues=(*clues, *map(Clue, quoted)),
            outdated=tuple(Clue(event_at(history.conversations, place)) for place in task.outdated),
            asides=tuple(map(aside, task.asides)),
        )

    return Timeline(history.conversations, list(map(question, history.tasks)), grid, tokenizer)


@dataclass(frozen=True)
class CallShard(Shard):
    histories: tuple[TaskHistory, ...]
    grid: Grid
    max_tokens: int | None

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return (self._episode(history, tokenizer) for history in self.histories)

    def _episode(self, history: TaskHistory, tokenizer: Tokenizer) -> Episode:
        if len({task.offered for task in history.tasks}) == 1:
            yield Toolset(history.tasks[0].offered)
        answers = yield from _timeline(history, self.grid, self.max_tokens, tokenizer).run()
        return [self._score(history.tasks[ask.index], ask, answer) for ask, answer in answers]

    def _score(self, task: ToolTask, ask: ScheduledQuestion, answer: Answer) -> Sample:
        tool, offered = task.tool, task.offered
        sample = base_sample(task, ask, answer, track=self.track, kind=task.kind, template=tool.name)
        sample = replace(sample, options=tuple(each.name for each in offered), expected=task.gold.text)
        metrics = evidence_metrics(ask.question, answer)
        comparison = compare(answer.call, task.gold, tool, offered, task.stale)
        if answer.text is None:
            return replace(sample, metrics=metrics | dict.fromkeys(comparison.metrics))
        # Whether the reader, asked directly, knew each argument that the call got wrong.
        knew = [
            None if reply is None else mentions(reply, aside.answer)
            for aside, reply in zip(task.asides, answer.asides, strict=False)
            if aside.argument in comparison.wrong
        ]
        return replace(
            sample,
            correct=bool(comparison.metrics["whole_call"]),
            scorer="exact",
            called=answer.call is not None,
            metrics=metrics | comparison.metrics,
            chances={"tool_name": 1 / len(offered)},
            stale=bool(comparison.metrics["stale_rate"]) if task.stale else None,
            said=all(knew) if knew and None not in knew else None,
        )
