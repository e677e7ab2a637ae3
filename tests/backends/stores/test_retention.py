import itertools
import math
from datetime import datetime, timedelta

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save

from memhorizon import Event, InputError, Query
from memhorizon.backends.footprint import payload_bytes
from memhorizon.backends.stores.retention.exact import optimal_value
from memhorizon.backends.stores.retention.features import features
from memhorizon.backends.stores.retention.policies import ACTOR, STATE_SIZE
from memhorizon.backends.stores.retention.rules import Item, Resize, Rule
from memhorizon.backends.stores.retention.selection import Action, Candidate, Quota, select
from memhorizon.backends.stores.retention.store import HARD_DROPPED, QUOTA_MISSED, Retention
from memhorizon.core.budget import Budget
from memhorizon.core.meter import Meter
from memhorizon.core.suite.system import expand_systems
from memhorizon.core.text.sentences import split_sentences
from memhorizon.core.training.weights import Weights
from memhorizon.tasks.runner.memory_log import MemoryLog
from tests.scripted import lent

START = datetime(2024, 1, 1)
# The limits must hold for any learned policy, so its weights are random.
SHAPES = {"hidden": (8, 4), "hidden_bias": (4,), "out": (4,), "out_bias": (1,)}
SHAPES |= {ACTOR + name: shape for name, shape in (SHAPES | {"hidden": (STATE_SIZE, 4)}).items()}
RNG = torch.Generator().manual_seed(0)
WEIGHTS = Weights(save({name: torch.randn(shape, generator=RNG) for name, shape in SHAPES.items()}))


def opened(room=None, **options):
    store, meter, log = Retention(conflicts="ignore", **options), Meter(), MemoryLog()
    store.learned = WEIGHTS
    store.open(lent(budget=Budget(64, external_bytes=room), meter=meter, log=log))
    return store, meter, log


def filled(texts, room=None, **options):
    store, meter, log = opened(room, **options)
    for index, text in enumerate(texts):
        store.write(Event(text, str(index), "user", START + timedelta(days=index)))
    return store, meter, log


def held(store):
    return [int(note.sources[0]) for note in store.contents()]


def noise(count):
    return [f"Was item{n} mentioned earlier?" for n in range(count)]


WORDS = st.sampled_from(
    ["the", "Ada", "desk", "is", "red", "blue", "allergy", "maybe", "é雪", "x" * 35, "7", "?"]
)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(st.lists(WORDS, max_size=6).map(" ".join), st.sampled_from([None, "user", "Zoë"])),
        max_size=40,
    ),
    st.integers(330, 1200),
    st.sampled_from(["recency", "mixed", "learned", "constrained"]),
    st.booleans(),
    st.none() | st.integers(1, 10),
)
def test_capacity_holds_and_no_hard_memory_goes_unreported(said, room, policy, compress, lasting):
    rules = Rule("allergy", events=lasting), Rule("maybe", probability=0.6)
    store, meter, log = opened(room, policy=policy, compress=compress, critical=rules)
    missing = set()
    for index, (text, role) in enumerate(said):
        store.write(Event(text, str(index), role, START + timedelta(days=index)))
        assert payload_bytes(store) <= room
        notes = store.contents()
        for born, (earlier, _) in enumerate(said[: index + 1]):
            own = " ".join(note.text for note in notes if note.sources == (str(born),))
            binding = "allergy" in earlier and index - born <= (lasting or 99)
            missing |= {born} if binding and own.count("allergy") < earlier.count("allergy") else set()
        assert meter.faults.get(HARD_DROPPED, 0) >= len(missing)
        matching = sum(
            "maybe" in part for earlier, _ in said[: index + 1] for part in split_sentences(earlier)
        )
        kept = sum("maybe" in note.text for note in notes)
        assert kept >= 0.6 * matching - 1e-9 or QUOTA_MISSED in meter.faults
    reported = [entry for entry in log.entries if entry.reason == HARD_DROPPED]
    assert len(reported) == meter.faults.get(HARD_DROPPED, 0)
    assert all("allergy" in entry.text for entry in reported)


