"""Repeated trials of a task: their option, their scores, and how a script's probes are tried again.

The only feedback is that a trial failed, so it cannot give the answer away.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Protocol, TypeAlias

from pydantic import Field

from memhorizon.core.benchmark import MAX_TRIALS
from memhorizon.core.episode import Answer, Episode, Event, Probes, RetryProbe, RetryTask, Script, Step
from memhorizon.core.sample import Sample

Trials: TypeAlias = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
# Only a failed task is tried again, so leaving out a bad reply in a later trial would raise the score.
FAILED_STATUSES = ("truncated", "refused", "unclear")


class Trial(Protocol):
    """One attempt at a whole task, which gives one sample."""

    @property
    def last_step(self) -> tuple[Event, ...]: ...

    def run(self) -> Episode: ...


def with_trials(sample: Sample, later: Sequence[bool | None], trials: int) -> Sample:
    """Adds whether the task had passed by each trial. `later` has the outcomes after the sample's own.

    Their chance is that of a guesser who never repeats a choice. An outcome of None was not scored.
    """
    if trials == 1:
        return sample
    outcomes = [sample.correct, *later]
    outcomes += outcomes[-1:] * (trials - len(outcomes))
    names = [f"passed_by_trial_{number}" for number in range(1, trials + 1)]
    passed = {name: None if each is None else float(each) for name, each in zip(names, outcomes, strict=True)}
    chance = sample.chance
    chances = {} if chance is None else {name: min(1, n * chance) for n, name in enumerate(names, 1)}
    return replace(
        sample, metrics=(sample.metrics or {}) | passed, chances=(sample.chances or {}) | chances or None
    )


def play_trials(new_rollout: Callable[[], Trial], trials: int) -> Episode:
    """Tries the task until it passes. The sample is that of the first trial, with the later outcomes."""
    rollout = new_rollout()
    (first,) = yield from rollout.run()
    outcomes = [first.correct]
    while outcomes[-1] is False and len(outcomes) < trials:
        yield RetryTask(rollout.last_step)
        rollout = new_rollout()
        (sample,) = yield from rollout.run()
        outcomes.append(False if sample.status in FAILED_STATUSES else sample.correct)
    return [with_trials(first, outcomes[1:], trials)]


def retry_probes(
    script: Script, trials: int, outcome: Callable[[int, Answer], bool | None]
) -> Generator[Step, Any, list[tuple[Answer, list[bool | None]]]]:
    """Plays the script, and returns each probe's first answer with the outcomes of its later trials.

    `outcome` takes the probe's number in the script. A failed probe is tried again before the history goes
    on, so every trial has the same distance.
    """
    if trials == 1:
        return [(answer, []) for answer in (yield script)]
    results: list[tuple[Answer, list[bool | None]]] = []
    start = 0
    for end, step in enumerate(script.steps, 1):
        if not isinstance(step, Probes):
            continue
        answers, start = (yield Script(script.steps[start:end])), end
        for question, answer in zip(step.questions, answers, strict=True):

            def later_outcome(again: Answer, number: int = len(results)) -> bool | None:
                return False if again.status in FAILED_STATUSES else outcome(number, again)

            failed = outcome(len(results), answer) is False
            later = (yield RetryProbe(question, answer, trials - 1, later_outcome)) if failed else []
            results.append((answer, later))
    yield Script(script.steps[start:])
    return results
