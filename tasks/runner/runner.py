"""Runs any episode against any system."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, assert_never

from memhorizon.backends.models.embedder import Embedder
from memhorizon.core import episode as steps
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Answer, Episode, Event, EvidenceTrace, Note, Probes, Question, Step
from memhorizon.core.errors import InputError, require
from memhorizon.core.meter import Meter
from memhorizon.core.process import heartbeat
from memhorizon.core.process.turns import Turn
from memhorizon.core.reader import Prompt, Reader
from memhorizon.core.sample import Sample
from memhorizon.core.store import Query
from memhorizon.core.suite.system import System
from memhorizon.core.text.notes import quote_event
from memhorizon.core.text.transcript import build_prompt
from memhorizon.tasks.runner.evidence import EvidenceTracer, Retrieval
from memhorizon.tasks.runner.memory_log import MemoryLog, excerpt
from memhorizon.tasks.runner.metered_stores import MeteredStores, cited_ids
from memhorizon.tasks.runner.placebo import placebo_notes
from memhorizon.tasks.runner.services import MeteredServices, format_note

_SKIPPED = Answer(None, status="skipped", detail="no evidence is marked, so none can be handed over")


class Runner:
    """Runs one history on a fresh context and fresh stores, which see only events, queries and prompts."""

    def __init__(
        self,
        system: System,
        reader: Reader,
        embedder: Embedder,
        budget: Budget,
        meter: Meter,
        *,
        memory_model: Reader | None = None,
        history: int = 0,
        turn: Turn | None = None,
        system_prompt: str = "",
        ask_user: Callable[[steps.AskUser], Answer] | None = None,
    ) -> None:
        self._turn, self._ask_user = turn, ask_user
        self._checkpoint = turn.checkpoint if turn else heartbeat.beat
        self.log = MemoryLog(history)
        self._system = system
        self._meter = meter
        self._tokenizer = reader.tokenizer
        self._reader, self._system_prompt = reader, system_prompt
        # The oracle is a reference, so its evidence is never cut to the window.
        self._window = sys.maxsize if system.oracle else budget.window
        self._stream_tokens = 0  # of the sessions that have ended
        self._open_session()
        names = [part.name for part in system.stores]
        if len(set(names)) < len(names):
            names = [f"{name} {number}" for number, name in enumerate(names, 1)]
        shared = reader.tokenizer_for_stores, memory_model or reader, embedder, budget, meter, self.log
        stores = {
            MeteredServices(name, *shared): part.build()
            for name, part in zip(names, system.stores, strict=True)
        }
        builders = [part.build for part in system.stores]
        self._stores = MeteredStores(stores, reader.tokenizer, budget, meter, builders)
        self._benchmark_ids: dict[str, str] = {}  # by the id that the system sees
        self._conversation = 0
        self._asked: list[tuple[Prompt, float]] = []  # each with the seconds of its retrieval

    def play(self, episode: Episode) -> list[Sample]:
        """Returns the episode's samples."""
        reply = None
        with self._stores.opened(self._turn):
            while True:
                try:
                    step = episode.send(reply)
                except StopIteration as end:
                    samples: list[Sample] = end.value
                    break
                reply = self._run_step(step)
            self._stores.flush()
        self._meter_session()
        self._stores.finish(self._stream_tokens)
        return [s if s.probe is None else replace(s, history=self.log.history) for s in samples]

    @property
    def questions(self) -> int:
        return len(self._asked)

    def time_questions(self, count: int) -> None:
        """Asks the last questions again one at a time, as a user would. They were answered in batches."""
        for prompt, read_seconds in islice(cycle(reversed(self._asked)), count):
            if (seconds := self._session.time_answer(prompt)) is not None:
                self._meter.query_seconds.append(read_seconds + seconds)
                self._meter.timed_at = max(self._meter.timed_at or 0, self._session.length)

    def time_tokens(self, count: int) -> None:
        """Decodes tokens one at a time after the history."""
        if count and (seconds := self._session.time_tokens(count)):
            self._meter.token_seconds += seconds
            self._meter.timed_at = max(self._meter.timed_at or 0, self._session.length)

    def _open_session(self, instructions: str = "") -> None:
        context, reader = self._system.context.build(), self._reader
        system_prompt = "\n\n".join(filter(None, [self._system_prompt, instructions]))
        self._session = reader.open(context, self._window, system_prompt)
        self._tracer = EvidenceTracer(
            reader.tokenizer, context, self._window, is_recurrent=reader.is_recurrent
        )

    def _meter_session(self) -> None:
        self._stream_tokens += self._session.length
        self._meter.stream_tokens += self._session.length
        self._meter.keys_attended = max(self._meter.keys_attended, self._session.keys_attended)
        self._meter.fixed_tokens = max(self._meter.fixed_tokens, self._session.fixed_tokens)

    def _run_step(self, step: Step) -> Any:
        self._checkpoint()
        match step:
            case Event():
                self._session.observe(self._write(step))
            case steps.Passage(events):
                losses = self._session.losses([self._write(event) for event in events])
                self._measure_context()
                return losses
            case Probes():
                return self._run_script([step])
            case steps.Script():
                return self._run_script(step.steps)
            case steps.Turn(question, joins):
                (answer,) = self._run_script([Probes((question,))], probe=False)
                answer = replace(answer, decisions=self.log.pop_decisions())
                for event in _turn_events(question, answer) if joins else ():
                    self._run_step(event)
                return answer
            case steps.EndConversation():
                self._stores.end_conversation()
                self._conversation += 1
            case steps.Forget(event_id):
                for opaque_id, benchmark_id in self._benchmark_ids.items():
                    if benchmark_id == event_id:
                        self._stores.forget(opaque_id)
            case steps.RetryTask(last_step):
                self._stores.end_trial([replace(event, id="") for event in last_step])
                self._run_step(steps.EndConversation())
                self._meter_session()
                self._open_session()
            case steps.RetryProbe():
                return self._retry_probe(step)
            case steps.Toolset(tools, instructions):
                if instructions:
                    require(not self._tracer.events, "an episode must give its Toolset before any event")
                    self._open_session(instructions)
                self._session.pin(tools)
            case steps.AskUser():
                if self._ask_user is None:
                    raise InputError("an episode can ask the user only if its shard has a simulated user")
                return self._ask_user(step)
            case steps.VerbatimHistory(history, chat):
                for each in history:
                    if isinstance(each, Event):
                        self._write(each)
                    else:
                        self._run_step(each)
                self._session = self._session.verbatim(chat)
                return self._session.length
            case steps.Search(text, count, time, user):
                self._stores.flush()
                ranking = self._stores.rank(Query(text, time, user), count)
                return None if ranking is None else list(self._to_benchmark_ids(ranking))
            case _:
                assert_never(step)
        return None

    def _write(self, event: Event) -> Event:
        """Writes the event to the stores under an id that reveals nothing, and returns that copy."""
        opaque = replace(event, id=str(len(self._benchmark_ids)), conversation=self._conversation)
        self._benchmark_ids[opaque.id] = event.id
        self._tracer.add(event)
        self._stores.write(opaque)
        self._checkpoint()
        return opaque

    def _run_script(self, script: Sequence[Step], *, probe: bool = True) -> list[Answer]:
        """Takes the stores through the steps one by one, and then gives the reader all of them as a batch."""
        batch: list[Event | Prompt] = []
        pending: list[tuple[Retrieval, EvidenceTrace, int]] = []
        for step in script:
            if isinstance(step, Event):
                batch.append(self._write(step))
            elif isinstance(step, Probes):
                for retrieval in self._retrieve(step.questions, probe):
                    trace = self._tracer.trace(retrieval)
                    prompts = self._prompts(retrieval, trace)
                    batch += prompts
                    pending.append((retrieval, trace, len(prompts)))
            else:
                self._run_step(step)
        replies = iter(self._ask_reader(batch))
        answers = [self._answer(retrieval, trace, [*islice(replies, n)]) for retrieval, trace, n in pending]
        self._meter.questions += len(answers)
        self._measure_context()
        return answers

    def _retry_probe(self, step: steps.RetryProbe) -> list[bool | None]:
        answer, outcomes = step.failed, list[bool | None]()
        with self._stores.forked(), self.log.at_probe(step.failed.probe):
            while len(outcomes) < step.trials and outcomes[-1:] in ([], [False]):
                self._checkpoint()
                self._stores.end_trial(_turn_events(step.question, answer))
                (answer,) = self._ask_reader([self._read(step.question, probe=True)[1]])
                self._meter.questions += 1
                outcomes.append(step.outcome(answer))
        return outcomes

    def _read(self, question: Question, *, probe: bool) -> tuple[list[Note], Prompt]:
        """Returns the stores' notes for the question, and the reader's prompt."""
        if self._system.oracle:
            notes, seconds = [Note(quote_event(event), (event.id,)) for event in question.evidence], 0.0
        else:
            query = Query(question.text, question.time, question.user, question.role)
            read, seconds = self._stores.read(query, probe=probe)
            notes = self._with_benchmark_ids(read)
        shown = placebo_notes(notes, question.text, self._tokenizer) if self._system.placebo else notes
        prompt = build_prompt(question, tuple(format_note(note.text) for note in shown))
        if not self._skips(question):
            self._asked.append((prompt, seconds))
        return notes, prompt

    def _retrieve(self, questions: Sequence[Question], probe: bool) -> Iterator[Retrieval]:
        """Fetches the notes for questions that are asked at the same point of the history."""
        self._stores.flush()
        by_store = self._stores.contents()
        for name, held in by_store.items():
            self.log.record_contents(name, held, self.log.probe)
        listed = [held for held in by_store.values() if held is not None]
        contents = self._with_benchmark_ids([note for held in listed for note in held])
        for question in questions:
            self._checkpoint()
            notes, prompt = self._read(question, probe=probe)
            yield Retrieval(
                question,
                prompt,
                notes=[] if self._system.placebo else notes,
                contents=contents if listed else None,
                all_listed=len(listed) == len(by_store),
                all_cite=all(part.cls.cites for part in self._system.stores),
                events=self._tracer.events,
                probe=self.log.probe,
            )
        self.log.probe += 1

    def _skips(self, question: Question) -> bool:
        return self._system.oracle and question.unmarked

    def _prompts(self, retrieval: Retrieval, trace: EvidenceTrace) -> list[Prompt]:
        """Returns the question's prompt, those of its asides, and last the one without notes, if wanted."""
        question, prompt = retrieval.question, retrieval.prompt
        if self._skips(question):
            return []
        # Slots may hold what the stores have lost.
        may_be_shown = trace.stage in ("shown", "unknown") or self._system.context.cls.keeps_slots
        extra = [build_prompt(aside, prompt.notes) for aside in question.asides] if may_be_shown else []
        if question.unaided and prompt.notes:
            extra.append(replace(prompt, notes=()))
        return [prompt, *(replace(each, aside=True) for each in extra)]

    def _ask_reader(self, batch: list[Event | Prompt]) -> list[Answer]:
        if self._system.context.cls.remembers:
            return self._session.answer(batch)
        # Without a history, the same prompt always gets the same answer.
        events = [item for item in batch if isinstance(item, Event)]
        prompts = [item for item in batch if isinstance(item, Prompt)]
        distinct = list(dict.fromkeys(prompts))
        answers = dict(zip(distinct, self._session.answer([*events, *distinct]), strict=True))
        return [answers[prompt] for prompt in prompts]

    def _answer(self, retrieval: Retrieval, trace: EvidenceTrace, replies: list[Answer]) -> Answer:
        """Combines the reader's replies to `_prompts` with what memory did for the question."""
        question, contents = retrieval.question, retrieval.contents
        reply, *asides = replies or [_SKIPPED]
        unaided = asides.pop() if asides and question.unaided and retrieval.prompt.notes else None
        if reply.slots:
            slots = replace(reply.slots, notes=tuple(self._with_benchmark_ids(reply.slots.notes)))
            self.log.record_contents("slots", slots.notes, retrieval.probe)
            trace, contents = self._tracer.trace(retrieval, slots), [*(contents or ()), *slots.notes]
        elif reply.sent:
            trace = self._tracer.trace(retrieval, sent=reply.sent)
        return replace(
            reply,
            notes="".join(retrieval.prompt.notes),
            sources=cited_ids(retrieval.notes) - {""},
            trace=replace(trace, searched=bool(self._system.stores) and not self._system.placebo),
            asides=tuple(aside.text for aside in asides),
            unaided=unaided,
            remembered=None if contents is None else excerpt(contents, {e.id for e in question.evidence}),
            probe=retrieval.probe,
        )

    def _to_benchmark_ids(self, opaque_ids: Sequence[str]) -> tuple[str, ...]:
        return tuple(self._benchmark_ids.get(opaque_id, "") for opaque_id in opaque_ids)

    def _with_benchmark_ids(self, notes: Sequence[Note]) -> list[Note]:
        return [replace(note, sources=self._to_benchmark_ids(note.sources)) for note in notes]

    def _measure_context(self) -> None:
        if (size := self._session.device_bytes()) is not None:
            self._meter.device_bytes = max(self._meter.device_bytes or 0, size)
        self._stores.charge_offloaded(self._session.external_bytes())


def _turn_events(question: Question, answer: Answer) -> list[Event]:
    """Returns the events with which a turn joins the history."""
    text, calls = answer.text or "", (answer.call,) if answer.call else ()
    if question.role is None:
        return [Event(f"{question.text}{text}\n", time=question.time)]
    asked = Event(question.text, role=question.role, time=question.time, user=question.user)
    return [asked, replace(asked, text=text.strip(), role="assistant", calls=calls)]
