"""Plays any episode against any system."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, assert_never

from memhorizon.core.budget import Budget
from memhorizon.core.episode import (
    Answer,
    EndConversation,
    Episode,
    Event,
    Passage,
    Probes,
    Question,
    Script,
    Step,
    Turn,
)
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Prompt, Reader
from memhorizon.core.sample import Sample
from memhorizon.core.store import Query
from memhorizon.core.system import System
from memhorizon.tasks.memory import Memory, as_line

if TYPE_CHECKING:
    from memhorizon.backends.embedding import Embedder

_TIMED_TOKENS = 8
_TIMED_QUESTIONS = 3


class Runner:
    """One history: a fresh context and fresh stores, which see only events, queries and prompts."""

    def __init__(
        self, system: System, reader: Reader, embedder: "Embedder", budget: Budget, meter: Meter
    ) -> None:
        self._system = system
        self._meter = meter
        self._session = reader.open(system.context.build(), budget.window)
        self._memory = Memory([part.build() for part in system.stores], reader, embedder, budget, meter)
        self._benchmark_ids: dict[str, str] = {}  # by the id that the system sees
        self._conversation = 0
        self._latest: deque[tuple[Prompt, float]] = deque(maxlen=_TIMED_QUESTIONS)

    def play(self, episode: Episode, *, timed: bool = False) -> list[Sample]:
        """With `timed`, latency is measured once the episode has ended."""
        reply = None
        while True:
            try:
                step = episode.send(reply)
            except StopIteration as end:
                samples: list[Sample] = end.value
                break
            reply = self._take(step)
        if timed:
            self._time()
        self._memory.close(self._session.length)
        self._meter.stream_tokens += self._session.length
        self._meter.keys_attended = max(self._meter.keys_attended, self._session.keys_attended)
        return samples

    def _take(self, step: Step) -> Any:
        match step:
            case Event():
                self._session.observe(self._admit(step))
            case Passage():
                losses = self._session.losses([self._admit(event) for event in step.events])
                self._weigh_context()
                return losses
            case Probes():
                return self._ask([step])
            case Script():
                return self._ask(step.steps)
            case Turn(question):
                (answer,) = self._ask([Probes((question,))], probe=False)
                self._take(Event(f"{question.text}{answer.text or ''}\n", time=question.time))
                return answer
            case EndConversation():
                self._memory.end_conversation()
                self._conversation += 1
            case _:
                assert_never(step)
        return None

    def _admit(self, event: Event) -> Event:
        """Gives the event an id that says nothing, and writes it to the stores."""
        opaque = replace(event, id=str(len(self._benchmark_ids)), conversation=self._conversation)
        self._benchmark_ids[opaque.id] = event.id
        self._memory.write(opaque)
        return opaque

    def _ask(self, steps: Sequence[Event | Probes], *, probe: bool = True) -> list[Answer]:
        """The stores take the steps one by one, so none sees an event or a question early."""
        script: list[Event | Prompt] = []
        recalled: list[tuple[Prompt, frozenset[str]]] = []
        for step in steps:
            if isinstance(step, Event):
                script.append(self._admit(step))
                continue
            self._memory.settle()
            asked = [self._recall(question, probe) for question in step.questions]
            script += [prompt for prompt, _ in asked]
            recalled += asked
        answers = self._answer(script)
        self._meter.questions += len(recalled)
        self._weigh_context()
        return [
            replace(answer, notes="".join(prompt.notes), sources=sources)
            for answer, (prompt, sources) in zip(answers, recalled, strict=True)
        ]

    def _answer(self, script: list[Event | Prompt]) -> list[Answer]:
        if self._system.context.cls.remembers:
            return self._session.answer(script)
        # Without a history, the same prompt always gets the same answer.
        prompts = [step for step in script if isinstance(step, Prompt)]
        events, distinct = [step for step in script if isinstance(step, Event)], list(dict.fromkeys(prompts))
        answers = dict(zip(distinct, self._session.answer([*events, *distinct]), strict=True))
        return [answers[prompt] for prompt in prompts]

    def _recall(self, question: Question, probe: bool) -> tuple[Prompt, frozenset[str]]:
        """The prompt for a question, and the benchmark's ids of the events behind its notes."""
        if self._system.oracle:
            texts, seconds = [event.text for event in question.evidence], 0.0
            sources = {event.id for event in question.evidence}
        else:
            notes, seconds = self._memory.read(Query(question.text, question.time), probe=probe)
            texts = [note.text for note in notes]
            sources = {self._benchmark_ids.get(source, "") for note in notes for source in note.sources}
        prompt = Prompt(tuple(map(as_line, texts)), question.text, question.options, question.max_tokens)
        self._latest.append((prompt, seconds))
        return prompt, frozenset(sources - {""})

    def _weigh_context(self) -> None:
        self._meter.device_bytes = max(self._meter.device_bytes, self._session.device_bytes())

    def _time(self) -> None:
        """Questions were answered in packed passes, so a few are asked again alone, as a user would."""
        for prompt, read_seconds in self._latest:
            if (seconds := self._session.time_answer(prompt)) is not None:
                self._meter.query_seconds.append(read_seconds + seconds)
        self._meter.token_seconds += self._session.time_tokens(_TIMED_TOKENS)
        self._meter.timed_at = self._session.length
