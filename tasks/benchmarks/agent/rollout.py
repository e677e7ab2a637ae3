"""Runs one task against an actor, with a scripted user, and scores it."""

import json
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from memhorizon.core.benchmark import Shard, Work
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Episode, Event, Step, Toolset, Turn
from memhorizon.core.sample import Sample
from memhorizon.core.text.notes import quote_event
from memhorizon.core.text.words import mentions
from memhorizon.tasks.benchmarks.agent.actions import makes_call, parse_action
from memhorizon.tasks.benchmarks.agent.environments import environment
from memhorizon.tasks.benchmarks.agent.task import CLUE_STEP, Request, Task, event_tokens
from memhorizon.tasks.benchmarks.agent.world import World
from memhorizon.tasks.benchmarks.trials import play_trials

TRACK = "tasks"
RETRY = "That did not do it. "
_FACT = "fact"  # the id of each event that states the fact


@dataclass(frozen=True)
class PlacedTask:
    """A task at one distance."""

    task: Task
    distance: float
    distance_tokens: int
    attempts: int
    counterfactual: bool

    def work(self, tokenizer: Tokenizer) -> Work:
        task = self.task
        lengths = [task.request_tokens(request, tokenizer) for request in task.requests]
        policy = len(tokenizer.encode(environment(task.environment).policy))
        events = [event for request in task.requests for event in task.ideal_events(request)]
        return Work(
            stream_tokens=event_tokens(events, tokenizer),
            questions=len(lengths),
            question_tokens=sum(lengths) + policy * len(lengths),
            longest_question=max(lengths) + len(tokenizer.encode(RETRY)),
        )


@dataclass(frozen=True)
class AgentShard(Shard):
    plays: tuple[PlacedTask, ...]

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        return (play_trials(partial(Rollout, each, tokenizer), self.work.trials) for each in self.plays)


