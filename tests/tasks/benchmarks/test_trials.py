"""Repeated trials of agent tasks and tool calls, and the lessons that `reflexion` draws from them."""

import re
from dataclasses import replace

import pytest

from memhorizon import InputError
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Answer
from memhorizon.core.suite.schema import load_suite
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.agent.benchmark import Agent
from memhorizon.tasks.benchmarks.toolargs.benchmark import ToolArgs
from memhorizon.tasks.benchmarks.trials import with_trials
from memhorizon.tasks.planning.plan import make_plan
from tests.actors import VALUES, actor, mentioned
from tests.scripted import ScriptedReader, episodes_of, play, shards_of

BUDGET = Budget(256, 200)


def by_trial(samples, trials):
    return [sum(each.metrics[f"passed_by_trial_{n}"] for each in samples) for n in range(1, trials + 1)]


def agent(system, reader, **options):
    found = shards_of(Agent(**{"distances": (2,), "samples": 20, "trials": 3} | options))
    return play(episodes_of(found), system, reader, BUDGET)


def repeats_the_fact(messages):
    """Quotes the last line that names a value, before the failed step."""
    lines = re.findall(r"^(?:user|tool): (.*)", messages[0]["content"], re.M)[:-2]
    facts = [line for line in lines if (VALUES | {"yes", "no"}) & set(mentioned(line))]
    return facts[-1] if facts else "Try again."


def test_a_lesson_rescues_a_task_that_a_retry_alone_does_not():
    options = {"patterns": ("requirement",), "samples": 8}
    plain, _ = agent("sinks", actor(sees=6), **options)
    taught, meter = agent("reflexion", actor(sees=6, write=repeats_the_fact), **options)
    first = sum(each.correct for each in plain)
    assert first <= 4 and by_trial(plain, 3) == [first] * 3 and by_trial(taught, 3) == [first, 8, 8]
    assert meter.tallies["lessons"] == 8 - first and meter.write_model_tokens > 0


def test_trials_change_nothing_in_the_first_and_start_with_an_empty_context():
    once, one_meter = agent("retrieval", actor(sees=6), trials=1)
    thrice, meter = agent("retrieval", reader := actor(sees=6))
    assert [(s.correct, s.trajectory) for s in once] == [(s.correct, s.trajectory) for s in thrice]
    assert len(reader.sessions) > len(thrice) and {len(each.asked[0][0]) for each in reader.sessions} == {0}
    assert meter.stream_tokens == sum(each.length for each in reader.sessions) > one_meter.stream_tokens


def test_the_user_who_does_a_step_gives_no_store_its_call():
    silent = ScriptedReader(lambda history, prompt: "no call", lambda messages: "Try again.")
    samples, _ = agent("reflexion", silent, trials=2)
    assert len(silent.prompts) == len(samples) == 20
    for sample, (message,) in zip(samples, silent.prompts, strict=True):
        assert sample.question in message["content"] and not re.search(r"\w\(\w+=", message["content"])


def test_chance_is_that_of_a_guesser_who_never_repeats():
    for sample in agent("sinks", actor(), trials=5, samples=4)[0]:
        count = len(sample.options)
        assert [sample.chances[f"passed_by_trial_{n}"] for n in (1, 2, 5)] == [1 / count, 2 / count, 1]


def calls(system, later_reply):
    """The reader makes a wrong call unless it is shown a lesson. Returns the reader too."""
    found = shards_of(ToolArgs(samples=4, distances=(1, 2), trials=3, wordings="development"))
    gold = {task.request: [] for shard in found for each in shard.histories for task in each.tasks}
    for task in (task for shard in found for each in shard.histories for task in each.tasks):
        gold[task.request].append(task.gold)

    def choose(history, prompt):
        known = next((each for request, each in gold.items() if request in prompt.text), None)
        if known and prompt.notes:
            return later_reply(known[min(len(prompt.notes), len(known)) - 1])
        return Answer("wrong()", call=Call("wrong", "{}"))

    reader = ScriptedReader(choose, lambda messages: f"Advice {len(reader.prompts)}.")
    return play(episodes_of(found), system, reader, BUDGET)[0], reader


def test_a_calls_lessons_add_up_and_reach_no_other_question():
    """Twins share a request, so the reader tries one's call after one lesson and the other's after two."""
    samples, reader = calls("reflexion", lambda call: Answer(call.text, call=call))
    assert by_trial(samples, 3) == [0, 4, 8] and {sample.notes for sample in samples} == {""}
    assert len(reader.prompts) == 4 + 2 * 4
    first = [text for (message,) in reader.prompts if "did not help" not in (text := message["content"])]
    assert len(first) == 8 and not any(each.expected in text for each in samples for text in first)
    assert by_trial(calls("sinks", None)[0], 3) == [0, 0, 0]


@pytest.mark.parametrize(("status", "value"), [("truncated", 0), ("error", None)])
def test_a_bad_later_reply_fails_and_a_failed_request_is_missing(status, value):
    samples, _ = calls("reflexion", lambda call: Answer(None, status=status))
    assert {tuple(each.metrics[f"passed_by_trial_{n}"] for n in (1, 2, 3)) for each in samples} == {
        (0, value, value)
    }


def test_reflexion_without_trials_is_refused(suite):
    with pytest.raises(InputError, match="reflexion learns only from failed trials; set trials"):
        make_plan(load_suite(suite | {"systems": ["reflexion"]}))


def test_a_chance_of_zero_is_not_missing():
    sample = replace(agent("sinks", actor(), trials=1, samples=2)[0][0], chance=0.0, chances=None)
    assert with_trials(sample, [], 2).chances == {"passed_by_trial_1": 0, "passed_by_trial_2": 0}
