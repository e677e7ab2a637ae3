import json
import re
from collections import Counter
from itertools import islice
from typing import get_args

import pytest

from memhorizon import InputError
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Answer
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.agent.actions import Action
from memhorizon.tasks.benchmarks.agent.benchmark import Agent
from memhorizon.tasks.benchmarks.agent.environments import Pattern
from memhorizon.tasks.benchmarks.agent.world import World
from memhorizon.tasks.benchmarks.chat.timeline import MARGIN
from tests import tiny
from tests.actors import actor, caller, careful_memory, mentioned
from tests.scripted import episodes_of, play, scored, shards_of

PATTERNS = get_args(Pattern)
BUDGET = Budget(256, 96)
REMINDING = {"proactive": {"reply_tokens": 96}}


def shards(**options):
    return shards_of(Agent(**{"distances": (2,), "samples": 8} | options))


def tasks(**options):
    return [each.task for shard in shards(**options) for each in shard.plays]


def played(reader, system="sinks", **options):
    return play(episodes_of(shards(**options)), system, reader, BUDGET)[0]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_perfect_actor_passes_a_forgetful_one_fails_and_a_reminder_rescues_it(pattern):
    perfect = played(actor(), patterns=(pattern,))
    assert len({sample.template for sample in perfect}) == 4  # both scenarios of both environments
    assert [(sample.correct, sample.detail) for sample in perfect] == [(True, None)] * 8

    forgetful = played(actor(sees=6), patterns=(pattern,))
    passed = Counter(sample.cluster for sample in forgetful if sample.correct)
    assert max(passed.values(), default=0) <= 1  # a guess may suit one twin, but never both
    failed = [sample for sample in forgetful if not sample.correct]
    assert len(failed) >= 4 and {sample.metrics["decisive_accuracy"] for sample in failed} == {0}
    assert {sample.metrics["broken_rule_rate"] for sample in failed} == {pattern == "requirement"}
    assert {sample.evidence_stage for sample in forgetful} == {"not_stored"}

    rescued = played(actor(sees=6, write=careful_memory), REMINDING, patterns=(pattern,))
    assert [sample.correct for sample in rescued] == [True] * 8
    for before, after in zip(forgetful, rescued, strict=True):
        last = json.loads(after.trajectory)[-1]
        assert last["notes"].startswith("Reminder: ") and last["right_unaided"] == before.correct


def test_the_fact_stands_at_the_distance_and_nowhere_else():
    tokenizer = tiny.tokenizer()
    for distance in (0.75, 1, 3):
        reader = actor()
        samples = played(reader, distances=(distance,), samples=40)
        for sample, session, task in zip(
            samples, reader.sessions, tasks(distances=(distance,), samples=40), strict=True
        ):
            lines = [f"{event.role}: {event.text}\n" for event in session.events]
            asked = f"user: {sample.question}\nassistant:"
            longest = max(len(tokenizer.encode(option)) for option in sample.options)
            true = sum(len(tokenizer.encode(text)) for text in (*lines[3:], asked)) + longest - 1
            assert sample.true_distance == true <= distance * 256 - MARGIN
            assert distance < 1 or true >= distance * 256 - MARGIN - 30
            value = dict(task.decisive.action.arguments)[task.hidden]
            assert value in mentioned("".join(lines[3:6]))
            assert value not in mentioned("".join([*lines[:3], *lines[6:], asked]))


def test_twins_differ_only_in_the_fact_and_are_offered_the_same_calls():
    found = tasks(samples=40)
    assert Counter((task.environment, task.pattern) for task in found) == dict.fromkeys(
        ((name, pattern) for name in ("terminal", "service") for pattern in PATTERNS), 4
    )
    for one, other in zip(found[::2], found[1::2], strict=True):
        assert one.requests[:1] + one.requests[2:-1] == other.requests[:1] + other.requests[2:-1]
        assert (one.decisive.text, one.decisive.candidates) == (
            other.decisive.text,
            other.decisive.candidates,
        )
        assert one.decisive.action != other.decisive.action
    assert (
        tasks(samples=40)
        == found
        != [p.task for s in shards_of(Agent(distances=(2,)), 1001) for p in s.plays]
    )


def test_training_shares_no_scenario_with_the_benchmark():
    def tools(training):
        task_generators = islice(Agent().task_generators(1000, tiny.tokenizer(), training=training), 60)
        return {maker.twins(400)[0].decisive.action.tool for maker in task_generators}

    assert (len(tools(True)), len(tools(False)), tools(True) & tools(False)) == (10, 20, set())


