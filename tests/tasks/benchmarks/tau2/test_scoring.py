"""Conversations are scripted, and Sierra's own orchestrator is the independent answer."""

import json
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from benchmarks.tau2_controls import (
    LIMITS,
    Bytes,
    Script,
    gold_calls,
    gold_words,
    with_wrong_argument,
    writing_tools,
)
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.tau2.package import load_domain, tau2
from memhorizon.tasks.benchmarks.tau2.rollout import Rollout

pytestmark = pytest.mark.skipif(not find_spec("tau2"), reason="it needs the extra tau2")


def play(domain, task, script, **limits):
    return script.play(Rollout(domain, task.id, replace(LIMITS, **limits), Bytes()).run())


def first_task(domain, wanted):
    return next(task for task in load_domain(domain).tasks.values() if wanted(task))


def refuelling():
    """A telecom task in which both the agent and the user act."""
    return first_task("telecom", lambda task: "refuel_data" in [call.name for _, call in gold_calls(task)])


def by_sierra(domain, task, script, max_steps=200, max_errors=10):
    """Returns the reward and the number of the agent's messages."""
    package, environment = tau2(), load_domain(domain).new_environment()
    messages, evaluator = package.data_model.message, package.evaluator.evaluator

    def speaking_as(role, kind):
        def generate(_, state):
            if isinstance(move := script.next(role), str):
                return kind(role=role, content=move), state
            call = messages.ToolCall(id="1", name=move.name, arguments=move.values, requestor=role)
            return kind(role=role, tool_calls=[call]), state

        return generate

    agent = package.agent.llm_agent.LLMAgent([], "")
    user = package.user.user_simulator.UserSimulator(instructions="")
    agent.generate_next_message = speaking_as("assistant", messages.AssistantMessage)
    user.generate_next_message = speaking_as("user", messages.UserMessage)
    orchestrator = package.orchestrator.orchestrator.Orchestrator
    run = orchestrator(
        domain, agent, user, environment, task, max_steps=max_steps, max_errors=max_errors
    ).run()
    reward = evaluator.evaluate_simulation(run, task, evaluator.EvaluationType.ALL, False, domain).reward
    return SimpleNamespace(reward=reward, steps=sum(each.role == "assistant" for each in run.messages) - 1)


@pytest.mark.parametrize(
    ("domain", "tool"),
    [
        ("airline", "book_reservation"),
        ("retail", "exchange_delivered_order_items"),
        ("telecom", "refuel_data"),
    ],
)
def test_gold_passes_and_a_wrong_argument_or_no_call_fails(domain, tool):
    task = first_task(domain, lambda task: tool in [call.name for _, call in gold_calls(task)])
    calls, words = gold_calls(task), gold_words(task)
    wrong = with_wrong_argument(calls, writing_tools(load_domain(domain)) & {tool})
    gold, mistaken, idle = (play(domain, task, Script(each, words)) for each in (calls, wrong, []))
    assert [(s.status, s.correct, s.chance) for s in (gold, mistaken, idle)] == [
        ("scored", True, 0),
        ("scored", False, 0),
        ("scored", False, 0),
    ]
    assert (gold.called, idle.called, gold.detail) == (True, False, None)
    assert ("assert_" if domain == "telecom" else "the database") in mistaken.detail
    assert [step["right"] for step in json.loads(mistaken.trajectory)].count(False) == 1


def test_what_the_user_must_be_told_counts():
    task = first_task("retail", lambda task: task.evaluation_criteria.communicate_info)
    sample = play("retail", task, Script(gold_calls(task), "Done."))
    assert (sample.correct, sample.detail) == (False, 'the user was not told "10"')


def test_a_task_that_needs_no_change_has_a_chance_of_one():
    task = first_task("airline", lambda task: not gold_calls(task))
    sample = play("airline", task, Script([]))
    assert (sample.correct, sample.chance) == (True, 1)


def test_the_step_limit_falls_where_sierras_does():
    task, outcomes = refuelling(), set()
    for max_steps in range(1, 16):
        ours = play("telecom", task, Script(gold_calls(task)), max_steps=max_steps)
        theirs = by_sierra("telecom", task, Script(gold_calls(task)), max_steps)
        assert (ours.status, ours.correct, ours.steps) == ("scored", theirs.reward, theirs.steps)
        outcomes.add((ours.correct, ours.detail, ours.metrics["finished_rate"]))
    assert outcomes == {(False, "the conversation reached max_steps", 0), (True, None, 1)}


@pytest.mark.parametrize(("max_errors", "passes"), [(2, False), (3, True)])
def test_the_error_limit_falls_where_sierras_does(max_errors, passes):
    task = refuelling()
    calls = [("assistant", Call("no_such_tool", "{}")), ("user", Call("reboot_device", '{"x": 1}'))]
    calls += gold_calls(task)
    ours = play("telecom", task, Script(calls), max_errors=max_errors)
    theirs = by_sierra("telecom", task, Script(calls), max_errors=max_errors)
    assert (ours.correct, theirs.reward, ours.steps) == (passes, passes, theirs.steps)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (Call("calculate", '{"expression": "9**9**9**9"}'), "powers are not supported"),
        (Call("get_customer_by_id", '{"customer_id": '), "the arguments are not a JSON object"),
        (Call("respond", '{"text": "Hello"}'), "nothing was sent"),
    ],
)
def test_a_call_that_cannot_be_made_is_an_error_and_the_task_goes_on(call, error):
    task = refuelling()
    sample = play("telecom", task, Script([("assistant", call), *gold_calls(task)]))
    step = json.loads(sample.trajectory)[0]
    assert sample.correct
    assert step["result"].startswith("Error: ") and error in step["result"] and not step["right"]


def test_a_conversation_that_the_evaluator_cannot_replay_is_unscored(monkeypatch):
    task, tools = refuelling(), tau2().domains.telecom.tools.TelecomTools
    name, results, real = "get_customer_by_name", iter(["one", "another"]), tools.use_tool
    monkeypatch.setattr(
        tools,
        "use_tool",
        lambda s, tool_name, **k: next(results) if tool_name == name else real(s, tool_name, **k),
    )
    sample = play("telecom", task, Script([("assistant", Call(name, "{}")), *gold_calls(task)]))
    assert (sample.status, sample.correct) == ("unscored", None)
    assert "could not replay" in sample.detail
