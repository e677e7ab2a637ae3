import gc
import types
from dataclasses import asdict, dataclass, replace

import pytest

from memhorizon import Query, Store
from memhorizon.backends.models.local import LocalSession
from memhorizon.core.budget import Budget
from memhorizon.core.episode import EndConversation, Event, Probes, Question, Script, Turn
from memhorizon.core.meter import Meter
from memhorizon.core.reader import Prompt
from memhorizon.core.suite import registry
from memhorizon.core.suite.system import ORACLE, system_names
from memhorizon.tasks.runner import metered_stores
from memhorizon.tasks.runner.overlap import store_clock
from tests import plugins, tiny
from tests.scripted import ScriptedReader, episodes_of, lent, play, script, shards

EVERYTHING = "tests.plugins:Everything"
PRODUCTS = [name for name, cls in registry.store.classes.items() if ".products." in cls.__module__]
SELF_CONTAINED = [name for name in system_names() if name not in ("http", *PRODUCTS)]
TRAINED = ("recurrent", "hybrid")  # their weights take seconds to train


def slow_unless(quick, names):
    return [pytest.param(name, marks=[] if quick(name) else [pytest.mark.slow]) for name in names]


def without_embedder(name):
    options = {
        "retention": {"conflicts": "ignore"},
        "graph": {"search": "bm25"},
        "memgpt": {"search": "bm25"},
    }
    return {name: options[name]} if name in options else name


def reachable_text(*roots):
    seen, stack = {}, list(roots)
    while stack:
        item = stack.pop()
        if id(item) not in seen and not isinstance(item, type | types.ModuleType | types.FunctionType):
            seen[id(item)] = item
            stack += gc.get_referents(item)
    return " ".join(item for item in seen.values() if isinstance(item, str))


def marked_episode():
    evidence = Event("GOLD-evidence", id="GOLD-evidence-id")
    question = Question("The key is", (" one", " two"), evidence=(evidence,))
    return script(Event("The key is one.\n", id="GOLD-id", conversation=7), Probes((question,)))


@pytest.mark.parametrize("family", slow_unless(lambda name: name == "llama", tiny.FAMILIES))
@pytest.mark.parametrize("name", slow_unless(lambda name: name not in TRAINED, [*SELF_CONTAINED, EVERYTHING]))
def test_no_system_can_reach_gold(name, family, monkeypatch):
    """Follows every reference from the context, the stores and all that is passed to them."""
    reader, held = tiny.reader(family), []

    def watched(method):
        def call(self, *arguments):
            held.append((self, arguments))
            return method(self, *arguments)

        return call

    for cls in (LocalSession, *registry.store.classes.values(), plugins.Everything):
        for method in {"observe", "answer", "write", "read"} & set(vars(cls)):
            monkeypatch.setattr(cls, method, watched(getattr(cls, method)))
    play([marked_episode()], without_embedder(name), reader, Budget(64, 24))
    text = reachable_text(held)
    assert "The key is" in text
    assert ("GOLD" in text) == (name == ORACLE)


def test_a_store_cannot_tell_facts_from_filler_or_see_a_question_early(monkeypatch):
    calls = []

    @dataclass
    class Spy(Store):
        def write(self, event):
            calls.append(event)

        def read(self, query, max_tokens):
            calls.append(query)
            return []

    monkeypatch.setattr(plugins, "Spy", Spy, raising=False)
    reader = ScriptedReader()
    episode = next(episodes_of(shards(tracks=("access",), samples=8, distances=(1, 2))))
    play([episode], "tests.plugins:Spy", reader)
    events = [call for call in calls if isinstance(call, Event)]
    assert events == [Event(event.text, id=str(index)) for index, event in enumerate(events)]
    written = [sum(isinstance(c, Event) for c in calls[:i]) for i, c in enumerate(calls) if type(c) is Query]
    assert written == [len(history) for history, _ in reader.sessions[0].asked]
    assert {key for call in calls if type(call) is Query for key in asdict(call)} == {
        "text",
        "time",
        "user",
        "role",
    }


def test_a_turn_joins_the_history_and_a_probe_does_not():
    reader = ScriptedReader()
    steps = [Probes((Question("probe?"),)), Turn(Question("turn? ")), EndConversation(), Event("later")]
    play([script(*steps)], reader=reader)
    assert [(e.text, e.conversation) for e in reader.sessions[0].events] == [
        ("turn? said\n", 0),
        ("later", 1),
    ]


