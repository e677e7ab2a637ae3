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
from tests.server import completion

_FACT = re.compile(r"(?:The badge of )?\b([A-Za-z]\w+) (lives in|keeps|reads) (\w+)\.")


def skip_unless_installed(name):
    try:
        registry.store.classes[name]().check(Budget(256, 64))
    except InputError as error:
        pytest.skip(f"{name}: {error}")


def _tagged(tag, text):
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def graphiti_writer(messages):
    """Copies the facts of the current message. A person lives in one place, and no other facts conflict."""
    text = messages[-1]["content"]
    if "<NEW FACT>" in text:
        person, relation, _ = _FACT.search(_tagged("NEW FACT", text)).groups()
        old = _tagged("EXISTING FACTS", text) + _tagged("FACT INVALIDATION CANDIDATES", text)
        ended = re.findall(rf"(\d+)\W+fact\W+{person} lives in", old) if relation == "lives in" else []
        return json.dumps({"duplicate_facts": [], "contradicted_facts": [*map(int, ended)]})
    if "<CURRENT_MESSAGE>" in text:
        time = _tagged("REFERENCE_TIME", text).partition("#")[0].strip()
        edges = [
            {"source_entity_name": m[1], "relation_type": m[2], "target_entity_name": m[3], "fact": m[0]}
            for m in _FACT.finditer(_tagged("CURRENT_MESSAGE", text))
        ]
        return json.dumps({"edges": [edge | {"valid_at": time} for edge in edges]})
    if "<EXISTING ENTITIES>" in text:
        new = [each | {"duplicate_candidate_id": -1} for each in json.loads(_tagged("ENTITIES", text))]
        return json.dumps({"entity_resolutions": new})
    names = [name for m in _FACT.finditer(_tagged("CURRENT MESSAGE", text)) for name in (m[1], m[3])]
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
    return json.dumps({"facts": [blank | {"what": m[0], "entities": [m[1]]} for m in _FACT.finditer(text)]})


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
