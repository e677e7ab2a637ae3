"""Generates dated histories for the five abilities, each with a counterfactual twin."""

import functools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import yaml

from memhorizon.core.text.transcript import MONTHS
from memhorizon.tasks.benchmarks.chat.generator import Condition, Line, TwinGenerator, Wordings, cluster_name
from memhorizon.tasks.datasets.history import Conversation, GoldQuestion, History, Place

Ability: TypeAlias = Literal["extraction", "reasoning", "time", "update", "abstention"]
ABSTAIN = "I don't know"
_FILES = {"held_out": "held_out.yaml", "development": "templates.yaml"}

_Template: TypeAlias = dict[str, Any]
# A fact's lines, and a function that gives its questions from a twin, the lines' places and the twin's
# conversations. Distractors come first among the lines, so the function counts places from the end.
_Fact: TypeAlias = tuple[list[Line], Callable[[int, list[Place], Sequence[Conversation]], list[GoldQuestion]]]


@functools.cache
def load_wordings(wordings: Wordings) -> Any:
    return yaml.safe_load(Path(__file__).with_name(_FILES[wordings]).read_bytes())


def twin_histories(
    generator: TwinGenerator,
    abilities: Sequence[Ability],
    distractors: int,
    *,
    choices: bool,
    condition: Condition = "plain",
    wordings: Wordings = "held_out",
) -> Iterator[History]:
    sampler = _FactSampler(generator, distractors, condition, wordings)
    count = len(abilities)
    facts = [(n, *sampler.draw(abilities[n % count], n, n // count)) for n in generator.numbers]
    facts = generator.shuffled(facts)
    twins, places = generator.write([lines for _, lines, _ in facts])
    for twin, conversations in enumerate(twins):
        questions = []
        for (number, _, ask), at in zip(facts, places, strict=True):
            for gold in ask(twin, at, conversations):
                cluster, options = cluster_name(condition, number), gold.options if choices else ()
                name = f"{cluster}/{gold.kind}/{twin}"
                questions.append(replace(gold, id=name, cluster=cluster, twin=twin, options=options))
        yield History(conversations, tuple(questions))


class _FactSampler:
    def __init__(
        self, generator: TwinGenerator, distractors: int, condition: Condition, wordings: Wordings
    ) -> None:
        self._generator = generator
        self._distractor_count = distractors
        self._condition = condition
        # The histories of a seed go through the wordings in one order, so that each is used about as often.
        rng = random.Random(f"{generator.setup.seed}/{condition}")
        self._wordings = {
            group: rng.sample(each, len(each)) for group, each in load_wordings(wordings).items()
        }

    def draw(self, ability: Ability, number: int, cycle: int) -> _Fact:
        """Draws the fact with this number. `cycle` counts the earlier facts of its ability."""
        if ability == "time":
            templates = self._wordings["order" if cycle % 2 else "month"]
            return (self._order if cycle % 2 else self._month)(templates[cycle // 2 % len(templates)])
        topics = self._wordings["topics"]
        # Each round starts one topic later, or an ability could get the same few in every round.
        topic = topics[(number + number // len(topics)) % len(topics)]
        values = self._generator.draw(topic["values"].split(), 4)
        lines, ask = getattr(self, f"_{ability}")(topic, values)
        return [*self._distractors(topic["say"], values), *lines], ask

    def _extraction(self, topic: _Template, values: list[str]) -> _Fact:
        key = self._person(topic)
        gold = self._question("extraction", topic, "ask", values, key=key)
        lines = [Line(topic["say"], key=key, value=values, new_session=True)]
        return lines, lambda twin, at, _: [_answered(gold, at[-1:], values[twin])]

    def _reasoning(self, topic: _Template, values: list[str]) -> _Fact:
        key, (other,) = self._person(topic), self._keys(1)
        gold = self._question("reasoning", topic, "ask", values, key=key)
        link = Line(topic["same"], key=key, other=other, new_session=True)
        lines = [Line(topic["say"], key=other, value=values), link]
        return lines, lambda twin, at, _: [_answered(gold, at[-2:], values[twin], other)]

    def _update(self, topic: _Template, values: list[str]) -> _Fact:
        """The twins swap the two values, so neither the first nor the latest mention is always right.

        The change repeats the older statement's words, and adds none that a question has.
        """
        key, old, new = self._person(topic), values[:2], values[1::-1]
        now = self._question("update", topic, "ask", values, key=key)
        first = self._question("update_first", topic, "first", values, key=key)
        wording = self._generator.rng.choice(self._wordings["changes"]).format(say=topic["say"].rstrip("."))
        change = Line(wording, key=key, value=new, new_session=True)
        return [Line(topic["say"], key=key, value=old), change], lambda twin, at, _: [
            replace(_answered(now, [at[-1]], new[twin]), outdated=(at[-2],), stale=old[twin]),
            replace(_answered(first, [at[-2]], old[twin]), related=(at[-1],)),
        ]

    def _abstention(self, topic: _Template, values: list[str]) -> _Fact:
        """One twin states the fact of somebody else, so always abstaining never gets both twins right."""
        key, abstaining = self._person(topic), self._generator.rng.randrange(2)
        keys = [key, self._generator.take_like(key)]
        gold = self._question("abstention", topic, "ask", [*values[:3], ABSTAIN], key=key)
        gold = replace(gold, lead="")  # the start of an answer would rule out abstaining

        def ask(twin: int, at: list[Place], _: object) -> list[GoldQuestion]:
            if twin == abstaining:
                return [replace(gold, answer=ABSTAIN, abstain=True, related=(at[-1],))]
            return [_answered(gold, at[-1:], values[0])]

        subjects = keys if abstaining == 1 else keys[::-1]
        return [Line(topic["say"], key=subjects, value=values[0], new_session=True)], ask

    def _month(self, template: _Template) -> _Fact:
        """Only the conversation's date gives the answer, and the twins' dates are months apart."""
        key = self._person(template)
        gold = self._question("time", template, "ask", [], key=key)
        quarters = self._generator.shuffled(range(4))

        def ask(twin: int, at: list[Place], conversations: Sequence[Conversation]) -> list[GoldQuestion]:
            month = conversations[at[-1][0]].time.month - 1  # type: ignore[union-attr]
            options = tuple(MONTHS[month % 3 + 3 * quarter] for quarter in quarters)
            return [_answered(replace(gold, options=options), at[-1:], MONTHS[month])]

        return [*self._distractors(template["say"]), Line(template["say"], key=key, dated=True)], ask

    def _order(self, template: _Template) -> _Fact:
        keys = self._keys(2)
        key, other = self._generator.shuffled(keys)
        gold = self._question("time", template, "ask", keys, key=key, other=other)
        lines = [Line(template["say"], key=names, new_session=True) for names in (keys, keys[::-1])]
        return lines, lambda twin, at, _: [_answered(gold, at, keys[twin], keys[1 - twin])]

    def _distractors(self, wording: str, values: Sequence[str] = ()) -> Iterator[Line]:
        """Yields statements of the same wording about other people."""
        for _ in range(self._distractor_count):
            (key,) = self._keys(1)
            yield Line(wording, key=key, value=self._generator.rng.choice(values) if values else "")

    def _question(
        self, kind: str, topic: _Template, part: str, values: list[str], **keys: str
    ) -> GoldQuestion:
        text, lead = (wording.format(**keys) for wording in topic[self._condition][part])
        options = tuple(self._generator.shuffled(values))
        gold = GoldQuestion("", kind, text, None, None, options=options, lead=lead, template=topic["name"])
        return replace(gold, condition=self._condition)

    def _person(self, topic: _Template) -> str:
        return self._generator.recurring_person(topic["name"])

    def _keys(self, count: int) -> list[str]:
        return self._generator.take(self._generator.names, count)


def _answered(gold: GoldQuestion, evidence: list[Place], *values: str) -> GoldQuestion:
    """Adds the evidence and the words that matter in each piece of it. The first of those is the answer."""
    return replace(gold, answer=values[0], evidence=tuple(evidence), values=values)
