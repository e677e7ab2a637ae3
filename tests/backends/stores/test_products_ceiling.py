"""A control: with a scripted perfect writer, a product must reach the ceiling, or its adapter has a fault."""

import json

import pytest
import torch

from memhorizon.backends.models.embedder import Embedder, Encoded
from memhorizon.core.budget import Budget
from tests.backends.stores.test_perfect_writer import CONDITIONS, READ, WINDOW
from tests.scripted import episodes_of, play, shards
from tests.writers import facts, perfect_reader

pytestmark = pytest.mark.slow
PRODUCTS = {"mem0": {"k": 64, "batch": 16}, "langmem": {"k": 64}, "llamaindex": {"blocks": "facts"}}


def writes_for_mem0(messages):
    new = messages[-1]["content"].partition("## New Messages\n")[2].partition("\n## ")[0]
    return json.dumps({"memory": [{"id": str(n), "text": fact} for n, fact in enumerate(facts(new))]})


def writes_for_langmem(messages):
    new = "\n".join(message["content"] for message in messages).partition("<session_")[2]
    calls = [
        {"name": "Memory", "arguments": {"content": fact}} for fact in facts(new.partition("</session_")[0])
    ]
    return json.dumps({"tool_calls": calls} if calls else {"content": "Nothing is new."})


def writes_for_llamaindex(messages):
    new = "\n".join(message["content"] for message in messages[:-1])  # the last is its prompt
    return f"<facts>{''.join(f'<fact>{fact}</fact>' for fact in facts(new))}</facts>"


WRITERS = {"mem0": writes_for_mem0, "langmem": writes_for_langmem, "llamaindex": writes_for_llamaindex}


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_product_reaches_the_ceiling(product, condition, monkeypatch):
    """Every memory matches every question, and `k` has room for them all, so ranking is not tested."""
    monkeypatch.setattr(Embedder, "embed", lambda _, name, texts, side: Encoded(torch.ones(len(texts), 1), 1))
    options = {"conditions": (condition,), "distances": (0.5, 1, 3), "samples": 2, "streams": "strict"}
    episodes = episodes_of(shards(unit=WINDOW, tracks=("access",), **options))
    reader = perfect_reader(WINDOW)
    reader.write = WRITERS[product]
    samples, meter = play(episodes, {product: PRODUCTS[product]}, reader, Budget(WINDOW, READ))
    assert [sample.correct for sample in samples] == [1] * 6 and not meter.faults
