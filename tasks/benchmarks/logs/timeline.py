"""Schedules questions at set distances along real messages, with no filler.

Distances are measured as in `chat/timeline.py`. A real message can be longer than a distance, so one that
spans the point where a question is due is split there in two.
"""

import copy
from collections import deque
from dataclasses import dataclass, replace
from typing import Self

from memhorizon.core.benchmark import Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import EndConversation, Event, Probes, Question, Script
from memhorizon.core.text.transcript import Transcript
from memhorizon.tasks.benchmarks.chat.answers import find_evidence, make_timeline
from memhorizon.tasks.benchmarks.chat.timeline import (
    MARGIN,
    Grid,
    ScheduledQuestion,
    Timeline,
    question_tokens,
)
from memhorizon.tasks.benchmarks.logs.excerpts import text_prefix
from memhorizon.tasks.datasets.history import History

_SLACK = 8  # tokens by which a question may come early, or a twentieth of the distance if that is more
_LONGEST_WORD = 24  # characters; without a space that near, a message is split anywhere


class LogTimeline(Timeline):
    """The history must go on for the longest distance after each question's clue."""

    @classmethod
    def of(cls, history: History, grid: Grid, tokenizer: Tokenizer) -> Self:
        """A withdrawal is a clue too, although the answer to it abstains. Who gave the clue also asks."""
        questions: list[Question] = []
        asked = make_timeline(history, grid, 1, tokenizer).questions
        for gold, question in zip(history.questions, asked, strict=True):
            _, clues = find_evidence(history.conversations, gold)
            questions.append(replace(question, clues=clues, role=clues[0].event.role))
        return cls(history.conversations, questions, grid, tokenizer)

    def schedule(self) -> tuple[Script, list[ScheduledQuestion]]:
        return _Scheduler(self).run()

    def work(self) -> Work:
        padded = super().work()
        return replace(padded, stream_tokens=padded.stream_tokens - self.grid.max_tokens)


@dataclass(frozen=True, order=True)
class _Deadline:
    position: int  # the latest at which to ask
    question: int
    distance: float
    clue_start: int


class _Scheduler:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._grid, self._tokenizer = timeline, timeline.grid, timeline.tokenizer
        self._lengths = [question_tokens(question, self._tokenizer) for question in timeline.questions]
        self._unseen = {
            question.clues[0].event.id: index for index, question in enumerate(timeline.questions)
        }
        self._never_split = {event.id for question in timeline.questions for event in question.evidence}
        self._transcript, self._position = Transcript(), 0
        self._deadlines: list[_Deadline] = []
        self._steps: list[Event | Probes | EndConversation] = []
        self._asks: list[ScheduledQuestion] = []

    def run(self) -> tuple[Script, list[ScheduledQuestion]]:
        events = deque(self._timeline.events())
        while events and (self._unseen or self._deadlines):
            event = events.popleft()
            if isinstance(event, EndConversation):
                self._steps.append(event)
                continue
            length = self._length(event)
            if not self._deadlines or self._position + length <= self._deadlines[0].position:
                self._append(event, length)
                continue
            due = self._deadlines.pop(0)
            if head := self._head(event, due):
                self._append(head, self._length(head))
                event = replace(event, text=event.text[len(head.text) :].removeprefix(" "), calls=())
            self._ask(due)
            if event.text or not head:
                events.appendleft(event)
        for due in self._deadlines:  # if splitting has made the history shorter
            self._ask(due)
        return Script(tuple(self._steps)), self._asks

    def _head(self, event: Event, due: _Deadline) -> Event | None:
        """Returns the message's start that fits before the deadline, if the question would be too early."""
        room = due.position - self._position
        if event.id in self._never_split or room <= max(_SLACK, self._grid.tokens(due.distance) // 20):
            return None
        head, text = replace(event, text="", id="", calls=()), event.text
        for tokens in range(room - self._length(head), 0, -max(1, room // 100)):
            text = text_prefix(text, tokens, self._tokenizer)
            space = text.rfind(" ", max(1, len(text) - _LONGEST_WORD))
            head = replace(head, text=text if space < 0 else text[:space])
            if head.text.strip() and self._length(head) <= room:
                return head
        return None

    def _append(self, event: Event, length: int) -> None:
        if (index := self._unseen.pop(event.id, None)) is not None:
            for distance in self._grid.distances:
                latest = self._position + self._grid.tokens(distance) - MARGIN - self._lengths[index]
                self._deadlines.append(_Deadline(latest, index, distance, self._position))
            self._deadlines.sort()
        self._steps.append(event)
        self._transcript.add(event)
        self._position += length

    def _ask(self, due: _Deadline) -> None:
        question, tokens = self._timeline.questions[due.question], self._grid.tokens(due.distance)
        ask = ScheduledQuestion(due.question, question, due.distance, tokens)
        span = self._position + self._lengths[due.question] - due.clue_start
        if span > tokens:
            skipped = f"the evidence, the question and its answer take {span} tokens"
            self._asks.append(replace(ask, skipped=skipped))
            return
        self._asks.append(replace(ask, true_distance=span, position=due.clue_start))
        if isinstance(last := self._steps[-1], Probes):
            self._steps[-1] = Probes((*last.questions, question))
        else:
            self._steps.append(Probes((question,)))

    def _length(self, event: Event) -> int:
        """Returns the tokens that the event would take next, which depend on the one before it."""
        return len(copy.copy(self._transcript).entry(event).tokens(self._tokenizer))
