"""Plants facts in an excerpt and in its twin, which differs only in the planted messages."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.text.words import split_words
from memhorizon.tasks.benchmarks.logs.excerpts import Excerpt, to_conversations
from memhorizon.tasks.benchmarks.logs.templates import OPTIONS, Templates, Topic
from memhorizon.tasks.benchmarks.logs.voice import Voice
from memhorizon.tasks.benchmarks.twins import draw_values
from memhorizon.tasks.datasets.history import GoldQuestion, History, Place

Condition: TypeAlias = Literal["plain", "update", "withdrawal"]
STATEMENTS: dict[Condition, int] = {"plain": 1, "update": 2, "withdrawal": 2}  # of one fact


@dataclass(frozen=True)
class _Fact:
    statements: list[list[str]]  # by statement, and then by twin. The last one decides the answer
    golds: list[GoldQuestion]  # by twin


@dataclass(frozen=True)
class Planter:
    condition: Condition
    templates: Templates
    tokenizer: Tokenizer
    rng: random.Random

    def plant(self, excerpt: Excerpt, numbers: range) -> tuple[History, History]:
        """Plants as many of the facts with these numbers as fit. Each statement follows an anchor."""
        voice, each = Voice.of(excerpt.spoken), STATEMENTS[self.condition]
        topics = list(self._free_topics(excerpt))[: len(excerpt.anchors) // each]
        require(topics, "the logs already mention nearly all the values to plant; give templates with others")
        facts = [self._draw(topic, voice, number) for number, topic in zip(numbers, topics, strict=False)]
        return self._twin(excerpt, facts, 0), self._twin(excerpt, facts, 1)

    def _free_topics(self, excerpt: Excerpt) -> Iterator[Topic]:
        """Yields the topics without the values that the speaker names, which could be true as well."""
        spoken = {word for text in excerpt.spoken for word in split_words(text)}
        for topic in self.rng.sample(self.templates.topics, len(self.templates.topics)):
            values = [value for value in topic.values if not set(split_words(value)) <= spoken]
            if len(values) >= OPTIONS:
                spoken |= {word for value in values for word in split_words(value)}  # no two facts share one
                yield topic.model_copy(update={"values": values})

    def _draw(self, topic: Topic, voice: Voice, number: int) -> _Fact:
        rng, cluster = self.rng, f"{self.condition}/{number}"
        values = draw_values(rng, [voice.cased(value) for value in topic.values], OPTIONS, self.tokenizer)
        (one, other, *_), unknown, lead = values, self.templates.unknown, topic.lead
        # Each twin's statements as a wording and a value, its answer, and the answer of its older statement.
        twins: list[tuple[list[tuple[str, str]], str, str | None]]
        if self.condition == "plain":
            twins = [([(topic.say, value)], value, None) for value in (one, other)]
        elif self.condition == "update":
            pairs = (one, other), (other, one)
            twins = [([(topic.say, old), (topic.change, new)], new, old) for old, new in pairs]
        else:
            wording, said = rng.choice(self.templates.withdrawals), (topic.say, one)
            # A lead would rule out abstaining, and a bare value is no reply that a model would start with.
            # So each option is a whole reply.
            values, lead = [*(f"{lead} {value}".lstrip() for value in values[:-1]), unknown], ""
            twins = [
                ([said, (wording.withdraw, one)], unknown, one),
                ([said, (wording.confirm, one)], values[0], None),
            ]
            rng.shuffle(twins)
        options = tuple(rng.sample(values, OPTIONS))
        texts = [[wording.format(value=value) for wording, value in said] for said, _, _ in twins]
        golds = [
            GoldQuestion(
                f"{cluster}/{twin}",
                "",
                voice.styled(topic.ask),
                None,
                answer,
                abstain=answer == unknown,
                options=options,
                lead=lead,
                cluster=cluster,
                template=topic.name,
                twin=twin,
                values=(said[-1][1],),
                stale=stale,
            )
            for twin, (said, answer, stale) in enumerate(twins)
        ]
        return _Fact([voice.statements(pair, rng) for pair in zip(*texts, strict=True)], golds)

    def _twin(self, excerpt: Excerpt, facts: Sequence[_Fact], twin: int) -> History:
        statements = (pair[twin] for fact in facts for pair in fact.statements)
        planted = dict(zip(excerpt.anchors, statements, strict=False))
        events, indices = list[Event](), list[int]()
        for index, event in enumerate(excerpt.events):
            events.append(event)
            if index in planted:
                indices.append(len(events))
                events.append(replace(event, text=planted[index], calls=(), tool=None))
        conversations, places = to_conversations(events)
        at = (places[index] for index in indices)
        golds = (_with_places(fact.golds[twin], [next(at) for _ in fact.statements]) for fact in facts)
        return History(conversations, tuple(golds))


def _with_places(gold: GoldQuestion, places: list[Place]) -> GoldQuestion:
    earlier, gold = tuple(places[:-1]), replace(gold, evidence=(places[-1],))
    return replace(gold, outdated=earlier) if gold.stale else replace(gold, related=earlier)
