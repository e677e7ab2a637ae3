"""What a read shows of its records, and what it counts as left out."""

from datetime import datetime

import pytest

from memhorizon import EndConversation, Event, InputError, Probes, Question
from memhorizon.core.budget import Budget
from memhorizon.core.suite.system import expand_systems
from memhorizon.tasks.runner.services import OMITTED
from tests import tiny
from tests.scripted import ScriptedReader, play, script

SAID = datetime(2024, 3, 4, 9, 30)
FACTS = ["The value is one.", "The value is a list.", "The value is a class."]
STORES = {"retrieval": {}, "retention": {"conflicts": "ignore"}, "files": {}}


def read(store, k, room, now=None):
    replies, steps = [], [Event(text, text, "user", SAID) for text in FACTS]
    steps += [EndConversation(), Probes((Question("Which value?", time=now),))]
    system, reader = {store: STORES[store] | {"k": k}}, ScriptedReader(write=lambda _: "\n".join(FACTS))
    _, meter = play([script(*steps, replies=replies)], system, reader, Budget(2048, room))
    return replies[0][0].notes.splitlines(keepends=True), meter


@pytest.mark.parametrize("store", STORES)
def test_a_record_that_does_not_fit_is_counted_as_cut(store):
    (note,), meter = read(store, 1, 48)
    assert meter.reads_cut == 0
    notes, meter = read(store, 3, len(tiny.tokenizer().encode(note)) + 5)
    assert (notes, meter.reads_cut, meter.tallies[OMITTED]) == ([note], 1, 2)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(
    ("room", "now", "stamp"),
    [
        (512, datetime(2024, 5, 1), "[4 March 2024 Mon 09:30]"),
        (48, None, "[4 March 2024]"),
        (48, datetime(2025, 5, 1), "[4 March 2024]"),
        (48, datetime(2024, 5, 1), "[4 March]"),
        (48, datetime(2024, 3, 4, 17), "[09:30]"),
    ],
)
def test_the_time_is_shortened_where_room_is_short(store, room, now, stamp):
    notes, meter = read(store, 2, room, now)
    assert [note.partition("] ")[0] + "]" for note in notes] == [stamp] * 2 and not meter.reads_cut


@pytest.mark.parametrize(
    ("store", "options"),
    [
        ("retrieval", ["k", "record_chars"]),
        ("retention", ["k", "importance"]),
        ("compaction", ["note_tokens", "every"]),
        ("files", ["k", "every"]),
        ("mem0", ["k", "batch", "reply_tokens"]),
        ("langmem", ["k", "every", "reply_tokens"]),
        ("llamaindex", ["k", "max_facts", "queue_tokens", "flush_tokens", "reply_tokens"]),
        ("proactive", ["observed", "entries", "message_tokens", "reply_tokens"]),
        ("http", ["timeout"]),
    ],
)
def test_absurd_sizes_are_refused(store, options):
    for option in options:
        with pytest.raises(InputError, match=f"{option}.*less than or equal"):
            expand_systems(
                {store: {option: 10**9} | ({"url": "http://127.0.0.1:1"} if store == "http" else {})}
            )
