"""Plays one task as a conversation between the reader, the simulated user and the tools, and scores it."""

import json
from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeAlias

from memhorizon.core.benchmark import Shard
from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Episode, Event, Question, Step, Toolset, Turn
from memhorizon.core.sample import RETRYABLE, Sample, Status
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.tools import Call, Tool
from memhorizon.tasks.benchmarks.tau2.package import load_domain
from memhorizon.tasks.benchmarks.tau2.simulation import (
    AGENT_ERROR,
    RESPOND_TOOL,
    USER_STOP,
    Simulation,
    as_call,
    gold_actions,
    passes_untouched,
)
from memhorizon.tasks.benchmarks.trials import play_trials

# A reader that has tools is asked for a call, and a local one can write nothing else.
RESPOND = Tool(
    RESPOND_TOOL,
    "Send a message to the user, and wait for their reply.",
    json.dumps({"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}),
)
AFTER_LONG_MESSAGE = "(Go on from the message above.)"
_Steps: TypeAlias = Generator[Step, Any, None]


@dataclass(frozen=True)
class Limits:
    max_steps: int
    max_errors: int
    max_tokens: int
    message_tokens: int


@dataclass(frozen=True)
class Tau2Shard(Shard):
    """Its track is the domain. It holds only the tasks' ids, since a worker has the package."""

    # A higher max_cost must not make a job a new one.
    unhashed = ("user",)

    task_ids: tuple[str, ...]
    limits: Limits
    package: str  # its version
    user: Endpoint
    user_options: str  # a hash of those that can change a reply

    def episodes(self, tokenizer: Tokenizer) -> Iterator[Episode]:
        rollouts = (partial(Rollout, self.track, each, self.limits, tokenizer) for each in self.task_ids)
        return (play_trials(new_rollout, self.work.trials) for new_rollout in rollouts)


def user_of(shard: Shard) -> Endpoint | None:
    """Returns the model that answers the `AskUser` steps of the shard's episodes."""
    return shard.user if isinstance(shard, Tau2Shard) else None


class _NoReplyError(Exception):
    """Ends a conversation that cannot be scored."""

    def __init__(self, status: Status, who: str, detail: str | None) -> None:
        super().__init__(f"{who}: {detail or status}")
        self.status = status


class Rollout:
    """The system gets the user's words, and the agent's own calls and results, and nothing else."""

    def __init__(self, domain: str, task_id: str, limits: Limits, tokenizer: Tokenizer) -> None:
        self._domain, self._limits, self._tokenizer = load_domain(domain), limits, tokenizer
        self._tools = (*self._domain.tools, RESPOND)
        self._simulation = Simulation(self._domain, task_id, limits.max_steps, limits.max_errors)
        self._history: list[Event] = []  # what the system has been given
        self._pending = [Event(self._simulation.greeting, role="assistant")]
        self._trajectory: list[dict[str, Any]] = []
        self._calls: list[Call] = []  # the agent's
        self._user_calls: list[Call] = []  # since the agent's last step

    @property
    def last_step(self) -> tuple[Event, ...]:
        return tuple(self._pending or self._history[-1:])

    def run(self) -> Episode:
        yield Toolset(self._tools, self._domain.instructions)
        try:
            while not self._simulation.end:
                yield from self._user_step() if self._pending[-1].role == "assistant" else self._agent_step()
        except _NoReplyError as error:
            detail = f"at step {len(self._trajectory) + 1}, {error}"
            return [self._sample(status=error.status, detail=detail, metrics={"finished_rate": None})]
        verdict = self._simulation.verdict()
        sample = self._sample(
            status="unscored" if verdict.passed is None else "scored",
            correct=verdict.passed,
            detail=verdict.reasons,
            called=bool(self._calls),
            metrics={"finished_rate": float(self._simulation.end == USER_STOP)},
        )
        return [sample]

    def _user_step(self) -> _Steps:
        answer: Answer = yield self._simulation.ask_user()
        if answer.text is None:  # the other statuses would blame the reader
            status = answer.status if answer.status and answer.status in RETRYABLE else "unscored"
            raise _NoReplyError(status, "the simulated user", answer.detail)
        if answer.call:
            self._user_calls += (calls := [answer.call, *answer.other_calls])
            self._simulation.call("user", calls, answer.text)
            return
        self._simulation.say("user", answer.text)
        if not self._simulation.end:
            self._pending.append(Event(answer.text, role="user"))

    def _agent_step(self) -> _Steps:
        latest = self._pending[-1]
        answer = yield from self._ask_agent(latest)
        if answer.text is None and answer.status != "unclear":
            raise _NoReplyError(answer.recorded()["status"], "the agent", answer.detail)
        words, calls = _words_and_calls(answer)
        results = self._simulation.call("assistant", calls) if calls else []
        if words:
            self._simulation.say("assistant", words)
        elif not calls:
            self._simulation.end = AGENT_ERROR
        action = "\n".join(filter(None, [words, *(call.signature for call in calls)]))
        said = "\n".join(filter(None, [words, *(call.text for call in calls)]))  # as the proxy words it
        self._pending.append(Event(said, role="assistant", calls=tuple(calls)))
        self._pending += [
            Event(r.text, role="tool", tool=c.name) for c, r in zip(calls, results, strict=True)
        ]
        unseen = ", ".join(call.signature for call in self._user_calls)
        step = {
            "mark": f"after the user's {unseen}" if unseen else None,
            "request": latest.text if latest.role == "user" else "",
            "memory": [asdict(decision) for decision in answer.decisions],
            "notes": answer.notes.strip(),
            "action": action,
            "result": "\n".join(result.text for result in results) if calls else None,
            "right": bool(action) and not any(result.is_mistake for result in results),
            "right_unaided": None,
        }
        self._trajectory.append(step)
        self._calls += calls
        self._user_calls = []

    def _ask_agent(self, latest: Event) -> Generator[Step, Any, Answer]:
        """The latest message is the question, unless it is too long to be sure of a place in the window."""
        is_long = len(self._tokenizer.encode(latest.text)) > self._limits.message_tokens
        joining, self._pending = (self._pending, []) if is_long else (self._pending[:-1], [latest])
        yield from joining
        self._history += joining
        question = Question(
            AFTER_LONG_MESSAGE if is_long else latest.text,
            max_tokens=self._limits.max_tokens,
            role=latest.role,
            tools=self._tools,
            evidence=tuple(self._history),
        )
        answer: Answer = yield Turn(question, joins=False)
        return answer

    def _sample(self, **fields: Any) -> Sample:
        domain, task = self._domain.name, self._simulation.task
        expected = [f"{action.requestor}: {as_call(action).signature}" for action in gold_actions(task)]
        expected += [f'assistant says "{text}"' for text in task.evaluation_criteria.communicate_info or ()]
        return Sample(
            track=domain,
            sample_id=f"{domain}/{task.id}",
            cluster=f"{domain}/{task.id}",
            question=str(task.user_scenario),
            answer="\n".join(call.signature for call in self._calls),
            expected="\n".join(expected),
            chance=float(passes_untouched(domain, task.id)),
            scorer="verifier",
            evidence_stage="unknown",
            steps=len(self._trajectory),
            trajectory=json.dumps(self._trajectory, ensure_ascii=False),
            **fields,
        )


def _words_and_calls(answer: Answer) -> tuple[str, list[Call]]:
    """Returns what the agent says, in plain text or through `respond`, or else its calls."""
    if answer.call is None:
        return (answer.text or "").strip(), []
    calls = [answer.call, *answer.other_calls]
    messages = [(call.values or {}).get("message") if call.name == RESPOND.name else None for call in calls]
    words = [each for each in messages if isinstance(each, str)]
    return ("\n".join(words).strip(), []) if len(words) == len(calls) else ("", calls)
