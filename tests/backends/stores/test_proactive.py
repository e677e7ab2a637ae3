import re

import pytest

from memhorizon import InputError
from memhorizon.backends.stores.proactive import prompts
from memhorizon.backends.stores.proactive.store import Proactive
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Completion
from memhorizon.core.store import Query
from memhorizon.core.tools import Call
from memhorizon.tasks.runner.memory_log import MemoryLog
from tests.scripted import ScriptedReader, lent


class Watched:
    """A store whose memory model gives these replies in turn."""

    def __init__(self, *replies, **options):
        self.replies, self.meter, self.log, self.count = list(replies), Meter(), MemoryLog(), 0
        self.model = ScriptedReader(write=lambda messages: self.replies.pop(0))
        self.store = Proactive(**{"interval": 1, "reply_tokens": 200} | options)
        self.store.open(lent(self.model, meter=self.meter, log=self.log))

    def step(self, result="fine", calls=1):
        self.count += 1
        self.store.write(Event(f"ask{self.count}", f"u{self.count}", "user"))
        self.store.write(Event("f()", "", "assistant", calls=(Call("f", "{}"),) * calls))
        for _ in range(calls):
            self.store.write(Event(result, "", "tool", tool="f"))
        return self

    def read(self, text="Go on.", role="user"):
        return [note.text for note in self.store.read(Query(text, role=role), 48)]

    def asked(self, index=-1):
        return self.model.prompts[index][-1]["content"]

    def rejections(self):
        return [entry.reason for entry in self.log.entries if entry.action == "rejected"]


def test_the_four_operations_edit_the_bank_and_anything_else_is_rejected_and_counted():
    valid = "status: half way\nknowledge: port 80\nprocedure: pip failed\nknowledge: no sudo\ndelete: 1"
    invalid = "delete: 1\ndelete: all\nupdate: 2\nknowledge:\nknowledge: no sudo\nknowledge: a\nknowledge: b"
    watched = Watched(valid, invalid, "none", entries=3).step().step().step()
    assert (
        "Bank:\nstatus: half way\n2. procedure: pip failed\n3. knowledge: no sudo\n4. knowledge: a\n\n"
        in watched.asked()
    )
    assert watched.rejections() == [
        *["it names no entry of the bank"] * 2,
        "it is none of the four operations",
        "it has no text",
        "the bank already has it",
        "the bank is full",
    ]
    assert watched.meter.faults == {"invalid operations, which were rejected": 6}


def test_a_line_that_was_cut_off_is_not_saved():
    watched = Watched(
        Completion("knowledge: a\nknowledge: the port is 80", cut=True), ablation="whole_bank"
    ).step()
    assert watched.read() == ["a"] and watched.rejections() == ["it was cut off at reply_tokens"]


@pytest.mark.parametrize(
    ("reply", "notes", "rejected"),
    [
        ("remind 1: Mind: no sudo.", ["Reminder: Mind: no sudo."], None),
        ("Silent.", [], None),
        (Completion("remind 1: No sudo. The port is 80", cut=True), ["Reminder: No sudo."], None),
        (Completion("remind 1: Use 10.0.", cut=True), [], "it was cut off at reply_tokens"),
        ("remind 2: Be careful.", [], "it names no entry of the bank"),
        ("Be careful.", [], "it is not a reminder"),
        ("remind 1: no sudo; I doubt the actor", [], "it repeats the status"),
    ],
)
def test_a_reminder_cites_the_bank_and_is_for_one_step(reply, notes, rejected):
    watched = Watched("status: I doubt the actor.\nknowledge: no sudo", reply).step()
    assert watched.read() == notes and watched.rejections() == [rejected] * bool(rejected)
    assert watched.read() == [] and watched.replies == []


