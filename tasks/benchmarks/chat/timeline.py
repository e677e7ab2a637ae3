"""Schedules a history's questions, at its end or at set distances from their evidence.

A distance runs from the first token of the oldest message that the answer needs to the last token of
the longest answer. A question is asked at the last gap between messages that keeps it `MARGIN` tokens
within the distance, so that at 1W the evidence stays wholly in view of a context with a few sinks. Where
that gap is much too early, or the history has ended, small talk makes up the rest.
"""

import copy
import functools
import random
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import Field

from memhorizon.core.benchmark import Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, EndConversation, Event, Probes, Question, Script, Step
from memhorizon.core.errors import require
from memhorizon.core.reader import chat_format_of
from memhorizon.core.text.transcript import Transcript, build_prompt
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.chat.smalltalk import smalltalk
from memhorizon.tasks.datasets.history import Conversation, Place

MaxTokens: TypeAlias = Annotated[int, Field(gt=0, le=100_000)]  # of an answer

MARGIN = 8
_SLACK = 16  # tokens by which a question may come early, or a tenth of the distance if that is more
_MAX_DISTANCE = 10**8
_PADDING_PER_CONVERSATION = 12  # messages
# Tokenizing a large file would take longer than reading it, and these are only for estimates.
_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4


@dataclass(frozen=True)
class Grid:
    """The distances at which questions are asked. With none, each is asked once, at the end."""

    distances: tuple[float, ...]
    unit: int

    def __post_init__(self) -> None:
        longest = max(self.distances, default=0) * self.unit
        require(longest <= _MAX_DISTANCE, f"a distance is over {_MAX_DISTANCE:,} tokens; shorten it")

    def tokens(self, distance: float) -> int:
        return round(distance * self.unit)

    @property
    def max_tokens(self) -> int:
        return self.tokens(max(self.distances, default=0))


@dataclass(frozen=True)
class ScheduledQuestion:
    """The question with this index, at one distance."""

    index: int
    question: Question
    distance: float | None = None
    distance_tokens: int | None = None
    true_distance: int | None = None
    position: int | None = None
    skipped: str | None = None  # why it cannot be asked at this distance


def event_at(conversations: Sequence[Conversation], place: Place) -> Event:
    number, index = place
    message = conversations[number].messages[index]
    time = message.time or conversations[number].time
    return Event(
        message.text, f"{number}.{index}", message.role, time, 0, message.calls, message.tool, message.user
    )


def question_tokens(question: Question, tokenizer: Tokenizer) -> int:
    """Counts the tokens of a question and its longest answer."""
    return sum(build_prompt(question).lengths(tokenizer))


def call_tokens(call: Call, tokenizer: Tokenizer) -> int:
    """Counts the tokens of a call as the reader writes it."""
    chat = chat_format_of(tokenizer)
    plain = len(tokenizer.encode(f" {call.name}{call.arguments}"))
    return max(plain, chat.call_length(call)) if chat else plain


