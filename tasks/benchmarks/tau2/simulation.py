"""The state of one task: Sierra's environment, the messages, the limits and the evaluator's verdict."""

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from memhorizon.core.episode import AskUser
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.tau2.package import Domain, load_domain, tau2

Role = Literal["assistant", "user"]
RESPOND_TOOL = "respond"
USER_STOP, AGENT_ERROR = "user_stop", "agent_error"
MAX_STEPS, TOO_MANY_ERRORS = "max_steps", "too_many_errors"
_EARLY_ENDS = {
    AGENT_ERROR: "the agent's reply was empty",
    MAX_STEPS: "the conversation reached max_steps",
    TOO_MANY_ERRORS: "the failed tool calls reached max_errors",
}


@dataclass(frozen=True)
class Result:
    """What a tool returned."""

    text: str
    is_mistake: bool  # the call failed, or it writes and matches no gold action


@dataclass(frozen=True)
class Verdict:
    passed: bool | None  # None if the evaluator could not decide
    reasons: str | None = None


class Simulation:
    """Counts steps and errors as Sierra's orchestrator does: a message is a step, and so are its results."""

    def __init__(self, domain: Domain, task_id: str, max_steps: int, max_errors: int) -> None:
        self.task, self._domain = domain.tasks[task_id], domain
        self._max_steps, self._max_errors = max_steps, max_errors
        self._steps = self._errors = 0
        self.end: str | None = None  # why the conversation is over
        self._environment = environment = domain.new_environment()
        if state := self.task.initial_state:
            environment.set_state(state.initialization_data, state.initialization_actions, [])

        greeting = tau2().orchestrator.orchestrator.DEFAULT_FIRST_AGENT_MESSAGE
        self.greeting: str = greeting.content
        self._messages = [greeting]  # for the evaluator
        tools = environment.get_user_tools() if environment.user_tools else None
        self._user = tau2().user.user_simulator.UserSimulator(tools, str(self.task.user_scenario))
        self._user_tools = [tool.openai_schema for tool in tools or ()]
        # To the user's model, the agent is the user.
        self._user_chat: list[dict[str, Any]] = [
            {"role": "system", "content": self._user.system_prompt},
            {"role": "user", "content": self.greeting},
        ]

    def ask_user(self) -> AskUser:
        return AskUser(list(self._user_chat), self._user_tools)

    def say(self, role: Role, text: str) -> None:
        """Sends a message to the other party."""
        self._messages.append(message := _message(role, text))
        self._user_chat.append({"role": "assistant" if role == "user" else "user", "content": text})
        if role == "user" and self._user.is_stop(message):
            self.end = USER_STOP
        self._advance(1)

    def call(self, role: Role, calls: Sequence[Call], text: str = "") -> list[Result]:
        """Makes the calls of one message. Its `text` does not reach the other party."""
        ids = [f"{self._steps:06}{number:03}" for number in range(len(calls))]  # Mistral takes 9 characters
        results, made, responses = [], [], []
        for call_id, call in zip(ids, calls, strict=True):
            if refusal := _refusal(call):  # the evaluator replays the calls, so it is not shown this one
                self._errors += 1
                results.append(Result(f"Error: {refusal}", is_mistake=True))
                continue
            # The tools may keep or change the arguments, so they get a copy of their own.
            made.append(_tool_call(call_id, call, role))
            responses.append(response := self._environment.get_response(_tool_call(call_id, call, role)))
            self._errors += response.error
            results.append(Result(response.content, response.error or self._is_stray_write(made[-1])))
        if made or text:
            self._messages += [_message(role, text or None, made or None), *responses]
        if role == "user":
            self._user_chat += _as_chat(text, ids, calls, results)
        self._advance(2)
        return results

    def verdict(self) -> Verdict:
        try:
            reward = _evaluate(self._domain.name, self.task, self._messages, self.end)
        except ValueError as error:  # as when a replayed call returns another random id
            return Verdict(None, f"the evaluator could not replay the conversation: {str(error)[:300]}")
        if reward.reward == 1:
            return Verdict(True)
        return Verdict(False, _EARLY_ENDS.get(self.end or "") or "; ".join(_failed_checks(reward)))

    def _advance(self, steps: int) -> None:
        """As in Sierra's orchestrator, a limit also fails a conversation that ends on that very step."""
        self._environment.sync_tools()
        self._steps += steps
        if self._errors >= self._max_errors:
            self.end = TOO_MANY_ERRORS
        elif self._steps >= self._max_steps:
            self.end = MAX_STEPS

    def _is_stray_write(self, call: Any) -> bool:
        if call.requestor == "user" or self._environment.tools.tool_type(call.name).value != "write":
            return False
        return not any(action.compare_with_tool_call(call) for action in gold_actions(self.task))