@pytest.mark.parametrize(
    "name",
    slow_unless(lambda name: name in ("sinks", "recompute", "none", "retrieval", ORACLE), SELF_CONTAINED),
)
def test_a_script_gets_the_answers_of_its_steps_taken_one_by_one(name):
    whole = next(next(episodes_of(shards(unit=64, tracks=("utility",), samples=8, distances=(0.5, 1, 4)))))
    free = Probes((Question("And then", max_tokens=2),))
    steps = (*whole.steps[:30], free, *whole.steps[30:])
    together, apart = [], []
    play([script(Script(steps), replies=together)], without_embedder(name), tiny.reader(), Budget(64, 24))
    play([script(*steps, replies=apart)], without_embedder(name), tiny.reader(), Budget(64, 24))
    assert len(together[0]) == 5
    for found, expected in zip(together[0], [answer for batch in apart for answer in batch], strict=True):
        assert replace(found, scores=()) == replace(expected, scores=())
        assert found.scores == pytest.approx(expected.scores, abs=1e-3)


def test_a_turn_may_change_a_store_and_a_probe_cannot():
    reader, ask = ScriptedReader(), Question("?")
    play(
        [script(Probes((ask, ask)), Turn(ask), Probes((ask,)), Probes((ask,)))],
        "tests.plugins:Counting",
        reader,
    )
    assert [int(prompt.notes[0]) for _, prompt in reader.sessions[0].asked] == [1, 1, 1, 2, 2]


def test_the_oracle_is_handed_the_evidence():
    reader = ScriptedReader()
    play([marked_episode()], ORACLE, reader)
    assert reader.sessions[0].asked[0][1] == Prompt(("GOLD-evidence\n",), "The key is", (" one", " two"))


def test_nothing_is_spent_on_a_question_that_the_oracle_skips():
    reader, replies = ScriptedReader(), []
    unmarked, marked = Question("Who?", (" a", " b"), unmarked=True), Question("What?", (" a", " b"))
    play([script(Probes((unmarked, marked)), replies=replies)], ORACLE, reader)
    assert [prompt.text for _, prompt in reader.sessions[0].asked] == ["What?"]
    assert [answer.status for answer in replies[0]] == ["skipped", None]


@pytest.mark.parametrize(("limit", "whole", "cut"), [(0, "", 1), (5, "c", 1), (7, "c", 1), (15, "abc", 0)])
def test_a_read_over_the_limit_is_cut_and_counted(limit, whole, cut):
    events = [Event("the the the the", id=name) for name in "abc"]
    assert len(tiny.tokenizer().encode(events[0].text + "\n")) == 5
    replies = []
    episode = script(*events, Probes((Question("?"),)), replies=replies)
    _, meter = play([episode], EVERYTHING, budget=Budget(64, limit))
    ((answer,),) = replies
    assert len(tiny.tokenizer().encode(answer.notes)) == meter.note_tokens == limit
    assert meter.most_note_tokens == limit
    assert answer.sources == set(whole)
    assert meter.reads_cut == cut
    assert meter.breaches(Budget(64, limit)) == []


def test_a_stores_own_word_on_its_size_is_not_taken():
    _, meter = play([script(Event("é" * 500), Event("x" * 1000))], EVERYTHING)
    assert 2000 <= meter.external_bytes < 2100
    assert meter.breaches(Budget(64, external_bytes=2100)) == []
    assert meter.breaches(Budget(64, external_bytes=1999))[0].startswith("external_bytes: used 2,0")


def test_a_write_bears_its_share_of_the_work_that_was_put_off(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(store_clock, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))

    class Lazy(Store):
        waiting = 0

        def write(self, event):
            clock.now += 1
            self.waiting += 1

        def flush(self):
            clock.now += 6 * bool(self.waiting)
            self.waiting = 0

        def read(self, query, max_tokens):
            return []

    meter = Meter()
    stores = metered_stores.MeteredStores({lent(meter=meter): Lazy()}, tiny.tokenizer(), Budget(64), meter)
    for batch in (3, 0, 1):
        for _ in range(batch):
            stores.write(Event("text"))
        stores.flush()
    stores.finish(10)
    assert (meter.write_times, meter.write_counts, meter.write_seconds) == ([3, 7], [3, 1], 16)


def test_model_calls_are_charged_to_writing_or_reading():
    steps = [Event(" the" * 10), Event(" the" * 10), Probes((Question("a"), Question("b")))]
    _, meter = play([script(*steps)], "tests.plugins:Talkative")
    assert (meter.write_model_tokens, meter.write_rate, meter.read_model_tokens) == (10, 0.5, 11)
    assert meter.breaches(Budget(64, write_tokens=0.5, read_model_tokens=11)) == []
    assert len(meter.breaches(Budget(64, write_tokens=0.4, read_model_tokens=10))) == 2


@pytest.mark.parametrize(
    "name",
    slow_unless(
        lambda name: name not in TRAINED,
        ["window", "sinks", "recompute", "retrieval", "hybrid", EVERYTHING, "dense"],
    ),
)
def test_notes_and_sinks_count_inside_the_window(name):
    found = shards(unit=64, tracks=("access",), samples=2, distances=(2,))
    _, meter = play(episodes_of(found), name, tiny.reader(), Budget(64, 24))
    assert meter.keys_attended > 128 if name == "dense" else meter.keys_attended == 64
