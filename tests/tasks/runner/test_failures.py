"""Scripted systems that lose the evidence at each stage, on all three families."""

import functools
import json
from dataclasses import replace

import pytest

from memhorizon.core.budget import Budget
from memhorizon.core.episode import Answer, Clue, Event, Probes, Question
from memhorizon.core.text.words import whole_value_pattern
from memhorizon.core.tools import Call
from memhorizon.tasks.benchmarks.longmemeval.benchmark import LongMemEval
from memhorizon.tasks.benchmarks.threeh.benchmark import ThreeH
from memhorizon.tasks.benchmarks.threeh.templates import vocabulary
from memhorizon.tasks.benchmarks.toolargs.benchmark import ToolArgs
from tests import stored, tiny
from tests.scripted import ScriptedReader, episodes_of, play, script, shards_of

# One fact each, whose value changes, asked well beyond the window.
FAMILIES = {
    "threeh": ThreeH(tracks=("access",), conditions=("overwritten",), samples=2, distances=(4,)),
    "longmemeval": LongMemEval(abilities=("update",), samples=2, distances=(4,)),
    "toolargs": ToolArgs(kinds=("conflict",), samples=2, distances=(4,)),
}


@functools.cache
def case(family):
    """The shards, and the first twin's key and its old and new answers."""
    (shard,) = shards_of(FAMILIES[family])
    if family == "threeh":
        item = shard.streams[0].asks[0].item
        text, old, new = item.question, item.stale[0], item.expected[0]
    elif family == "longmemeval":
        gold = shard.histories[0].questions[0]
        text, old, new = gold.text, f" {gold.stale}", f" {gold.answer}"
    else:
        (task,) = shard.histories[0].tasks
        older = json.loads(task.gold.arguments) | json.loads(task.stale)
        text, old, new = task.request, Call(task.gold.name, json.dumps(older)), task.gold
    return (
        shard,
        next(name for name in vocabulary().names if whole_value_pattern(name).search(text)),
        old,
        new,
    )


def saying(reply, aside="no idea"):
    answer = Answer(reply.text, call=reply) if isinstance(reply, Call) else reply
    return ScriptedReader(lambda _, prompt: aside if prompt.aside else answer)


# What the store does wrong, what the reader and the oracle answer, and the stage that is then blamed.
LOSSES = [
    ("none", "new", "new", None),
    ("drops", "new", "wrong", None),
    ("drops", "wrong", "new", "not_stored"),
    ("summarises", "wrong", "new", "not_stored"),
    ("hides", "wrong", "new", "not_retrieved"),
    ("hides", "old", "new", "not_retrieved"),  # it guessed the old value, which it was not shown
    ("keeps_first", "old", "new", "stale"),
    ("none", "old", "new", "stale"),
    ("none", "wrong", "new", "not_used"),
    ("none", "wrong", "wrong", "reader_limit"),
    ("drops", "wrong", "wrong", "reader_limit"),
    ("opaque", "wrong", "new", "unknown"),
    ("paraphrases", "wrong", "new", "unknown"),
]
WINDOWS = {
    ("sinks", 256): "not_stored",
    ("sinks", 1024): "not_used",
    ("recompute", 1024): "not_used",
    ("dense", 256): "not_used",
    ("none", 1024): "not_stored",
    ("retrieval", 256): "not_used",
    ("placebo", 256): "not_retrieved",
}


def failures(folder, shard, trials):
    """Each trial's failure stage. A trial is a system, its reader, the oracle's reader and a window."""
    jobs = []
    for index, (system, reader, oracle, window) in enumerate(trials):
        for name, entry, own in (("tested", system, reader), ("oracle", "oracle", oracle)):
            samples, _ = play([next(episodes_of([shard]))], entry, own, Budget(window, 96))
            samples = [sample for sample in samples if sample.kind != "update_first"]
            jobs.append(stored.job(name, samples, variant=f"{index:02}", job_key=f"{name} {index}"))
    return stored.results(folder, *jobs).samples.filter(system="tested").sort("variant")["failure"].to_list()


def lossy(key, fault):
    return {"tests.plugins:Lossy": {"word": key, "fault": fault}}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_loss_gets_its_stage(tmp_path, family):
    shard, key, old, new = case(family)
    wrong = replace(new, arguments="{}") if family == "toolargs" else " never"
    replies = {"old": old, "new": new, "wrong": wrong}
    trials = [
        (lossy(key, fault), saying(replies[says]), saying(replies[oracle_says]), 256)
        for fault, says, oracle_says, _ in LOSSES
    ]
    assert failures(tmp_path, shard, trials) == [stage for *_, stage in LOSSES]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_window_counts_as_in_front_of_the_reader(tmp_path, family):
    shard, _, _, new = case(family)
    trials = [(system, saying(" never"), saying(new), window) for system, window in WINDOWS]
    assert dict(zip(WINDOWS, failures(tmp_path, shard, trials), strict=True)) == WINDOWS


def test_a_reader_that_knows_the_value_and_does_not_use_it(tmp_path):
    shard, key, old, new = case("toolargs")
    reader = saying(old, aside=f"It is {shard.histories[0].tasks[0].values[0]}.")
    trials = [(lossy(key, fault), reader, saying(new), 256) for fault in ("none", "hides")]
    assert failures(tmp_path, shard, trials) == ["said_but_not_done", "not_retrieved"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_placebo_gets_as_many_tokens_as_the_real_notes_and_none_of_their_facts(family):
    shard, key, _, _ = case(family)
    (real, used), (fake, spent) = (
        play(episodes_of([shard]), name, budget=Budget(256, 96)) for name in ("retrieval", "placebo")
    )
    lengths = [[len(tiny.tokenizer().encode(sample.notes)) for sample in run] for run in (real, fake)]
    assert lengths[0] == lengths[1]
    assert used.note_tokens == spent.note_tokens == sum(lengths[1]) > 0
    assert all(key in sample.notes for sample in real)
    assert not any(key in sample.notes or sample.retrieved for sample in fake)


def test_a_sample_says_what_its_window_held_and_whether_the_evidence_was_there():
    events = [Event(f"Line {number} of the story.\n", str(number)) for number in range(100)]
    questions = tuple(Question("Say:", clues=(Clue(events[at]),), max_tokens=1) for at in (0, 99))

    def answers(system, window):
        replies = []
        play([script(*events, Probes(questions), replies=replies)], system, budget=Budget(window, 8))
        return [(each.recorded()["in_window"], each.recorded()["window_held"]) for each in replies[0]]

    last_two = events[98].text + events[99].text
    window = sum(len(tiny.tokenizer().encode(text)) for text in (events[98].text, events[99].text, "Say:"))
    assert answers("recompute", window) == [(False, last_two.strip()), (True, last_two.strip())]
    (_, cut), _ = answers("recompute", window - 2)
    assert last_two.strip().endswith(cut) and len(events[99].text) < len(cut) < len(last_two.strip())
    whole = "".join(event.text for event in events)
    assert answers("dense", window)[0] == (True, f"{whole[:200]} […] {whole[-200:].strip()}")
    assert answers("none", window) == [(False, "")] * 2