def gold_actions(task: Any) -> list[Any]:
    return list(task.evaluation_criteria.actions or ())


def as_call(action: Any) -> Call:
    return Call(action.name, json.dumps(action.arguments, ensure_ascii=False))


@functools.cache
def passes_untouched(domain: str, task_id: str) -> bool:
    """Returns whether the task passes when the user ends it with nothing said or done."""
    return bool(_evaluate(domain, load_domain(domain).tasks[task_id], [], USER_STOP).reward == 1)


def _refusal(call: Call) -> str | None:
    if (values := call.values) is None:
        return "the arguments are not a JSON object"
    if call.name == RESPOND_TOOL:  # a valid one is a message, and is never made as a call
        return "nothing was sent; give respond a message, in a reply without other calls"
    # The calculator runs eval(), which would never finish 9**9**9**9. Its description lists no such operator.
    if call.name == "calculate" and "**" in str(values.get("expression")):
        return "powers are not supported"
    return None


def _message(role: Role, text: str | None, calls: list[Any] | None = None) -> Any:
    messages = tau2().data_model.message
    kind = messages.UserMessage if role == "user" else messages.AssistantMessage
    return kind(role=role, content=text, tool_calls=calls)


def _tool_call(call_id: str, call: Call, role: Role) -> Any:
    return tau2().data_model.message.ToolCall(
        id=call_id, name=call.name, arguments=call.values, requestor=role
    )


def _as_chat(
    text: str, ids: Sequence[str], calls: Sequence[Call], results: Sequence[Result]
) -> Iterator[dict[str, Any]]:
    """Yields the user's calls and their results as chat messages, with arguments that are valid JSON."""
    functions = ({"name": call.name, "arguments": json.dumps(call.values or {})} for call in calls)
    listed = [{"id": i, "type": "function", "function": f} for i, f in zip(ids, functions, strict=True)]
    yield {"role": "assistant", "content": text, "tool_calls": listed}
    for call_id, result in zip(ids, results, strict=True):
        yield {"role": "tool", "content": result.text, "tool_call_id": call_id}


def _evaluate(domain: str, task: Any, messages: list[Any], end: str | None) -> Any:
    evaluator = tau2().evaluator.evaluator
    run = tau2().data_model.simulation.SimulationRun(
        id="",
        task_id=task.id,
        start_time="",
        end_time="",
        duration=0,
        termination_reason=end,
        messages=messages,
    )
    return evaluator.evaluate_simulation(run, task, evaluator.EvaluationType.ALL, False, domain)


def _failed_checks(reward: Any) -> Iterator[str]:
    """Yields the checks that failed, of those kinds on which the task's reward rests."""
    failed = {kind.value for kind, value in reward.reward_breakdown.items() if value < 1}
    if "DB" in failed:
        yield "the database is not as the gold actions leave it"
    if "ENV_ASSERTION" in failed:
        yield from (f"{c.env_assertion.func_name} failed" for c in reward.env_assertions if not c.met)
    if "ACTION" in failed:
        yield from (
            f"no matching call to {c.action.name}" for c in reward.action_checks if not c.action_match
        )
    if "COMMUNICATE" in failed:
        yield from (f'the user was not told "{c.info}"' for c in reward.communicate_checks if not c.met)
