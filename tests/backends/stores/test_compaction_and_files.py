"""The stores that a model writes."""

import json
from datetime import datetime

import pytest

from memhorizon import Event, Query
from memhorizon.backends.stores.compaction import Compaction
from memhorizon.backends.stores.files import Files
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Completion
from memhorizon.tasks.runner.services import CUT_REPLIES
from tests import tiny
from tests.scripted import ScriptedReader, lent


def opened(store, write):
    reader, meter = ScriptedReader(write=lambda messages: write(messages[-1]["content"])), Meter()
    store.open(lent(reader, meter=meter))
    return store, reader, meter


def test_compaction_folds_its_last_note_into_the_next_and_pays_for_it():
    replies = iter(["first note", "", "word. " * 100])
    store, reader, meter = opened(Compaction(note_tokens=12, every=30), lambda _: next(replies))
    notes = []
    for index in range(6):
        store.write(Event(f"{index}" + " the" * 15, str(index)))
        notes.append("".join(note.text for note in store.read(Query("?"), 12)))
    assert notes[:5] == ["", *["first note"] * 4]
    assert notes[5].startswith("word. word.") and 9 <= store.services.count(notes[5]) <= 12
    assert (
        f"\nfirst note\n\nNew text:\n4{' the' * 15}\n5{' the' * 15}\n\n" in reader.prompts[2][-1]["content"]
    )
    texts = [
        "first note",
        "word. " * 100,
        *(message["content"] for prompt in reader.prompts for message in prompt),
    ]
    assert store.services.model_tokens == sum(len(tiny.tokenizer().encode(text)) for text in texts)
    assert (meter.tallies, sum(meter.faults.values())) == ({"rewrites": 3}, 1)


def notebook(texts, dreamt="none", **options):
    """The model copies what the user says."""

    def write(prompt):
        return dreamt if prompt.startswith("1. ") else "- " + prompt.rpartition("user: ")[2]

    store, _, meter = opened(Files(**options), write)
    for index, text in enumerate(texts):
        store.write(Event(text, str(index), "user", datetime(2024, 1 + index, 1)))
        store.end_conversation()
    return store, meter


TEXTS = ["Ada's desk is green.", "Bo sings.", "Ada's desk is now blue.", "none", "Ada's desk is blue."]


def test_files_last_across_conversations_with_the_history_of_each(tmp_path):
    store, meter = notebook(TEXTS, export=str(tmp_path))
    assert [note.sources for note in store.contents()] == [("0",), ("1",), ("2",), ("4",)]
    assert [note.text for note in store.read(Query("Who sings?"), 99)] == ["[1 February 2024] Bo sings."]
    assert meter.tallies == {"writes": 5, "empty writes": 1, "facts written": 4}
    store.close()
    (page,) = tmp_path.glob("*/ada-*.md")
    assert page.read_text().startswith("# Ada\n\n- [1 January 2024] Ada's desk is green.\n- [1 March")
    versions = [json.loads(line) for line in page.with_suffix(".jsonl").read_text().splitlines()]
    assert [line["text"] for (line,) in versions] == TEXTS[::2]


def test_dreaming_merges_repeats_and_marks_what_is_superseded():
    store, _ = notebook(
        ["Ada's desk is green.", "Ada's desk is blue.", "Ada's desk is blue"], "1", dreaming=True
    )
    assert [(note.text, note.sources) for note in store.read(Query("green desk"), 99)] == [
        ("[1 January 2024] (superseded) Ada's desk is green.", ("0",)),
        ("[1 March 2024] Ada's desk is blue", ("1", "2")),
    ]


@pytest.mark.parametrize("texts", [["Ada likes tea.", "Ada likes jazz."], ["Ada ran today."] * 2])
def test_dreaming_keeps_a_second_value_and_a_second_event(texts):
    store, _ = notebook(texts, dreaming=True)
    assert [note.text.partition("] ")[2] for note in store.contents()] == texts


@pytest.mark.parametrize(
    ("reply", "marked", "faults"),
    [("1", [1, 0], 0), ("2", [0, 0], 0), ("None.", [0, 0], 0), ("1. Ada is", [0, 0], 1)],
)
def test_the_model_may_mark_only_an_older_line(reply, marked, faults):
    store, meter = notebook(["Ada lives in Ghent.", "Ada has left for Lyon."], reply, dreaming=True)
    assert ["superseded" in note.text for note in store.contents()] == marked
    assert sum(meter.faults.values()) == faults


def test_a_deleted_event_leaves_every_version():
    store, _ = notebook(TEXTS, dreaming=True)
    for name in "01":
        store.forget(name)
    on_disk = "".join(file.read_text() for file in store.services.folder.iterdir())
    assert "blue" in on_disk and "green" not in on_disk and "Bo" not in on_disk


def test_a_line_that_the_model_made_up_cites_no_event_and_names_no_path():
    store, _, _ = opened(Files(), lambda _: "../../Etc is a place.")
    store.write(Event("Hello there.", "0", "user"))
    store.end_conversation()
    assert [note.sources for note in store.contents()] == [("none",)]
    assert sorted(file.name[:4] + file.suffix for file in store.services.folder.iterdir()) == [
        "etc-.jsonl",
        "etc-.md",
    ]


@pytest.mark.parametrize(
    ("store", "reply", "kept"),
    [
        (Files, "Ada lives in Ghent.\nAda's PIN is 48", ["Ada lives in Ghent."]),
        (Files, "Ada lives in Ghent.\n", ["Ada lives in Ghent."]),
        (Files, "Ada's PIN is 48", []),
        (Compaction, "Ada lives in Ghent. Her PIN is 48", ["Ada lives in Ghent."]),
        (Compaction, "Ada: Ghent, PIN 48", ["Ada: Ghent"]),
        (Compaction, "It costs 3.", []),
    ],
)
def test_half_a_fact_is_not_stored_and_the_cut_is_counted(store, reply, kept):
    store, _, meter = opened(store(every=2), lambda _: Completion(reply, cut=True))
    store.write(Event("Ada lives in Ghent. Her PIN is 4821.", "0", "user"))
    assert [note.text for note in store.contents()] == kept and meter.tallies[CUT_REPLIES] == 1


def test_a_users_summary_and_the_shared_one_fit_a_read_together():
    store, _, _ = opened(Compaction(every=2), lambda _: "It is a list. " * 20)
    for user in (None, "ada"):
        store.write(Event("Hello there.", "0", "user", user=user))
    sizes = [store.services.count(note.text) for note in store.read(Query("?", user="ada"), 48)]
    assert sum(sizes) <= 48 and len(sizes) == 2 and min(sizes) > 16