def test_the_worked_case_drops_the_preference():
    candidates = [Candidate(0.9, 1, hard=True), Candidate(0.8, 1), Candidate(0.7, 1), Candidate(0.6, 1)]
    assert select(candidates, [], 3) == [Action.KEEP, Action.KEEP, Action.KEEP, Action.DROP]


OFFERS = st.builds(
    Candidate, st.floats(0.01, 1), st.integers(6, 20), st.none() | st.integers(1, 5), st.booleans()
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(OFFERS, min_size=2, max_size=6), st.integers(0, 70), st.integers(0, 2))
def test_the_solver_equals_trying_everything_and_the_greedy_fill_is_feasible(candidates, room, least):
    def worth(fates):
        rows = [
            ((0, o.compressed_size or 10**6, o.size)[f], o.value * (0, 0.9, 1)[f])
            for o, f in zip(candidates, fates, strict=True)
        ]
        kept_hard = all(
            fate == 2 for candidate, fate in zip(candidates, fates, strict=True) if candidate.hard
        )
        allowed = kept_hard and sum(map(bool, fates[:2])) >= least and sum(size for size, _ in rows) <= room
        return sum(value for _, value in rows) if allowed else None

    values = [
        value
        for fates in itertools.product(range(3), repeat=len(candidates))
        if (value := worth(fates)) is not None
    ]
    quotas = [Quota([0, 1], least)]
    assert optimal_value(candidates, quotas, room) == (
        pytest.approx(max(values), abs=1e-5) if values else None
    )
    assert (worth(select(candidates, quotas, room)) is not None) == bool(values)


def test_recency_keeps_the_newest_and_logs_every_decision():
    store, meter, log = filled(noise(30)[10:], 600, policy="recency", compress=False)
    assert 3 < len(held(store)) < 20 and held(store) == list(range(20))[-len(held(store)) :]
    assert (meter.tallies["keep"], meter.tallies["drop"]) == (20, 20 - len(held(store)))
    assert [entry.text for entry in log.entries if entry.action == "drop"] == noise(30 - len(held(store)))[
        10:
    ]
    assert all(entry.reason for entry in log.entries)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        (Rule("ALLERGY"), True),
        (Rule("allergy", events=40), True),
        (Rule("allergy", events=20), False),
        (Rule("allergy", days=40), True),
        (Rule("allergy", days=20), False),
        (Rule("nut allergy"), True),
        (Rule("asthma"), False),
    ],
)
def test_a_rule_holds_for_its_time_and_no_longer(rule, kept):
    store, meter, _ = filled(
        ["Bo, who sits by the window, has a nut\nallergy that all the cooks have to know about.", *noise(40)],
        600,
        policy="recency",
        critical=(rule,),
    )
    assert (0 in held(store), meter.faults, meter.tallies["violations"]) == (kept, {}, 0)


@pytest.mark.parametrize(
    ("probability", "room", "kept", "missed"), [(0.5, 900, 5, False), (0.9, 550, 7, True)]
)
def test_a_probability_is_met_or_reported(probability, room, kept, missed):
    texts = [*(f"Was goal{n} set?" for n in range(10)), *noise(30)]
    store, meter, _ = filled(texts, room, policy="recency", critical=(Rule("goal", probability),))
    assert sum(index < 10 for index in held(store)) >= kept
    assert (QUOTA_MISSED in meter.faults) == missed
    assert sum(index < 10 for index in held(filled(texts, room, policy="recency")[0])) <= 1


def test_compression_keeps_more_memories_with_their_meaning():
    texts = [f"The name of the very best of the rooms is really not the room{n}?" for n in range(20)]
    whole, short = (filled(texts, 900, compress=compress)[0] for compress in (False, True))
    assert len(held(short)) > len(held(whole))
    assert any(
        note.text.endswith(f"user: name best rooms not room{held(short)[0]}?") for note in short.contents()
    )