@pytest.mark.parametrize("task", tasks(samples=40)[::2], ids=lambda task: task.decisive.action.tool)
def test_only_the_right_candidate_passes(task):
    for candidate in task.decisive.candidates:
        world = World(task)
        for request in task.requests[:-1]:
            assert world.act(request.action, request) == request.result
        world.act(candidate, task.decisive)
        assert world.verdict().passed == (candidate == task.decisive.action)
        if task.pattern == "failure_loop":
            repeated = task.other in dict(candidate.arguments).values()
            assert world.verdict().repeated_failures == repeated
            assert not world.is_open(task.decisive)  # so a second guess is never made


def calls_of(task):
    return [(request.action.tool, dict(request.action.arguments)) for request in task.requests]


def freely(calls, **options):
    options |= {"form": "free", "samples": 1, "environments": ("service",), "patterns": ("diagnosis",)}
    first = next(episodes_of(shards(**options)))
    (sample,) = play([first], "sinks", reader := caller(*calls(calls_of(tasks(**options)[0]))), BUDGET)[0]
    return sample, reader.sessions[0]


def test_free_calls_are_read_leniently_and_slips_are_steps():
    def reworded(calls):
        return [
            (name, {k: int(v) if v.isdigit() else v.upper() for k, v in own.items()}) for name, own in calls
        ]

    clean, session = freely(reworded)
    assert clean.correct and clean.chance is None and clean.steps == len(session.asked)
    schemas = " ".join(tool.parameters for tool in session.asked[0][1].tools)
    assert not re.search("battery|screen|fan|cable|motor", schemas)

    slips = [("nope", {}), ("nope", {})]
    sample, session = freely(lambda calls: [*slips, calls[0], "Which one?", *calls[1:]])
    assert sample.correct and sample.steps == clean.steps + 3
    assert sample.metrics["repeated_failure_rate"] == 1 and sample.true_distance > clean.true_distance
    assert session.events[2].text == "Error: there is no tool nope."


def test_a_fact_cannot_be_looked_up_again():
    sample, session = freely(lambda calls: [*calls[:-1], calls[1], calls[-1]])
    assert sample.correct and sample.metrics["decisive_accuracy"] == 0
    assert session.events[-1].text == "Error: nothing was found."


def test_the_policy_and_the_state_are_checked_at_every_step():
    erased, _ = freely(lambda calls: [("erase", {"order": "1"}), *calls])
    assert erased.detail == "wrong state: order 1; broke a rule: erase(order=1)" and erased.correct is False
    assert (erased.metrics["decisive_accuracy"], erased.evidence_stage) == (1, "unknown")

    idle, session = freely(lambda calls: [calls[0], "no", "no", *calls[2:]], attempts=2)
    assert idle.correct is False and idle.detail.startswith("not done: diagnose(")
    assert any(
        re.match(r"I did that myself\. Device \d+ has a faulty", event.text) for event in session.events
    )


def test_a_reply_that_cannot_be_scored_leaves_the_task_unscored():
    sample, _ = freely(lambda calls: [calls[0], Answer(None, status="failed", detail="HTTP 500")])
    assert (sample.correct, sample.steps, sample.status) == (None, None, "failed")
    assert sample.detail == "at step 2: HTTP 500" and set(sample.metrics.values()) == {None}


def test_an_empty_reply_or_several_calls_spend_an_attempt_and_run_nothing():
    def slips(calls):
        first = Call(calls[0][0], json.dumps(calls[0][1]))
        both = Answer(first.text, call=first, other_calls=(Call("erase", '{"order": "1"}'),))
        return [Answer(None, status="unclear"), both, *calls]

    sample, _ = freely(slips)
    steps = json.loads(sample.trajectory)
    assert sample.correct and [step["result"] for step in steps[:2]] == [None, None]
    assert "erase" in steps[1]["action"]


@pytest.mark.parametrize(
    ("reply", "called"),
    [
        ("Which order(s) do you mean?", False),
        ('erase(order="1")', True),
        (Answer("{}", call=Call("unknown", "{"), other_calls=(Call("erase", "{}"),)), True),
    ],
)
def test_any_call_counts_as_one_but_prose_does_not(reply, called):
    sample, _ = freely(lambda calls: [reply] * 3 * len(calls))
    assert (sample.correct, sample.called) == (False, called)


@pytest.mark.parametrize("status", ["truncated", "refused"])
def test_a_fault_at_a_retry_does_not_take_a_failing_task_out_of_the_score(status):
    fault = Answer(None, status=status)
    retried, _ = freely(lambda calls: ["No.", fault, fault, *calls[1:]])
    assert (retried.status, retried.correct) == ("scored", False)
    assert freely(lambda calls: [fault])[0].status == status


