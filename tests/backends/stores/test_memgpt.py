"""MemGPT's warnings, flushes and tools, with a scripted memory model."""

import re

import pytest

from memhorizon import Event, InputError, Query
from memhorizon.backends.stores.memgpt import prompts
from memhorizon.backends.stores.memgpt.store import PARSE_FAILURES, MemGPT
from memhorizon.core.budget import Budget
from memhorizon.core.meter import Meter
from tests.scripted import ScriptedReader, lent


class Played:
    """A queue of 100 tokens, in which a word is a token. `saves` and `searches` are the model's replies."""

    def __init__(self, saves=(), searches=(), **options):
        self.replies = {"save": iter(saves), "search": iter(searches), "summary": iter(())}
        self.prompts, self.meter, self.written = [], Meter(), 0
        services = lent(ScriptedReader(write=self.reply), Budget(160, 60), self.meter)
        services.count = lambda text: len(text.split())
        self.store = MemGPT(search="bm25", **options)
        self.store.open(services)

    def reply(self, messages):
        rule = messages[0]["content"]
        kind = "save" if prompts.INSERT in rule else "search" if prompts.RECALL_SEARCH in rule else "summary"
        self.prompts.append((kind, self.written, messages[-1]["content"]))
        return next(self.replies[kind], "Small talk." if kind == "summary" else "done")

    def write(self, *texts, count=0):
        """Each message takes ten tokens with its role."""
        for text in [*texts, *(f"m{self.written + len(texts) + n}" for n in range(count))]:
            self.written += 1
            padded = " ".join([*text.split(), *["so"] * 9][:9])
            self.store.write(Event(padded, str(self.written - 1), "user"))
        return self

    def read(self, text="?"):
        self.store.flush()
        return [note.text for note in self.store.read(Query(text), 60)]


def test_it_warns_at_70_percent_and_flushes_half_when_full():
    seen = [(kind, at, re.findall(r"\bm(\d+)", text)) for kind, at, text in Played().write(count=15).prompts]
    assert [(kind, at, int(ids[0]), int(ids[-1])) for kind, at, ids in seen] == [
        ("save", 7, 0, 6),
        ("summary", 10, 0, 4),
        ("save", 12, 5, 11),
        ("summary", 15, 5, 9),
    ]


def test_core_memory_and_the_summary_are_in_every_read_and_the_archive_only_on_request():
    saves = ['core_memory_append("Ada is vegan.")\narchival_memory_insert("The gate code is zinc.")']
    played = Played(saves, ["done", 'archival_memory_search("gate")'])
    played.write("Ada is vegan.", "The gate code is zinc.", count=8)
    assert played.read() == ["Small talk.", "Ada is vegan."]
    assert played.read() == ["Small talk.", "Ada is vegan.", "The gate code is zinc."]


def test_a_full_core_memory_is_reported_to_the_model_which_can_make_room():
    saves = [
        'core_memory_append("Ada lives in Ghent.")\ncore_memory_append("Bo is vegan.")',
        'core_memory_replace("Ghent", "-")\ncore_memory_append("Bo is vegan.")',
    ]
    played = Played(saves, core_tokens=6).write(count=7)
    assert "core memory is full" in played.prompts[1][2] and played.read() == ["Bo is vegan."]


def test_a_replacement_is_deleted_with_either_of_its_messages():
    saves = ['core_memory_append("Ada lives in Ghent.")', 'core_memory_replace("Ghent", "Lyon")']
    for deleted in ("0", "10"):
        played = Played(saves).write("Ada lives in Ghent.", count=9).write("Lyon is home now.", count=1)
        assert played.read()[-1] == "Ada lives in Lyon."
        played.store.forget(deleted)
        assert not any("Lyon" in note for note in played.read())


def test_searches_are_paged_and_the_model_sees_each_page():
    searches = ['conversation_search("fox")', 'conversation_search(query="fox", page=2)']
    played = Played(searches=searches, k=1).write("fox one", "fox two", "fox three")
    assert [note.split()[2] for note in played.read()] == ["two", "three"]
    assert "fox three" in played.prompts[1][2] and "fox two" in played.prompts[2][2]


def test_a_reply_that_is_no_call_is_counted_and_costs_a_step():
    played = Played(["I will remember that."] * 9, ['core_memory_append("x")'] * 9, steps=2).write(count=7)
    assert played.read() == [] and played.meter.faults == {PARSE_FAILURES: 4}


def test_its_examples_are_calls_that_a_constrained_model_can_make():
    assert re.fullmatch(prompts.WRITE_CALLS, prompts.for_pressure([], [], "")[2]["content"])
    assert re.fullmatch(prompts.SEARCH_CALL, prompts.for_search([], [], "")[2]["content"])


def test_a_core_memory_that_fills_the_read_is_refused():
    with pytest.raises(InputError, match="leave no room for search results"):
        MemGPT(core_tokens=60).check(Budget(160, 60))


def test_a_retry_does_not_make_a_successful_edit_again():
    edit = 'core_memory_replace("a cat", "a cat and a dog")'
    saves = [f'core_memory_append("Ada has a cat.")\n{edit}\nnonsense', edit]
    assert Played(saves).write("Ada has a cat and a dog.", count=6).read() == ["Ada has a cat and a dog."]
