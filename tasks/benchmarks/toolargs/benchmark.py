"""The options of `toolargs`, its shards and its episodes."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from memhorizon.core.benchmark import BenchmarkSetup, Shard
from memhorizon.core.errors import InputError, error_context, require
from memhorizon.core.reader import chat_format_of
from memhorizon.core.suite.options import OneOrMore, Share, Unique, check_unused
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.registry import benchmark
from memhorizon.core.tools import Tool
from memhorizon.tasks.benchmarks.chat.generator import Condition, Wordings, twin_generators
from memhorizon.tasks.benchmarks.chat.sampling import stratified_sample
from memhorizon.tasks.benchmarks.chat.timeline import Grid, MaxTokens, Timeline
from memhorizon.tasks.benchmarks.options import DEFAULT_DISTANCES, Distractors, HorizonBenchmark, twin_pairs
from memhorizon.tasks.benchmarks.sharding import split_evenly, total_work
from memhorizon.tasks.benchmarks.toolargs.generated import TaskOptions, twin_histories
from memhorizon.tasks.benchmarks.toolargs.own_calls import read_task_histories
from memhorizon.tasks.benchmarks.toolargs.shards import CallShard, make_timeline
from memhorizon.tasks.benchmarks.toolargs.toolbox import (
    BUILT_IN,
    Kind,
    ToolTemplate,
    read_offered_tools,
    read_toolbox,
)
from memhorizon.tasks.benchmarks.trials import Trials
from memhorizon.tasks.datasets import mem2actbench
from memhorizon.tasks.datasets.errata import Errata
from memhorizon.tasks.datasets.formats import detect_format
from memhorizon.tasks.datasets.history import TaskHistory
from memhorizon.tasks.datasets.io.documents import find_document
from memhorizon.tasks.datasets.io.hub import find_data

_HISTORIES_PER_SHARD = 16
_POOLED_TASKS_PER_SHARD = 100


@benchmark("toolargs")
@dataclass
class ToolArgs(HorizonBenchmark):
    """Tool calls whose arguments were stated earlier: generated, from Mem2ActBench or from your own file."""

    pooled = True

    max_tokens: MaxTokens | None = None
    threshold: Share = 0.75
    distances: Unique[PositiveFloat] = ()
    samples: PositiveInt = 120
    kinds: OneOrMore[Kind] = ("direct", "inferred", "default", "several", "conflict")
    conditions: OneOrMore[Condition] = ("plain",)
    wordings: Wordings = "held_out"
    distractors: Distractors = 1
    trials: Trials = 1  # of a call, until it is right
    tools: str | None = None
    data: str | None = None
    histories: str | None = None
    scope: Literal["own", "pooled"] = "own"
    limit: PositiveInt | None = None
    offered: Annotated[int, Field(gt=0, le=1000)] = 3
    errata: str | None = None  # a file of corrections to the questions in your own `data`

    def __post_init__(self) -> None:
        if self.data is None:
            unused: tuple[str, ...] = ("histories", "scope", "limit", "offered")
            check_unused(self, unused, "is for Mem2ActBench; give data, or remove it")
            check_unused(self, ["errata"], "is for a file; give data, or remove it")
            if self.tools:
                check_unused(self, ["wordings"], "chooses among the built-in tools; remove it")
        else:
            unused = ("samples", "kinds", "conditions", "wordings", "distractors")
            check_unused(self, unused, "is for generated tasks; remove it, and size a file with limit")

    def facts(self) -> int | None:
        return None if self.data else twin_pairs(self.samples)

    def shards(self, setup: BenchmarkSetup) -> list[Shard]:
        groups: dict[str, list[Sequence[TaskHistory]]]  # each shard's histories, by condition
        if self.data is None:
            groups = self._all_generated(setup)
            track, distances, measure = "calls", self.distances or DEFAULT_DISTANCES, Timeline.checked_work
        else:
            track, found = self._from_file(self.data, setup)
            groups, distances, measure = {"plain": found}, self.distances, Timeline.work
        grid, shards, limit = Grid(distances, setup.unit), list[CallShard](), self.max_tokens
        for condition, group in groups.items():
            for index, histories in enumerate(group):
                work = total_work(
                    [measure(make_timeline(h, grid, limit, setup.tokenizer)) for h in histories]
                )
                work = replace(work, trials=self.trials)
                shards.append(CallShard(track, condition, index, work, tuple(histories), grid, limit))
        if setup.local:
            from memhorizon.backends.engine.decoding.tool_calls import check_tool

            tasks = (task for shard in shards for history in shard.histories for task in history.tasks)
            for tool in {tool for task in tasks for tool in task.offered}:
                check_tool(tool)
                if chat := chat_format_of(setup.tokenizer):
                    chat.check_tool(tool)
        return list(shards)

    def _all_generated(self, setup: BenchmarkSetup) -> dict[str, list[Sequence[TaskHistory]]]:
        with error_context("tools"):
            path = find_document(self.tools, setup.folder) if self.tools else BUILT_IN[self.wordings]
            templates = read_toolbox(path, repairs := Counter[str](), setup.files)
        groups: dict[str, list[Sequence[TaskHistory]]] = {}
        for condition in self.conditions:
            groups[condition] = self._generated(templates, condition, setup)
            asked = {task.tool for group in groups[condition] for each in group for task in each.tasks}
            for template in templates:
                if template.requests and template.tool not in asked:
                    lacking = "samples or kinds" if condition in template.requests else "a wording"
                    repairs[f"tools that get no {condition} task, for lack of {lacking}"] += 1
        if self.tools:
            setup.report(path, repairs)
        return groups

    def _offered_tools(self, name: str, setup: BenchmarkSetup) -> tuple[Tool, ...]:
        with error_context("tools"):
            path, repairs = find_document(name, setup.folder), Counter[str]()
            tools = read_offered_tools(path, repairs, setup.files)
        setup.report(path, repairs)
        return tools

    def _generated(
        self, templates: list[ToolTemplate], condition: Condition, setup: BenchmarkSetup
    ) -> list[Sequence[TaskHistory]]:
        """Returns the twin histories of each shard."""
        usable = [template for template in templates if condition in template.requests]
        lacking = "an argument to remember" if condition == "plain" else "a paraphrase"
        require(usable, f"tools: no tool in {self.tools} has {lacking}; give one its wordings")
        kinds = [kind for kind in self.kinds if any(kind in template.kinds for template in usable)]
        require(kinds, f"kinds: no tool in {self.tools} gives a task of these; add others")
        options = TaskOptions(
            condition,
            usable,
            kinds,
            self.distractors,
            offered=tuple(template.tool for template in templates) if self.tools else (),
            recurring=not self.tools and self.wordings == "held_out",
        )
        # Two tasks about "my order" in one history would contradict each other.
        alone = any(template.first_person for template in usable)
        longest = Grid(self.distances or DEFAULT_DISTANCES, setup.unit).max_tokens
        generators = twin_generators(
            setup, "toolargs", self.samples, longest, condition=condition, one_fact_each=alone
        )
        pairs = [list(twin_histories(generator, options)) for generator in generators]
        groups = split_evenly(pairs, _HISTORIES_PER_SHARD // 2 if alone else 1)
        return [[history for pair in group for history in pair] for group in groups]

    def _from_file(self, name: str, setup: BenchmarkSetup) -> tuple[str, list[Sequence[TaskHistory]]]:
        """Returns the track, and the histories of each shard."""
        with error_context("data"):
            folder = find_path(name, setup.folder)
            given = folder / mem2actbench.TASKS_FILE if folder and folder.is_dir() else name
            path = find_data(given, setup.folder)
            is_own = detect_format(path) == "conversations"
        if not is_own:
            check_unused(self, ["tools"], "is not for Mem2ActBench, which has its own; remove it")
            check_unused(self, ["errata"], "is for your own conversations, and not Mem2ActBench; remove it")
            # The track names the scope, so that every score says which it had.
            return f"{self.scope}_history", self._mem2actbench(path, setup)
        check_unused(self, ("histories", "scope", "offered"), "is for Mem2ActBench; remove it")
        tools, repairs = self._offered_tools(self.tools, setup) if self.tools else (), Counter[str]()
        with error_context("errata"):
            errata = Errata(None if self.errata is None else find_data(self.errata, setup.folder))
        with error_context("data"):
            histories = list(
                read_task_histories(path, tools, errata, self.limit, setup.seed, repairs, setup.skip)
            )
        setup.report(path, repairs)
        if errata.path:
            setup.report(errata.path, errata.counts)
        return "calls", split_evenly(histories, _HISTORIES_PER_SHARD)

    def _mem2actbench(self, path: Path, setup: BenchmarkSetup) -> list[Sequence[TaskHistory]]:
        repairs, base = Counter[str](), setup.folder
        with error_context("data"):
            turns = find_data(self.histories, base) if self.histories else mem2actbench.find_turns_file(path)
            if turns is None:
                raise InputError(
                    f"there is no {mem2actbench.TURNS_FILE} beside {path}; name it with histories"
                )
            sessions = mem2actbench.read_sessions(turns, repairs)
            found = list(mem2actbench.read_tasks(path, sessions, repairs))
        setup.report(path, repairs)
        setup.files.add(turns)
        ids = stratified_sample({task.id: task.kind for task, _ in found}, self.limit, setup.seed, setup.skip)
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
