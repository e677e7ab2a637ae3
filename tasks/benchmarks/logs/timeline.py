"""Schedules questions at set distances along real messages, with no filler.

Distances are measured as in `chat/timeline.py`. A real message can be longer than a distance, so one that
spans the point where a question is due is split there in two.
"""

from collections import deque
from dataclasses import replace
from typing import Self

from memhorizon.core.benchmark import Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import EndConversation, Event, Question, Script
from memhorizon.tasks.benchmarks.chat.answers import find_evidence, make_timeline
from memhorizon.tasks.benchmarks.chat.timeline import Deadline, Grid, ScheduledQuestion, Scheduler, Timeline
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
        return _SplittingScheduler(self).run()

    def work(self) -> Work:
        padded = super().work()
        return replace(padded, stream_tokens=padded.stream_tokens - self.grid.max_tokens)


class _SplittingScheduler(Scheduler):
    """Splits a message where the chats' scheduler would add small talk."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline)
        self._never_split = {event.id for question in self._questions for event in question.evidence}

    def run(self) -> tuple[Script, list[ScheduledQuestion]]:
        waiting = {question.clues[0].event.id: index for index, question in enumerate(self._questions)}
        events = deque(self._timeline.events())
        while events and (waiting or self._deadlines):
            event = events.popleft()
            if isinstance(event, EndConversation):
                self._steps.append(event)
                continue
            length = self._length(event)
            if not self._deadlines or self._position + length <= self._deadlines[0].position:
                if event.id in waiting:
                    self._set_deadlines(waiting.pop(event.id))
                self._append(event, length)
                continue
            due = self._deadlines[0]
            if head := self._head(event, due):
                self._append(head, self._length(head))
                event = replace(event, text=event.text[len(head.text) :].removeprefix(" "), calls=())
            self._ask(due)
            if event.text or not head:
                events.appendleft(event)
        while self._deadlines:  # if splitting has made the history shorter
            self._ask(self._deadlines[0])
        return Script(tuple(self._steps)), self._asks

    def _head(self, event: Event, due: Deadline) -> Event | None:
        """Returns the message's start that fits before the deadline, if the question would be too early."""
        room = due.position - self._position
        if event.id in self._never_split or room <= max(_SLACK, self._grid.tokens(due.distance) // 20):
            return None
        head, text = replace(event, text="", id="", calls=()), event.text
        for tokens in range(room - self._length(head), 0, -max(1, room // 100)):
            text = text_prefix(text, tokens, self._timeline.tokenizer)
            space = text.rfind(" ", max(1, len(text) - _LONGEST_WORD))
            head = replace(head, text=text if space < 0 else text[:space])
            if head.text.strip() and self._length(head) <= room:
                return head
        return None