def test_importance_can_outweigh_relevance():
    texts = ["Was the fox den seen?", *noise(60), "Was a fox seen near them all?"]
    best = [
        filled(texts, policy="recency", importance=power, k=1)[0].read(Query("fox den"), 99)
        for power in (0, 2)
    ]
    assert [notes[0].sources for notes in best] == [("0",), ("61",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"critical": [{"contains": "a", "probability": 0.5, "days": 1}]}, "not both"),
        ({"critical": [{"contains": " "}]}, "contains is empty"),
        ({"critical": [{"contains": "a", "hours": 1}]}, "critical"),
        ({"weights": "w.safetensors"}, "learned policy"),
        ({"capacity": "lots"}, "capacity"),
        ({"resize": [{"after": 0, "capacity": "1KB"}]}, "after"),
        (
            {"resize": [{"after": 9, "capacity": "1KB"}, {"after": 9, "capacity": "2KB"}]},
            "above the one before",
        ),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        expand_systems({"retention": options})


def test_all_of_a_long_critical_sentence_is_kept():
    sentence = "My son, " + "who is young, " * 16 + "is allergic to nuts."
    store, meter, _ = filled(
        [f"Hello. {sentence}", *noise(40)], 800, policy="recency", critical=(Rule("allergic"),)
    )
    kept = " ".join(note.text.partition("user: ")[2] for note in store.contents() if note.sources == ("0",))
    assert kept.endswith(sentence) and meter.faults == {}


@pytest.mark.parametrize("policy", ["recency", "mixed", "learned", "constrained"])
def test_the_capacity_changes_in_mid_stream_within_the_budget_and_spares_critical_memories(policy):
    resize = Resize(40, 600), Resize(50, 9000)
    store, meter, _ = opened(1500, policy=policy, capacity=1200, resize=resize, critical=(Rule("allergy"),))
    sizes = []
    for index, text in enumerate(["Bo has an allergy.", *noise(99)]):
        store.write(Event(text, str(index)))
        sizes.append(payload_bytes(store))
    assert 1000 < sizes[39] <= max(sizes[:40]) <= 1200 and max(sizes[40:50]) <= 600
    assert 1300 < sizes[-1] <= max(sizes) <= 1500
    assert 0 in held(store) and meter.faults == {}


def test_a_later_capacity_that_cannot_hold_the_empty_store_is_refused():
    (system,) = expand_systems({"retention": {"resize": [{"after": 5, "capacity": "50B"}]}})
    with pytest.raises(InputError, match="its capacity is 50 bytes"):
        system.stores[0].build().check(Budget(64))


def test_a_size_is_what_the_meter_finds():
    item = Item("Zoë lives in 東京.", "12", 3, "user", START, "Ann", (0, 2), 2**255)
    assert item.size == payload_bytes(item) and Item("a", "1", 1).size == payload_bytes(Item("a", "1", 1))


def test_the_features_that_released_weights_read_keep_their_places():
    items = [Item("Ada has 2 red hats.", "1", 8, "user"), Item("Was it red?", "2", 40, "assistant")]
    first, second = features(items, 40, "hats")[:, :8].tolist()
    assert first == pytest.approx([0.5, math.log(20) / 6, 1, 1 / 4, 3.5 / 4, 0, 0.5, 1])
    assert second == pytest.approx([1, math.log(12) / 6, 0, 0, 1.5 / 2, 1, 1, 0])


def test_an_actor_that_corrects_nothing_keeps_what_the_supervised_policy_keeps():
    silent = {ACTOR + name: 0 * WEIGHTS.tensors[ACTOR + name] for name in ("out", "out_bias")}
    texts, kept = [f"Ann {'really ' * (n % 5)}saw bird{n}{'?.'[n % 2]}" for n in range(60)], []
    for policy in ("learned", "constrained"):
        store = Retention(policy, 900 + len(policy), compress=False, conflicts="ignore")
        store.learned = Weights(save(WEIGHTS.tensors | silent))
        store.open(lent())
        for index, text in enumerate(texts):
            store.write(Event(text, str(index)))
        kept.append(held(store))
    assert kept[0] == kept[1] and 5 < len(kept[0]) < 30
