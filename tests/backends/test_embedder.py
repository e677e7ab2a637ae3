"""An embedding model's own prompts for queries and documents."""

import pytest
import torch
from sentence_transformers import SentenceTransformer

from memhorizon import EndConversation, Event, Probes, Question
from memhorizon.backends.models.embedder import Embedder
from memhorizon.backends.models.files import locate_model
from tests.backends.stores.test_mem0_and_http import played
from tests.server import serving
from tests.services import extracts_for_mem0


@pytest.mark.parametrize("document", ["document", "passage"])
def test_each_side_gets_its_prompt(document, embedder_folder, tmp_path):
    plain = SentenceTransformer(str(embedder_folder))
    SentenceTransformer(str(embedder_folder), prompts={"query": "ask: ", document: "keep: "}).save(
        str(tmp_path)
    )
    embedder = Embedder({"m": locate_model(str(tmp_path), None, tmp_path)})
    for side, prompt in (("query", "ask: "), ("document", "keep: "), (None, "")):
        expected = plain.encode([f"{prompt}a value"], normalize_embeddings=True, convert_to_tensor=True)
        assert torch.allclose(embedder.embed("m", ["a value"], side).outputs, expected.cpu(), atol=1e-5)


@pytest.mark.parametrize("store", ["retrieval", "mem0"])
def test_stores_say_which_side_a_text_is(store, embedder_folder, model_folder, monkeypatch):
    embed, sides = Embedder.embed, {}

    def watched(self, name, texts, side=None):
        sides.update(dict.fromkeys(texts, side))
        return embed(self, name, texts, side)

    monkeypatch.setattr(Embedder, "embed", watched)
    with serving(extracts_for_mem0) as model:
        own = (
            {"memory_model": {"name": "m", "url": model.url}} if store == "mem0" else {"search": "embedding"}
        )
        steps = [Event("A fact."), EndConversation(), Probes((Question("Which?", (" a", " b")),))]
        played({store: own | {"embedding_model": str(embedder_folder)}}, model_folder, steps)
    assert (sides["A fact."], sides["Which?"]) == ("document", "query")
