"""Reranking, neighbouring turns and the filter by time."""

from datetime import date, datetime

import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

from memhorizon import Event, InputError, Query
from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.stores.common.periods import named_period
from memhorizon.backends.stores.retrieval import Retrieval
from memhorizon.core.suite.model import ModelFiles
from tests.backends.stores.test_retrieval import FakeServices

NOW = datetime(2024, 3, 13, 9, 30)  # a Wednesday


class PrefersLonger(FakeServices):
    def score_pairs(self, model, pairs):
        return torch.tensor([len(text) for _, text in pairs])


def found(query, events, max_tokens=100, forget=None, **options):
    store = Retrieval(**options)
    store.open(PrefersLonger())
    for number, event in enumerate(events):
        store.write(Event(**{"id": str(number), "role": "user"} | event))
    if forget:
        store.forget(forget)
    store.flush()
    return [int(note.sources[0]) for note in store.read(query, max_tokens)]


FOXES = [{"text": "fox" + " so" * number} for number in range(4)]  # BM25 prefers the shorter


def test_the_reranker_orders_the_candidates_and_sees_no_others():
    assert found(Query("fox"), FOXES, k=2) == [1, 0]
    assert found(Query("fox"), FOXES, k=2, reranker="any", candidates=3) == [1, 2]


def test_a_real_cross_encoder_gives_its_logits_and_is_metered(tmp_path, embedder_folder):
    tokenizer = AutoTokenizer.from_pretrained(embedder_folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(tokenizer), num_labels=1, initializer_range=1.0, **sizes)
    model = BertForSequenceClassification(config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    folders = {"reranker": tmp_path, "embedder": embedder_folder}
    embedder = Embedder({name: ModelFiles(str(folder), "", local=True) for name, folder in folders.items()})
    pairs = [("the house", "a small house"), ("the house", "she said nothing at all")]
    inputs = [tokenizer(*pair, return_tensors="pt") for pair in pairs]
    scored = embedder.score_pairs("reranker", pairs)
    assert scored.outputs.tolist() == pytest.approx(
        [model(**each).logits.item() for each in inputs], abs=1e-4
    )
    assert scored.tokens == sum(each["input_ids"].numel() for each in inputs)
    with pytest.raises(InputError, match="embedder is no reranker"):
        embedder.score_pairs("embedder", pairs)


TALK = [
    {"text": "Bye.", "conversation": 0},
    {"text": "Which pet did you get?", "conversation": 1},
    {"text": "A gecko.", "conversation": 1},
    {"text": "Hush.", "conversation": 1, "user": "other"},
    {"text": "Nice.", "conversation": 1},
    {"text": "My pet pet.", "conversation": 1},
]


def test_neighbours_come_in_order_from_the_same_conversation_and_user():
    assert found(Query("which"), TALK, neighbours=2) == [1, 2]
    assert found(Query("pet"), TALK, neighbours=1) == [1, 2, 4, 5]
    assert found(Query("gecko"), TALK, neighbours=1, forget="0") == [1, 2]


def test_a_neighbour_never_takes_the_room_of_a_match():
    assert found(Query("pet"), TALK, max_tokens=10, neighbours=1) == [1, 5]


def test_the_named_period_comes_first_even_after_reranking():
    events = [each | {"time": datetime(2023, 4 + number, 2)} for number, each in enumerate(FOXES)]
    query = Query("Which fox did I see in May?", NOW)
    assert found(query, events, k=1) == [0]
    assert found(query, events, k=2, time_filter=True) == [0, 1]
    assert found(query, events, k=2, time_filter=True, reranker="any") == [3, 1]


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("on 7 May, 2023", "2023-05-07", "2023-05-08"),
        ("on May 7th 2023", "2023-05-07", "2023-05-08"),
        ("on 2023-05-07", "2023-05-07", "2023-05-08"),
        ("the 3rd of March", "2024-03-03", "2024-03-04"),
        ("in May 2023", "2023-05-01", "2023-06-01"),
        ("in May of 2022", "2022-05-01", "2022-06-01"),
        ("in the last week of May 2023", "2023-05-01", "2023-06-01"),
        ("after May 2023 and before August 2023", "2023-06-01", "2023-08-01"),
        ("in december", "2023-12-01", "2024-01-01"),
        ("in March", "2024-03-01", "2024-04-01"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("yesterday", "2024-03-12", "2024-03-13"),
        ("last week", "2024-03-04", "2024-03-11"),
        ("last Friday", "2024-03-08", "2024-03-09"),
        ("last month", "2024-02-01", "2024-03-01"),
        ("this year", "2024-01-01", "2025-01-01"),
        ("two months ago", "2024-01-01", "2024-02-01"),
        ("in the past two weeks", "2024-02-28", "2024-03-14"),
        ("in the last month", "2024-02-13", "2024-03-14"),
        ("between 2 June 2023 and 5 July 2023", "2023-06-02", "2023-07-06"),
        ("before June 2023", "0001-01-01", "2023-06-01"),
        ("since 2022", "2022-01-01", "9999-12-31"),
    ],
)
def test_a_period_is_read_from_the_question(text, start, end):
    assert named_period(f"What did I buy {text}?", NOW) == (
        date.fromisoformat(start),
        date.fromisoformat(end),
    )


@pytest.mark.parametrize(
    "text",
    [
        "May I order 2000 units?",
        "What is in June's bag?",
        "Is it in the market?",
        "Who lives in March Street?",
        "on 31 February 2023",
        "the last day of the trip",
    ],
)
def test_other_words_name_no_period(text):
    assert named_period(text, NOW) is None


def test_without_a_clock_only_a_year_places_a_period():
    assert named_period("last week, or in May", None) is None
    assert named_period("in May 2023", None) == (date(2023, 5, 1), date(2023, 6, 1))
