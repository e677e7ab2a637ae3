"""Generates histories in which a tool's arguments are stated, each with a counterfactual twin."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from memhorizon.core.tools import Call, Tool
from memhorizon.tasks.benchmarks.chat.generator import Condition, Line, TwinGenerator, cluster_name
from memhorizon.tasks.benchmarks.toolargs.toolbox import Argument, Kind, ToolTemplate
from memhorizon.tasks.datasets.history import Aside, Place, TaskHistory, ToolTask
from memhorizon.tasks.datasets.io.json_schema import as_json


@dataclass
class _Gold:
    """One twin's right arguments and their evidence. The numbers are those of the task's lines."""

    arguments: dict[str, Any]
    evidence: dict[int, str] = field(default_factory=dict)
    related: list[int] = field(default_factory=list)
    outdated: list[int] = field(default_factory=list)
    stale: dict[str, Any] = field(default_factory=dict)
    asides: list[Aside] = field(default_factory=list)


@dataclass(frozen=True)
class TaskOptions:
    """What the tasks of one condition are drawn from."""

    condition: Condition
    templates: Sequence[ToolTemplate]  # those with a request in this condition
    kinds: Sequence[Kind]
    distractors: int
    offered: tuple[Tool, ...] = ()  # by default, the tools that the history has a use for
    recurring: bool = False  # whether a few people have all the tasks, so that no two tools may overlap


def twin_histories(generator: TwinGenerator, options: TaskOptions) -> Iterator[TaskHistory]:
    pairs, kinds, templates = [], options.kinds, options.templates
    for number in generator.shuffled(generator.numbers):
        kind = kinds[number % len(kinds)]
        usable = [template for template in templates if kind in template.kinds]
        # Each kind goes through its tools in turn, from a start that the seed decides.
        start = random.Random(f"{generator.setup.seed}/{kind}").randrange(len(usable))
        template = usable[(start + number // len(kinds)) % len(usable)]
        pairs.append(_TaskPair(generator, number, kind, template, options))
    used = list(dict.fromkeys(pair.template.tool for pair in pairs))
    tools = options.offered or tuple(generator.shuffled(used))
    twins, places = generator.write([pair.lines for pair in pairs])
    for twin, conversations in enumerate(twins):
        tasks = (pair.task(twin, at, tools) for pair, at in zip(pairs, places, strict=True))
        yield TaskHistory(conversations, tuple(tasks))


class _TaskPair:
    """A task and its twin, with the lines that state their arguments."""

    def __init__(
        self, generator: TwinGenerator, number: int, kind: Kind, template: ToolTemplate, options: TaskOptions
    ) -> None:
        self._generator, self._kind, self.template = generator, kind, template
        self._condition, self._cluster = options.condition, cluster_name(options.condition, number)
        if options.recurring:
            self._key = generator.recurring_person(template.tool.name)
            other = generator.take_like(self._key)
        else:
            self._key, other = generator.take(generator.names, 2)
        known = template.given | ({template.key: self._key} if template.key else {})
        self._golds = [_Gold(dict(known)) for _ in range(2)]
        self.lines: list[Line] = []

        rng, stated = generator.rng, template.stated
        # A distractor in the first person would contradict the fact.
        arguments = [*stated.values(), *template.defaulted.values()]
        arguments = [argument for argument in arguments if argument.other or not template.first_person]
        for key in rng.sample(generator.names, options.distractors if arguments else 0):
            generator.names.remove(key)
            argument = rng.choice(arguments)
            value = rng.choice(list(argument.table))
            self.lines.append(Line(argument.other or argument.say, key=key, value=value))
        changed = next((name for name in stated if stated[name].change and kind == "conflict"), None)
        for name, argument in stated.items():
            self._state(name, argument, argument.change if name == changed else None)
        if kind == "default":
            self._override_default(*rng.choice(list(template.defaulted.items())), other)

    def task(self, twin: int, at: list[Place], offered: tuple[Tool, ...]) -> ToolTask:
        gold, tool = self._golds[twin], self.template.tool
        names = [name for name in tool.schema["properties"] if name in gold.arguments]
        return ToolTask(
            id=f"{self._cluster}/{twin}",
            kind=self._kind,
            request=self.template.requests[self._condition].format(key=self._key),
            tool=tool,
            gold=Call(tool.name, as_json({name: gold.arguments[name] for name in names})),
            evidence=tuple(at[line] for line in gold.evidence),
            asides=tuple(gold.asides),
            offered=offered,
            cluster=self._cluster,
            twin=twin,
            values=tuple(gold.evidence.values()),
            related=tuple(at[line] for line in gold.related),
            outdated=tuple(at[line] for line in gold.outdated),
            stale=as_json(gold.stale) if gold.stale else None,
            condition=self._condition,
            free=self.template.free,
        )

    def _state(self, name: str, argument: Argument, change: str | None) -> None:
        """With a `change` the twins swap two values, so no preference for one of them gets both right."""
        values = self._generator.draw(list(argument.table), 2)
        if change:
            for gold, old in zip(self._golds, values[::-1], strict=True):
                gold.outdated.append(len(self.lines))
                gold.stale[name] = argument.table[old]
            self.lines.append(Line(argument.say, key=self._key, value=values[::-1], new_session=True))
        for gold, value in zip(self._golds, values, strict=True):
            self._cite_next_line(gold, name, argument, value)
        self.lines.append(Line(change or argument.say, key=self._key, value=values, new_session=True))

    def _override_default(self, name: str, argument: Argument, other: str) -> None:
        """One twin states a preference. The other states it of somebody else, and so the default holds."""
        value, unstated = self._generator.rng.choice(list(argument.table)), self._generator.rng.randrange(2)
        self._cite_next_line(self._golds[1 - unstated], name, argument, value)
        self._golds[unstated].arguments[name] = self.template.tool.schema["properties"][name]["default"]
        self._golds[unstated].related.append(len(self.lines))
        own = argument.say.format(key=self._key, value=value)
        others = (argument.other or argument.say).format(key=other, value=value)
        texts = [others if twin == unstated else own for twin in (0, 1)]
        self.lines.append(Line("{text}", text=texts, new_session=True))

    def _cite_next_line(self, gold: _Gold, name: str, argument: Argument, value: str) -> None:
        gold.arguments[name] = argument.table[value]
        gold.evidence[len(self.lines)] = value
        if argument.ask:
            text, lead = (wording.format(key=self._key) for wording in (argument.ask, argument.lead))
            gold.asides.append(Aside(name, text, value, lead))
