"""Reflexion (Shinn et al., arXiv 2303.11366), with our own prompt."""

import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from memhorizon.backends.stores.common.batching import as_notes, check_may_write, format_events
from memhorizon.backends.stores.common.options import Count, Length, ReplyTokens
from memhorizon.backends.stores.common.origins import trace_origins
from memhorizon.backends.stores.common.records import Record, fit_notes
from memhorizon.backends.stores.common.text import split_if_long
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.store import Note, Query, Store
from memhorizon.core.suite.registry import store
from memhorizon.core.text.sentences import drop_unfinished

PREFIX = "Lesson from a failed try: "
EMPTY_LESSONS = "reflections without one whole sentence, which gave no lesson"
_MAX_CHUNK_CHARS = 2000  # so that the end of one huge event can be kept
_PROMPT = """An assistant tried a task, and failed. It will now start again, and will see only your advice.

{earlier}What happened:
{trajectory}

The last reply may have missed something that was said earlier. In at most {words} words, say what the \
assistant should do next time, with the exact names and values. Reply with the advice alone."""


@store("reflexion")
@dataclass
class Reflexion(Store):
    """Reflexion: after a failed trial of a task, a model writes a lesson that the next trial reads."""

    cites: ClassVar[bool] = False
    needs_trials: ClassVar[bool] = True
    write_cost: ClassVar[float] = 1

    lessons: Count = 3  # the newest ones are kept
    lesson_tokens: ReplyTokens | None = None  # by default half of what a read may add
    trajectory_tokens: Length = 4096  # the end of a trial that the model reads

    _trajectory: deque[tuple[Event, int]] = field(default_factory=deque, init=False)  # each with its tokens
    _tokens: int = field(default=0, init=False)
    _trial_ended: bool = field(default=False, init=False)
    _lessons: list[Record] = field(default_factory=list, init=False)

    def check(self, budget: Budget) -> None:
        check_may_write(budget)

    def write(self, event: Event) -> None:
        if self._trial_ended:  # the task has started again
            self._trajectory, self._tokens, self._trial_ended = deque(), 0, False
        for text in split_if_long(event.text, _MAX_CHUNK_CHARS):
            tokens = self.services.count(f"{event.role or ''} {text}")
            self._trajectory.append((replace(event, text=text), tokens))
            self._tokens += tokens
            while self._tokens > self.trajectory_tokens:
                self._tokens -= self._trajectory.popleft()[1]

    def end_trial(self, last_step: Sequence[Event]) -> None:
        self._trial_ended = True
        services, whose = self.services, Query("", user=last_step[0].user)
        events = [event for event, _ in self._trajectory if whose.may_see(event.user)] + list(last_step)
        own = [lesson for lesson in self._lessons if lesson.user == whose.user]
        tokens = self.lesson_tokens or max(
            2, (services.budget.read_tokens or services.budget.window // 4) // 2
        )
        earlier = "".join(f"Advice that did not help: {lesson.text}\n\n" for lesson in own)
        prompt = _PROMPT.format(earlier=earlier, trajectory=format_events(events), words=max(1, tokens // 2))
        reply = services.reply([{"role": "user", "content": prompt}], tokens)
        if not (text := " ".join((drop_unfinished(reply.text) if reply.cut else reply.text).split())):
            services.tally(EMPTY_LESSONS, fault=True)
            return
        origins = trace_origins(text, [*as_notes(events), *(Note(each.text, each.origins) for each in own)])
        kept = [*own, Record(text, (), user=whose.user, origins=origins)][-self.lessons :]
        self._lessons = [lesson for lesson in self._lessons if lesson.user != whose.user] + kept
        services.log("lesson", text)
        services.tally("lessons")

    def forget(self, event_id: str) -> None:
        self._trajectory = deque(pair for pair in self._trajectory if pair[0].id != event_id)
        self._tokens = sum(tokens for _, tokens in self._trajectory)
        self._lessons = [lesson for lesson in self._lessons if not lesson.came_from(event_id)]

    def fork(self) -> Self:
        """A probe may be tried again, and its lessons must not stay. They go into a new list."""
        return copy.copy(self)

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        visible = [lesson for lesson in reversed(self._lessons) if query.may_see(lesson.user)]
        newest_first = [replace(lesson, text=PREFIX + lesson.text) for lesson in visible]
        return fit_notes(newest_first, query, max_tokens, self.services)

    def contents(self) -> list[Note]:
        """The trajectory is left out, since no read returns it."""
        return [Note(lesson.text) for lesson in self._lessons]
