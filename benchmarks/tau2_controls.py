"""Plays every task of `tau2` with a scripted agent and a scripted user. They are controls, and no systems.

    python -m benchmarks.tau2_controls [DOMAIN ...]

gold makes the task's gold calls and says what it must. nothing makes no call. wrong is gold with one wrong
argument, in the last call that writes and has any.
"""

import gc
import json
import sys
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from memhorizon.core.episode import Answer, AskUser, Episode, Turn
from memhorizon.core.sample import Sample
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.tau2.package import Domain, load_domain, tau2
from memhorizon.tasks.benchmarks.tau2.rollout import Limits, Rollout
from memhorizon.tasks.benchmarks.tau2.simulation import as_call, gold_actions

LIMITS = Limits(max_steps=200, max_errors=10, max_tokens=512, message_tokens=1024)
Calls = Sequence[tuple[str, Call]]  # each with who makes it


class Bytes:
    """A tokenizer, which only decides whether a message is long."""

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def decode(self, tokens: Sequence[int]) -> str:
        return bytes(tokens).decode()


class Script:
    """Makes the calls in their order. The user stops once they are made and the agent has spoken."""

    def __init__(self, calls: Calls, words: str = "Done.") -> None:
        self._calls, self._words, self._has_spoken = deque(calls), words, False

    def next(self, role: str) -> Call | str:
        if self._calls and self._calls[0][0] == role:
            return self._calls.popleft()[1]
        if role == "assistant":
            self._has_spoken = True
            return self._words
        return str(tau2().user.base.STOP) if self._has_spoken and not self._calls else "Go on."

    def play(self, episode: Episode) -> Sample:
        answer = None
        while True:
            try:
                step = episode.send(answer)
            except StopIteration as end:
                sample: Sample = end.value[0]
                return sample
            answer = None
            if isinstance(step, AskUser | Turn):
                move = self.next("user" if isinstance(step, AskUser) else "assistant")
                answer = Answer("", call=move) if isinstance(move, Call) else Answer(move)


def gold_calls(task: Any) -> list[tuple[str, Call]]:
    return [(action.requestor, as_call(action)) for action in gold_actions(task)]


def gold_words(task: Any) -> str:
    return " ".join(["Done.", *(task.evaluation_criteria.communicate_info or ())])


def with_wrong_argument(calls: Calls, writing: set[str]) -> Calls | None:
    for index, (role, call) in reversed(list(enumerate(calls))):
        if call.name in writing and (values := call.values):
            name, value = list(values.items())[-1]
            wrong = (
                value[:-1]
                if isinstance(value, list)
                else f"{value}0"
                if isinstance(value, str)
                else value + 1
            )
            changed = Call(call.name, json.dumps(values | {name: wrong}))
            return [*calls[:index], (role, changed), *calls[index + 1 :]]
    return None


def writing_tools(domain: Domain) -> set[str]:
    environment = domain.new_environment()
    kits = filter(None, [environment.tools, environment.user_tools])
    return {name for kit in kits for name in kit.tools if kit.tool_type(name).value == "write"}


def run_domain(domain: Domain) -> None:
    writing, counts = writing_tools(domain), Counter[str]()
    for task_id, task in domain.tasks.items():
        calls, words = gold_calls(task), gold_words(task)
        scripts = {"gold": Script(calls, words), "nothing": Script([])}
        if wrong := with_wrong_argument(calls, writing):
            scripts["wrong"] = Script(wrong, words)
        for name, script in scripts.items():
            sample = script.play(Rollout(domain.name, task_id, LIMITS, Bytes()).run())
            counts[f"{name} played"] += 1
            counts[f"{name} passed"] += bool(sample.correct)
            if sample.correct != (name == "gold") or (name == "nothing" and sample.chance != sample.correct):
                writes = [call.name for _, call in calls if call.name in writing]
                print(
                    name, sample.sample_id, sample.correct, sample.chance, sample.detail, writes, flush=True
                )
        gc.collect(0)
    print(domain.name, dict(counts), flush=True)


def main() -> None:
    gc.disable()  # each conversation loads its database three times, and most of that would be collection
    for name in sys.argv[1:] or ("airline", "retail", "telecom"):
        run_domain(load_domain(name))


if __name__ == "__main__":
    main()
