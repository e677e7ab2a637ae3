"""The episodes of the access and utility tracks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from memhorizon.core.benchmark import Shard, Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Clue, Episode, Event, Probes, Question, Script
from memhorizon.core.sample import Sample
from memhorizon.tasks.benchmarks.threeh.corpus import Filler
from memhorizon.tasks.benchmarks.threeh.items import ABSTAIN, Item, Role
from memhorizon.tasks.benchmarks.threeh.layout import Ask, Line, Stream


def recall_work(streams: list[Stream], tokenizer: Tokenizer) -> Work:
    items = [ask.item for stream in streams for ask in stream.asks]
    answered = {item.question + option for item in items for option in item.options}
    return Work(
        stream_tokens=2 * sum(stream.length for stream in streams),
        questions=2 * len(items),
        question_tokens=2 * sum(item.question_tokens for item in items),
        longest_question=max(len(tokenizer.encode(text)) for text in answered) - 1,
        histories=2 * len(streams),
    )


@dataclass(frozen=True)
class RecallShard(Shard):
    streams: tuple[Stream, ...]

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return (self._episode(stream, twin, tokenizer) for stream in self.streams for twin in (0, 1))

    def _episode(self, stream: Stream, twin: int, tokenizer: Tokenizer) -> Episode:
        filler = Filler(stream.sentences, tokenizer)
        due = [(position, list(asks)) for position, asks in groupby(stream.asks, lambda ask: ask.position)]
        # The sort is stable, so questions come before a line that starts at their position.
        entries: list[tuple[int, list[Ask] | Line]] = [*due, *((line.start, line) for line in stream.lines)]
        entries.sort(key=lambda entry: entry[0])

        position = 0
        starts: dict[int | None, int] = {}
        evidence: dict[int | None, list[tuple[Role, Clue]]] = defaultdict(list)  # by fact
        steps: list[Event | Probes] = []
        asked: list[tuple[Ask, Question, int]] = []
        for start, entry in entries:
            for text, tokens in filler.lines(start - position):
                steps.append(Event(text))
                position += tokens
            if isinstance(entry, Line):
                statement = entry.statement
                event = Event(statement.texts[twin], f"statement at {start}")
                if entry.target:
                    starts[entry.fact] = position
                if role := statement.roles[twin]:
                    evidence[entry.fact].append((role, Clue(event, statement.values[twin])))
                steps.append(event)
                position += len(tokenizer.encode(event.text))
            else:
                questions = tuple(_question(ask.item, evidence[ask.fact]) for ask in entry)
                steps.append(Probes(questions))
                asked += [(ask, question, position) for ask, question in zip(entry, questions, strict=True)]
        answers = yield Script(tuple(steps))
        return [
            self._score(ask, twin, question, answer, starts[ask.fact], position)
            for (ask, question, position), answer in zip(asked, answers, strict=True)
        ]

    def _score(self, ask: Ask, twin: int, question: Question, answer: Answer, start: int, end: int) -> Sample:
        item, expected = ask.item, ask.item.expected[twin]
        retrieved = all(clue.event.id in answer.sources for clue in question.clues)
        cluster = f"{self.track}/{ask.condition}/{ask.distance:g}/{ask.fact}"
        return Sample(
            track=self.track,
            condition=ask.condition,
            kind=item.kind,
            sample_id=f"{cluster}/{twin}",
            cluster=cluster,
            twin=twin,
            distance=ask.distance,
            distance_tokens=ask.distance_tokens,
            true_distance=end + item.question_tokens - start,
            position=start,
            template=item.template,
            evidence="".join(event.text for event in question.evidence),
            retrieved=None if expected == ABSTAIN else retrieved,
            abstain=expected == ABSTAIN,
            stale=None if answer.text is None or not item.stale else answer.text in item.stale,
            question=item.question,
            options=tuple(option.strip() for option in item.options),
            expected=expected.strip(),
            chance=1 / len(item.options),
            correct=None if answer.text is None else answer.text == expected,
            scorer="exact",
            **answer.recorded(),
        )


def _question(item: Item, evidence: list[tuple[Role, Clue]]) -> Question:
    clues, outdated = (
        tuple(clue for role, clue in evidence if role == each) for each in ("clue", "outdated")
    )
    events = tuple(clue.event for _, clue in evidence)
    return Question(item.question, item.options, evidence=events, clues=clues, outdated=outdated)