@dataclass(frozen=True)
class Timeline:
    conversations: Sequence[Conversation]
    questions: Sequence[Question]
    grid: Grid
    tokenizer: Tokenizer

    def events(self) -> Iterator[Event | EndConversation]:
        for number, conversation in enumerate(self.conversations):
            for index in range(len(conversation.messages)):
                yield event_at(self.conversations, (number, index))
            yield EndConversation()

    def schedule(self) -> tuple[Script, list[ScheduledQuestion]]:
        if self.grid.distances:
            return Scheduler(self).run()
        script = Script((*self.events(), Probes(tuple(self.questions))))
        return script, [ScheduledQuestion(index, question) for index, question in enumerate(self.questions)]

    def run(self) -> Generator[Step, Any, list[tuple[ScheduledQuestion, Answer]]]:
        """Yields the script to the runner, and returns each scheduled question with its answer."""
        script, asks = self.schedule()
        answers = iter((yield script))
        return [
            (ask, Answer(None, status="skipped", detail=ask.skipped) if ask.skipped else next(answers))
            for ask in asks
        ]

    def work(self) -> Work:
        messages = (message for conversation in self.conversations for message in conversation.messages)
        stream = sum(len(message.text) // _CHARACTERS_PER_TOKEN + _TOKENS_PER_MESSAGE for message in messages)
        lengths = [question_tokens(each, self.tokenizer) for q in self.questions for each in (q, *q.asides)]
        instructions = sum(len(question.instructions) // _CHARACTERS_PER_TOKEN for question in self.questions)
        repeats = max(1, len(self.grid.distances))
        return Work(
            stream_tokens=stream + self.grid.max_tokens,
            questions=repeats * len(self.questions),
            question_tokens=repeats * (instructions + sum(lengths)),
            longest_question=max(lengths, default=0),
        )

    def checked_work(self) -> Work:
        """Like `work`, but refuses to skip a question, so that every distance has the same ones."""
        for ask in self.schedule()[1]:
            require(
                not ask.skipped,
                f"distances: {ask.distance or 0:g} is {ask.distance_tokens} tokens, but {ask.skipped}; "
                "drop that distance, or raise the window or distance_unit",
            )
        return self.work()


class Deadline(NamedTuple):
    position: int  # the latest at which to ask
    question: int
    distance: float
    evidence_start: int


class Scheduler:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._grid, self._questions = timeline.grid, timeline.questions
        self._lengths = [question_tokens(question, timeline.tokenizer) for question in self._questions]
        self._unseen = [{event.id for event in question.evidence} for question in self._questions]
        self._padding = smalltalk(random.Random("padding"))
        self._transcript = Transcript()
        # Small talk repeats itself.
        self._count = functools.lru_cache(maxsize=1024)(lambda entry: len(entry.tokens(timeline.tokenizer)))
        self._last = Event("")
        self._position = 0
        self._deadlines: list[Deadline] = []
        self._steps: list[Event | Probes | EndConversation] = []
        self._asks: list[ScheduledQuestion] = []

    def run(self) -> tuple[Script, list[ScheduledQuestion]]:
        # A question's distances start at the first of these events.
        waiting = {
            index: {clue.event.id for clue in question.clues} or set(self._unseen[index])
            for index, question in enumerate(self._questions)
        }
        for event in self._timeline.events():
            if isinstance(event, EndConversation):
                self._steps.append(event)
                continue
            length = self._ask_before(event)
            for index in [index for index, ids in waiting.items() if event.id in ids]:
                del waiting[index]
                self._set_deadlines(index)
            self._append(event, length)
            for unseen in self._unseen:
                unseen.discard(event.id)
        for index in [*waiting, *{due.question for due in self._deadlines if self._unseen[due.question]}]:
            for distance in self._grid.distances:
                self._record(index, distance, skipped="it has no evidence to measure a distance from")
        self._ask_before(None)
        return Script(tuple(self._steps)), self._asks

    def _set_deadlines(self, index: int) -> None:
        for distance in self._grid.distances:
            latest = self._position + self._grid.tokens(distance) - MARGIN - self._lengths[index]
            self._deadlines.append(Deadline(latest, index, distance, self._position))
        self._deadlines.sort()

    def _ask_before(self, event: Event | None) -> int:
        """Asks the questions that cannot wait until after the event, or all of them. Returns its tokens."""
        padded, length = 0, self._length(event)
        while due := next((due for due in self._deadlines if not self._unseen[due.question]), None):
            if due.position >= self._position + length:
                break
            tokens = self._grid.tokens(due.distance)
            if due.position - self._position > max(_SLACK, tokens // 10):
                message = next(self._padding)
                padding = Event(message.text, "", message.role, self._last.time, user=self._last.user)
                if self._position + (cost := self._length(padding)) <= due.position:
                    self._append(padding, cost)
                    padded, length = padded + 1, self._length(event)
                    if padded % _PADDING_PER_CONVERSATION == 0:
                        self._steps.append(EndConversation())
                    continue
            self._ask(due)
        return length

    def _ask(self, due: Deadline) -> None:
        self._deadlines.remove(due)
        span = self._position + self._lengths[due.question] - due.evidence_start
        if span > self._grid.tokens(due.distance):
            reason = f"the evidence, the question and its answer take {span} tokens"
            self._record(due.question, due.distance, skipped=reason)
            return
        self._record(due.question, due.distance, true_distance=span, position=due.evidence_start)
        question = self._questions[due.question]
        if isinstance(last := self._steps[-1], Probes):
            self._steps[-1] = Probes((*last.questions, question))
        else:
            self._steps.append(Probes((question,)))

    def _length(self, event: Event | None) -> int:
        """Returns the tokens that the event would take next, which depend on the one before it."""
        if event is None:
            return 2 * _MAX_DISTANCE
        return self._count(copy.copy(self._transcript).entry(event))

    def _record(self, index: int, distance: float, **fields: Any) -> None:
        tokens = self._grid.tokens(distance)
        self._asks.append(ScheduledQuestion(index, self._questions[index], distance, tokens, **fields))

    def _append(self, event: Event, length: int) -> None:
        self._steps.append(event)
        self._transcript.add(event)
        self._position += length
        self._last = event