def test_it_looks_at_the_interval_and_sees_only_the_window():
    watched = Watched("none", "none", "none", interval=2, observed=3, triggers=())
    for _ in range(7):
        assert watched.step("Error", calls=2).read("Delete it.") == []
    assert len(watched.model.prompts) == 3
    earlier, new = watched.asked().split("New steps:")
    assert [[n for n in range(1, 8) if f"ask{n}" in part] for part in (earlier, new)] == [[4], [5, 6]]


@pytest.mark.parametrize(
    ("triggers", "result", "query", "fires"),
    [
        (("failure",), "Error: denied", ("Go on.", "user"), True),
        (("failure",), "fine", ("Traceback (most recent call last)", "tool"), True),
        (("failure",), "no errors", ("Delete the error log.", "user"), False),
        (("write",), "fine", ("Delete the log.", "user"), True),
        (("write",), "Error", ("Show the address.", "user"), False),
    ],
)
def test_an_event_triggers_both_phases_before_the_interval(triggers, result, query, fires):
    watched = Watched("knowledge: x", "remind 1: x", interval=4, triggers=triggers).step(result)
    assert watched.read(*query) == ["Reminder: x"] * fires and len(watched.model.prompts) == 2 * fires


def test_a_failure_that_is_read_before_it_is_written_is_seen_and_triggers_once():
    watched = Watched("procedure: x", "remind 1: x", interval=4).step()
    assert watched.read("Error: disk full", "tool") == ["Reminder: x"] and "disk full" in watched.asked(0)
    watched.store.write(Event("Error: disk full", "", "tool", tool="f"))
    assert watched.read() == [] and len(watched.model.prompts) == 2


def test_the_ablations():
    bank = "status: secret\nknowledge: no sudo\nprocedure: pip failed"
    whole = Watched(bank, ablation="whole_bank").step()
    assert whole.read() == whole.read() == ["no sudo", "pip failed"]
    assert all("secret" not in note.text for note in whole.store.contents())

    always = Watched(bank, "silent", ablation="always_remind").step()
    assert always.read() == [] and always.rejections() == ["it is not a reminder"]
    assert "silent" not in always.model.prompts[-1][0]["content"]

    advisor = Watched("remind: no sudo", ablation="no_bank").step()
    assert advisor.read() == ["Reminder: no sudo"] and "Bank" not in advisor.asked()


def test_what_was_written_in_sight_of_a_deleted_event_goes_with_it():
    watched = (
        Watched("knowledge: first", "knowledge: second", ablation="whole_bank", observed=1).step().step()
    )
    watched.store.forget("u2")
    assert watched.read() == ["first"] and "ask2" not in str(watched.store.contents())


@pytest.mark.parametrize(
    ("options", "budget", "message"),
    [
        ({"interval": 5}, None, "some steps would never be seen"),
        ({"weights": "a"}, None, "set training to sft or grpo"),
        ({}, Budget(64, write_tokens=0), "raise write_tokens"),
        ({}, Budget(64, read_model_tokens=0), "raise read_model_tokens"),
    ],
)
def test_what_cannot_work_is_refused(options, budget, message):
    with pytest.raises(InputError, match=message):
        Proactive(**options).check(budget)


def test_a_constrained_reply_can_name_only_the_entries_that_exist():
    edits, reminder = prompts.edits_pattern([2, 13]), prompts.reminder_pattern([2, 13])
    assert [n for n in range(20) if re.fullmatch(edits, f"knowledge: a\ndelete: {n}")] == [2, 13]
    assert [n for n in range(20) if re.fullmatch(reminder, f"remind {n}: a")] == [2, 13]
    assert not re.fullmatch(prompts.edits_pattern([]), "delete: 1")


@pytest.mark.parametrize("fact", ["Pay only with the blue card.", "It is noon.", "The wind is light."])
def test_a_fact_from_the_prompts_examples_is_saved_only_if_the_steps_have_it(fact):
    reply = f"knowledge: {fact}\nknowledge: port 80"
    assert Watched(reply, ablation="whole_bank").step().read() == ["port 80"]
    assert Watched(reply, ablation="whole_bank").step(fact).read() == [fact, "port 80"]
