"""Scripted perfect writers for Graphiti and Hindsight, and what the tests of both stores share."""

import json
import re
import zlib

import pytest
import torch

from memhorizon.backends.models.embedder import Encoded
from memhorizon.core.budget import Budget
from memhorizon.core.errors import InputError
from memhorizon.core.suite import registry
from tests import writers
from tests.server import completion

_FACT = re.compile(r"(?:The badge of )?\b([A-Za-z]\w+) (lives in|keeps|reads) (\w+)\.")


def skip_unless_installed(name):
    try:
        registry.store.classes[name]().check(Budget(256, 64))
    except InputError as error:
        pytest.skip(f"{name}: {error}")


def _tagged(tag, text):
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def _facts(text):
    """Returns the subject, relation and object of each statement: the tests' own, and ThreeH's."""
    return {m[0]: m.groups() for m in _FACT.finditer(text)} | writers.facts(text)


def graphiti_writer(messages):
    """Copies the current message's facts. Each ends the others of its subject and relation, but for pets."""
    text = messages[-1]["content"]
    if "<NEW FACT>" in text:
        ((new, (person, relation, _)),) = _facts(_tagged("NEW FACT", text)).items()
        shown = _tagged("EXISTING FACTS", text) + _tagged("FACT INVALIDATION CANDIDATES", text)
        ended = [
            int(number)
            for number, fact in re.findall(r"(\d+)\W+fact\W+([^.]*\.)", shown)
            if fact != new and relation != "keeps" and _facts(fact)[fact][:2] == (person, relation)
        ]
        return json.dumps({"duplicate_facts": [], "contradicted_facts": ended})
    if "<CURRENT_MESSAGE>" in text:
        time = _tagged("REFERENCE_TIME", text).partition("#")[0].strip()
        edges = [
            {"source_entity_name": key, "relation_type": relation, "target_entity_name": value, "fact": fact}
            for fact, (key, relation, value) in _facts(_tagged("CURRENT_MESSAGE", text)).items()
        ]
        return json.dumps({"edges": [edge | {"valid_at": time} for edge in edges]})
    if "<EXISTING ENTITIES>" in text:
        new = [each | {"duplicate_candidate_id": -1} for each in json.loads(_tagged("ENTITIES", text))]
        return json.dumps({"entity_resolutions": new})
    names = [name for triple in _facts(_tagged("CURRENT MESSAGE", text)).values() for name in triple[::2]]
    entities = [{"name": name, "entity_type_id": 0} for name in names]
    return json.dumps({"extracted_entities": entities, "summaries": []})


def hindsight_writer(messages):
    """Copies each fact, and consolidates each new fact into an observation that repeats it."""
    text = messages[-1]["content"]
    if new := re.findall(r"^\[(F\d+)\] ([^|(\n]*)", text, re.M):
        lasting = {"about": "", "kind": "lasting", "existing": [], "adds": "yes"}
        entries = [lasting | {"fact_id": name, "new": [fact.strip()]} for name, fact in new]
        return json.dumps({"facts": entries, "deletes": []})
    blank = dict.fromkeys(["when", "where", "who", "why"], "N/A") | {"fact_type": "world"}
    facts = [blank | {"what": fact, "entities": triple[::2]} for fact, triple in _facts(text).items()]
    return json.dumps({"facts": facts})


WRITERS = {"graphiti": graphiti_writer, "hindsight": hindsight_writer}


def served(name):
    """Returns a writer as a mock endpoint's function."""
    return lambda body: completion(WRITERS[name](body["messages"]))


class WordEmbedder:
    """Embeds and reranks by the words that two texts share."""

    dimensions = 256

    def __init__(self):
        self.calls = []

    def embed(self, name, texts, side=None):
        self.calls.append((side, *texts))
        vectors = torch.full((len(texts), self.dimensions), 1e-3)
        for row, text in enumerate(texts):
            for word in re.findall(r"\w+", text.lower()):
                vectors[row, zlib.crc32(word.encode()) % self.dimensions] += 1
        return Encoded(torch.nn.functional.normalize(vectors), tokens=len(texts))

    def score_pairs(self, name, pairs):
        self.calls.append(("rerank", *pairs))
        words = [[set(re.findall(r"\w+", text)) for text in pair] for pair in pairs]
        return Encoded(torch.tensor([len(a & b) - 2.0 for a, b in words]), tokens=len(pairs))