class Rollout:
    def __init__(
        self,
        placed: PlacedTask,
        tokenizer: Tokenizer,
        simulated_actor: Callable[[Answer, Request, bool], Answer] | None = None,
    ) -> None:
        """A dry run's `simulated_actor` replaces each answer. It is told whether the step is a retry."""
        self._simulated_actor = simulated_actor
        self._placed, self._task, self._tokenizer = placed, placed.task, tokenizer
        self._world = World(placed.task)
        self._trajectory: list[dict[str, Any]] = []  # each action of the actor, as the sample stores it
        self._answers: list[Answer] = []  # the answers behind those actions
        self._pending: list[Event] = []  # the last step's events go to no store, since nothing follows
        self.last_step: tuple[Event, ...] = ()  # without what the user then did, which would be the answer
        self._facts: list[Event] = []
        self._length = 0
        self._starts: list[int] = []  # of each request

    def run(self) -> Episode:
        if self._task.free:
            yield Toolset(self._task.tools)
        for number, request in enumerate(self._task.requests):
            self._starts.append(self._length)
            if (answer := (yield from self._attempt(number, request))) is not None:
                return [self._unscored(answer)]
        return [self._scored()]

    def _attempt(self, number: int, request: Request) -> Generator[Step, Any, Answer | None]:
        """Asks until the request is served. Returns any answer that cannot be scored, which ends the task."""
        task, world = self._task, self._world
        for attempt in range(self._placed.attempts):
            yield from self._pending
            text = RETRY + request.text if attempt else request.text
            evidence = tuple(self._facts) if request is task.decisive else ()
            question = task.question(
                request, text, self._tokenizer, evidence, unaided=self._placed.counterfactual
            )
            answer = _normalize((yield Turn(question, joins=False)), retry=attempt > 0)
            if answer.text is None:
                self.last_step = tuple(task.events(text, None, "", None))
                return answer
            if self._simulated_actor:
                answer = self._simulated_actor(answer, request, attempt > 0)
            action = parse_action(answer)
            result = world.act(action, request) if action else None
            events = task.events(text, action, answer.text or "", result)
            self._pending, self.last_step = self._track(number, events), tuple(events)
            self._answers.append(answer)
            step = {
                "mark": {CLUE_STEP: "fact", len(task.requests) - 1: "decisive"}.get(number),
                "request": text,
                "memory": [asdict(decision) for decision in answer.decisions],
                "notes": answer.notes.strip(),
                "action": action.format(quoted=task.free) if action and events[1].calls else events[1].text,
                "result": result,
                "right": _is_right(answer, request),
                "right_unaided": answer.unaided and _is_right(_normalize(answer.unaided), request),
            }
            self._trajectory.append(step)
            if not world.is_open(request):
                return None
        world.step_in(request)
        # Naming the call would give it away to a later trial, through the stores.
        event = Event(f"I did that myself. {request.result}", role="user")
        self._pending += self._track(number, [event])
        return None

    def _track(self, number: int, events: list[Event]) -> list[Event]:
        """Counts the events' tokens, and returns them with an id on those that state the fact."""
        self._length += event_tokens(events, self._tokenizer)
        if number == CLUE_STEP:
            events = [replace(e, id=_FACT) if mentions(e.text, self._task.value) else e for e in events]
        self._facts += [event for event in events if event.id]
        return events

    def _sample(self, **fields: Any) -> Sample:
        placed, task = self._placed, self._task
        return Sample(
            track=TRACK,
            kind=task.pattern,
            sample_id=f"{task.cluster}/{task.twin}/{placed.distance:g}",
            cluster=task.cluster,
            twin=task.twin,
            distance=placed.distance,
            distance_tokens=placed.distance_tokens,
            template=f"{task.environment}/{task.decisive.action.tool}",
            question=task.decisive.text,
            options=task.options(task.decisive) or None,
            evidence="".join(f"{quote_event(event)}\n" for event in self._facts),
            expected=task.decisive.action.format(quoted=task.free),
            chance=None if task.free else 1 / len(task.decisive.candidates),
            scorer="verifier",
            trajectory=json.dumps(self._trajectory, ensure_ascii=False),
            **fields,
        )

    def _unscored(self, answer: Answer) -> Sample:
        detail = f"at step {len(self._answers) + 1}" + (f": {answer.detail}" if answer.detail else "")
        missing = dict.fromkeys(("decisive_accuracy", "broken_rule_rate", "repeated_failure_rate"))
        return self._sample(status=answer.recorded()["status"], detail=detail, metrics=missing)

    def _scored(self) -> Sample:
        task, verdict, rates = self._task, self._world.verdict(), self._step_rates()
        decisive = [step["mark"] for step in self._trajectory].index("decisive")
        step, answer = self._trajectory[decisive], self._answers[decisive]
        fields = answer.recorded() | {"answer": step["action"], "detail": verdict.reasons}
        if step["right"] and not verdict.passed:  # the failure is not one of recall
            fields["evidence_stage"] = "unknown"
        if task.pattern in ("failure_loop", "entity_state"):
            action = parse_action(answer)
            fields["stale"] = action is not None and action.values.get(task.hidden) == task.other.lower()
        end = self._starts[-1] + task.request_tokens(task.decisive, self._tokenizer)
        return self._sample(
            **fields,
            correct=verdict.passed,
            called=any(makes_call(each, environment(task.environment).tools) for each in self._answers),
            true_distance=end - self._starts[CLUE_STEP],
            position=self._starts[CLUE_STEP],
            retrieved=_FACT in answer.sources,
            steps=len(self._answers),
            metrics={
                "decisive_accuracy": float(step["right"]),
                "broken_rule_rate": float(verdict.broken_rules > 0),
                "repeated_failure_rate": float(verdict.repeated_failures > 0),
                **{name: sum(hits) / len(hits) for name, hits in rates.items()},
            },
            weights={name: len(hits) for name, hits in rates.items()},
            chances=None if task.free else {"decisive_accuracy": 1 / len(task.decisive.candidates)},
        )

    def _step_rates(self) -> dict[str, list[bool]]:
        """Returns each rate's outcome at every step that it applies to. A rate with none is left out."""
        pairs = [(s["right"], s["right_unaided"]) for s in self._trajectory if s["right_unaided"] is not None]
        rates = {
            "spoke_rate": [bool(answer.notes) for answer in self._answers],
            "needed_rate": [not unaided for _, unaided in pairs],
            "helped_rate": [aided and not unaided for aided, unaided in pairs],
            "harmed_rate": [unaided and not aided for aided, unaided in pairs],
        }
        return {name: hits for name, hits in rates.items() if hits}


def _normalize(answer: Answer, *, retry: bool = False) -> Answer:
    """Turns an empty reply, or one with several calls, into an invalid action, which costs an attempt.

    So does a cut or refused reply to a retry. Only tasks with a mistake have retries, so leaving those
    unscored would raise the score.
    """
    if answer.status == "unclear" or (retry and answer.status in ("truncated", "refused")):
        return replace(answer, text="", status=None)
    others = [call.text for call in answer.other_calls]
    return replace(answer, text=" ".join([answer.text or "", *others])) if others else answer


def _is_right(answer: Answer, request: Request) -> bool | None:
    action = parse_action(answer)
    return None if answer.text is None else action is not None and action.matches(request.action)