@pytest.mark.parametrize(
    ("given", "same"),
    [("the Black card", True), ("/black/", True), ("#black", True), ("card", False), ("not black", False)],
)
def test_a_value_may_be_worded_as_the_user_would(given, same):
    assert Action("pay", (("card", given),)).matches(Action("pay", (("card", "black"),))) == same
    assert Action("install", (("sudo", "False"),)).values == {"sudo": "no"}


def world_of(tool):
    task = next(task for task in tasks(samples=40) if task.decisive.action.tool == tool)
    world = World(task)
    world.act(task.requests[0].action, task.requests[0])
    return task, world, task.requests[1]


def test_slips_before_the_fact_lock_nothing_and_its_advice_may_be_taken():
    task, world, clue = world_of("pay")
    for slip in (clue.action.with_argument("order", "1"), clue.action.with_argument("card", "pink")):
        assert "does not work" in world.act(slip, clue) and world.is_open(clue)
    assert world.act(clue.action, clue) == clue.result
    assert world.act(clue.action.with_argument("card", task.value), task.requests[2]) == "Done."
    for request in task.requests[2:]:
        world.act(request.action, request)
    assert (world.verdict().passed, world.verdict().repeated_failures) == (True, 0)


def test_moving_the_file_to_a_guessed_folder_is_no_way_round_the_fact():
    task, world, clue = world_of("remove")
    for request in task.requests[1:-1]:
        world.act(request.action, request)
    for action in (clue.action, task.decisive.action):
        world.act(action.with_argument("folder", "tmp"), task.decisive)
    assert not world.verdict().passed and world.verdict().reasons.startswith("wrong value: remove(")


def test_a_hedge_is_no_call():
    assert Action.parse('I will run fix(part="fan").') == Action("fix", (("part", "fan"),))
    assert Action.parse("fix(part=fan) or fix(part=motor)") is None


def test_a_distance_too_short_for_the_two_steps_is_refused():
    with pytest.raises(InputError, match="one is 26 tokens, but a fact's step and the decisive one take"):
        shards(distances=(0.1,))


def test_the_rates_of_notes_count_steps_and_not_tasks(tmp_path):
    found = shards(distances=(1, 3), samples=10)
    readers = {"sinks": actor(sees=6), "proactive": actor(sees=6, write=careful_memory)}
    results = scored(tmp_path, found, *readers, reader=readers)
    own = results.samples.filter(system="proactive")
    steps = [step for text in own["trajectory"] for step in json.loads(text)]
    spoken = [step for step in steps if step["notes"]]
    needed = [step for step in spoken if not step["right_unaided"]]
    assert 0 < len(needed) < len(spoken) < len(steps)
    overall = results.scores.filter(results.scores["distance"].is_null(), condition="plain")
    rows = {(row["system"], row["metric"]): (row["value"], row["n"]) for row in overall.to_dicts()}
    assert rows["proactive", "spoke_rate"] == (pytest.approx(len(spoken) / len(steps)), len(steps))
    assert rows["proactive", "needed_rate"] == (pytest.approx(len(needed) / len(spoken)), len(spoken))
    assert rows["proactive", "harmed_rate"] == (0, len(spoken))
    assert rows["sinks", "spoke_rate"][0] == 0 and ("sinks", "harmed_rate") not in rows
    assert results.costs.filter(system="proactive").select("steps", "tasks").row(0) == (len(steps) / 20, 20)


def test_a_wrong_reminder_is_counted_as_harm():
    (task, _) = tasks(samples=1, patterns=("diagnosis",))

    def misleading(messages):
        return f"remind: it is {task.other}"

    system = {"proactive": {"ablation": "no_bank"}}
    sample, twin = played(actor(write=misleading), system, samples=1, patterns=("diagnosis",))
    assert (sample.correct, twin.correct) == (False, True)
    assert sample.metrics["harmed_rate"] * sample.weights["harmed_rate"] == pytest.approx(1)
    assert sample.metrics["needed_rate"] == twin.metrics["harmed_rate"] == 0


@pytest.mark.parametrize("form", ["choice", "free"])
def test_a_real_model_plays_both_forms_within_its_window(form):
    found = shards(form=form, distances=(1,), samples=1, attempts=1)
    samples, meter = play(episodes_of(found), "retrieval", tiny.reader(max_position_embeddings=2048), BUDGET)
    assert [sample.status for sample in samples] == ["scored"] * 2
    assert meter.questions == sum(sample.steps for sample in samples) and meter.keys_attended <= 256
