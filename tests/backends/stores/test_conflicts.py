"""Which statements outdate which. The slow tests use the real models, and the others a scripted verdict."""

import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from memhorizon import Event, InputError, Query
from memhorizon.backends.footprint import payload_bytes
from memhorizon.backends.models.embedder import Embedder, Encoded
from memhorizon.backends.models.files import locate_model
from memhorizon.backends.stores.common import conflicts
from memhorizon.backends.stores.retention.rules import Rule
from memhorizon.backends.stores.retention.store import CONFLICT_KEPT, Retention
from memhorizon.backends.stores.retrieval import Retrieval
from memhorizon.core.budget import Budget
from memhorizon.core.meter import Meter
from memhorizon.core.training.weights import Weights
from memhorizon.tasks.runner.memory_log import MemoryLog
from memhorizon.tasks.runner.services import MeteredServices
from tests import tiny
from tests.tasks.test_conformance import outcomes

MOVES = ["Ada lives in Ghent.", "Bo sings.", "Ada moved to Lyon.", "Ada moved to Oslo."]


def filled(store, events, embedder=None):
    meter, embedder = Meter(), embedder or Embedder({})
    store.open(MeteredServices("s", tiny.tokenizer(), None, embedder, Budget(64), meter, MemoryLog()))
    for index, event in enumerate(events):
        fields = {"role": "user"} | (event if isinstance(event, dict) else {"text": event})
        store.write(Event(id=str(index), **fields))
    store.flush()
    return store, meter


def ids(notes):
    return [int(note.sources[0]) for note in notes]


@pytest.fixture
def judged(monkeypatch):
    """A sentence's topic is its first word, and "moved" outdates all on its topic."""
    pairs = []

    def embed(self, name, texts, side):
        seeds = (torch.Generator().manual_seed(sum(text.split()[0].encode())) for text in texts)
        return Encoded(torch.stack([torch.randn(384, generator=seed) for seed in seeds]), 1)

    def scores(batch, services):
        pairs.extend(batch)
        return [1 if "moved" in new else -1 for _, new in batch]

    monkeypatch.setattr(Embedder, "embed", embed)
    monkeypatch.setattr(conflicts, "conflict_scores", scores)
    return pairs


def test_the_older_is_dropped_unless_it_is_critical(judged):
    assert ids(filled(Retention(), MOVES)[0].contents()) == [1, 3]
    assert judged == [(MOVES[0], MOVES[2]), (MOVES[2], MOVES[3])]
    assert ids(filled(Retention(conflicts="ignore"), MOVES)[0].contents()) == [0, 1, 2, 3]
    for rule in (Rule("Ghent"), Rule("Ghent", probability=0.9)):
        store, meter = filled(Retention(critical=(rule,)), MOVES[:3])
        assert (ids(store.contents()), meter.faults) == ([0, 1, 2], {CONFLICT_KEPT: 1})


@pytest.mark.parametrize(
    "events",
    [
        [{"text": MOVES[0], "user": "cy"}, {"text": MOVES[2], "user": "di"}],
        [MOVES[0], {"text": MOVES[2], "role": "Cy"}],
        [{"text": text, "role": "assistant"} for text in MOVES[::2]],
        [MOVES[0], "Ada moved to Lyon?"],
        [MOVES[2], "Ada moved to LYON!"],
        [f"{MOVES[0]} {MOVES[2]}"],
    ],
    ids=["users", "speakers", "advice", "question", "repetition", "one message"],
)
def test_what_cannot_conflict_is_not_judged(events, judged):
    assert len(filled(Retention(), events)[0].contents()) == 2 and not judged


@pytest.mark.parametrize(
    ("text", "english"),
    [
        *((text, True) for text in ("Ben lives in Oslo.", "Ada's son plays golf.", "Mia hates war movies.")),
        ("Zoë's son works in a café.", True),
        ("Ich wohne in Bonn und bin allergisch gegen Nüsse.", False),
        ("J'habite à Lyon avec mon frère.", False),
        ("Vivo en Madrid con mi hermana.", False),
        ("Mieszkam teraz pod Krakowem, lubię herbatę.", False),
    ],
)
def test_only_english_is_given_to_the_english_models(text, english):
    services = SimpleNamespace(can_embed=lambda *_: True, embed=lambda _, texts: torch.ones(len(texts), 384))
    assert (conflicts.find_topics([text], "user", services) != [None]) == english


def test_among_many_on_a_topic_those_with_the_same_name_are_judged(judged):
    names = [f"Guest{letter}" for letter in "abcdefgh"]
    events = [*(f"Our {name} lives here." for name in names), "Our Guestb moved away."]
    filled(Retention(), events)
    assert (events[1], events[-1]) in judged


def test_topics_count_towards_the_capacity(judged):
    store, _ = filled(Retention(capacity=700), [f"Guest{n} sings." for n in range(30)])
    assert 450 < payload_bytes(store) <= 700


def test_retrieval_ranks_the_update_first_though_it_does_not_match(judged):
    def best_first(store):
        return ids(store.read(Query("Who lives there?"), 99))[::-1]

    assert best_first(filled(Retrieval(), MOVES)[0]) == [0]
    store, _ = filled(Retrieval(conflicts="newest_first"), MOVES)
    assert best_first(store) == [3, 2, 0]
    store.forget("2")
    assert best_first(store) == [3, 0]
    store.forget("3")
    assert best_first(store) == [0]


def test_weights_of_the_first_release_still_load():
    with tarfile.open(Path(__file__).parents[2] / "fixtures/home-format-1.tar.xz") as archive:
        name = next(name for name in archive.getnames() if name.endswith(".safetensors"))
        content = archive.extractfile(name).read()
    store = Retention("learned", 600, conflicts="ignore")
    store.learned = Weights(content)
    chatter = [
        {"text": f"Sure, that is all right by me, {n} times over.", "role": "assistant"} for n in range(20)
    ]
    assert 0 in ids(filled(store, ["Ada Holt's code is 4821.", *chatter])[0].contents())


@pytest.fixture(scope="module")
def real_models():
    try:
        return Embedder({name: locate_model(name, None, Path.cwd()) for name in conflicts.MODELS})
    except InputError:
        pytest.skip("the models cannot be fetched")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "outdated"),
    [
        ("Ada likes tea.", "Ada likes jazz.", False),
        ("I speak Danish.", "I speak Greek.", False),
        ("Ada lives in Ghent.", "Bo lives in Lyon.", False),
        ("Ада любит чай.", "Ада любит джаз.", False),
        ("I live in Ghent and work as a nurse.", "I now live in Lyon.", False),
        ("Ada lives in Ghent.", "Ada lives in Lyon.", True),
        ("I live in Ghent.", "I have moved to Lyon.", True),
        ("Ada likes tea.", "Ada no longer likes tea.", True),
    ],
)
def test_conflicts_are_found_by_meaning(old, new, outdated, real_models):
    assert ids(filled(Retention(), [old, new], real_models)[0].contents()) == [0, 1][outdated:]


@pytest.mark.slow
@pytest.mark.parametrize("entry", ["retention", {"retrieval": {"conflicts": "newest_first"}}], ids=str)
def test_a_store_that_finds_conflicts_conforms(entry, real_models, model_folder):
    assert {outcome.result for outcome in outcomes(entry, model_folder).values()} == {"passed"}
