"""A control: with a perfect writer, a store must reach the ceiling, or the fault is the store's own."""

import pytest

from memhorizon.core.budget import Budget
from tests.scripted import episodes_of, play, shards
from tests.writers import perfect_reader

pytestmark = pytest.mark.slow
WINDOW, READ = 1024, 512  # a summary has room for every fact, since nobody knows which will be asked for
STORES = {
    "compaction": {},
    "files": {"k": 32},  # it searches once, by keywords, so four lines may lack a paraphrase or a later hop
    "graph": {"search": "bm25"},
    "memgpt": {"search": "bm25", "k": 6},
    "proactive": {"reply_tokens": 128},
}
CONDITIONS = ["plain", "paraphrase", "overwritten", "multi_hop"]


def accuracy(system, condition):
    options = {"conditions": (condition,), "distances": (0.5, 1, 3), "samples": 6, "streams": "strict"}
    found = shards(unit=WINDOW, tracks=("access",), **options)
    samples, meter = play(episodes_of(found), system, perfect_reader(WINDOW), Budget(WINDOW, READ))
    assert not meter.faults
    return {d: sum(s.correct for s in samples if s.distance == d) / 6 for d in options["distances"]}


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("store", STORES)
def test_a_store_reaches_the_ceiling(store, condition):
    assert set(accuracy({store: STORES[store]}, condition).values()) == {1}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_without_a_store_this_reader_fails_past_its_window(condition):
    found = accuracy("sinks", condition)
    assert (found[0.5], found[3]) == (1, 0)
