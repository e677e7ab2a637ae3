"""Hindsight: the real `hindsight-api` server, with our model, embedder and reranker."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import ClassVar

from memhorizon.backends.stores.common.options import Count, Length, ReplyTokens
from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.common.text import content_words
from memhorizon.backends.stores.products.common import EMBEDDING_MODEL, trace_fact
from memhorizon.backends.stores.products.documents import Document, DocumentStore, storable
from memhorizon.backends.stores.products.hindsight.banks import Banks, Memory, UnusableReplyError
from memhorizon.backends.stores.products.hindsight.router import RerankingEndpoint
from memhorizon.backends.stores.products.hindsight.server import ServerOptions, find_programs, shared_server
from memhorizon.core.budget import Budget
from memhorizon.core.errors import require
from memhorizon.core.store import Query, Services
from memhorizon.core.suite.registry import store

OBSERVATIONS_WRITTEN = "observations written"
NOT_CONSOLIDATED = "facts that Hindsight did not consolidate, since it could not use its model's reply"
_ALL_TOKENS = 10**6  # for a recall, whose results are cut here, by the reader's tokenizer


@store("hindsight")
@dataclass
class Hindsight(DocumentStore):
    """Hindsight: a model extracts facts and consolidates them, and four searches and a reranker find them."""

    write_cost: ClassVar[float] = 50

    k: Count = 10
    every: Length | None = None  # tokens of history in one document; W/2 by default
    reply_tokens: ReplyTokens = 2000
    observations: bool = True  # whether the model consolidates the facts after each write
    embedding_model: str = EMBEDDING_MODEL
    reranker: str | None = "cross-encoder/ms-marco-MiniLM-L6-v2"  # null keeps the order of the rank fusion
    version: str = "1.2.0"  # of hindsight-api; a server of another version is refused

    # Where each fact came from, by its id. Its text is in the database.
    _traces: dict[str, Record] = field(default_factory=dict, init=False)
    _latest: datetime | None = field(default=None, init=False)

    def check(self, budget: Budget) -> None:
        require(find_spec("psycopg2"), 'it needs psycopg2; run pip install ".[hindsight]" in the checkout')
        find_programs(self.version)
        super().check(budget)

    def embedding_models(self) -> Sequence[str]:
        return (self.embedding_model, self.reranker) if self.reranker else (self.embedding_model,)

    def open(self, services: Services) -> None:
        super().open(services)
        dimensions = services.embed(self.embedding_model, ["a"]).shape[1]
        server = shared_server(
            ServerOptions(self.version, dimensions, self.observations, bool(self.reranker))
        )
        endpoint = RerankingEndpoint(services, self.reply_tokens, self.embedding_model, self.reranker or "")
        self._banks = Banks(server, endpoint)

    def add(self, document: Document) -> list[str] | None:
        user, time = document.user, document.time
        self._latest = max(time, self._latest or time)
        item = {"content": document.text, "document_id": str(document.number), "timestamp": time.isoformat()}
        before, failed = self._banks.memories(user), False
        try:
            self._banks.request(user, "POST", "/memories", {"items": [item]})
        except UnusableReplyError:
            failed = True
        new = [memory for memory in self._banks.memories(user).values() if memory.id not in before]
        self.services.tally(OBSERVATIONS_WRITTEN, sum(memory.document is None for memory in new))
        if left := sum(memory.consolidation_failed_at is not None for memory in new):
            self.services.tally(NOT_CONSOLIDATED, left, fault=True)
        facts = {memory.id: memory.text for memory in new if memory.document}
        for name, fact in facts.items():
            self._traces[name] = replace(trace_fact(fact, document.events, []), text="", origins=())
        return None if failed and not facts else list(facts.values())

    def remove(self, number: int, user: str | None) -> str | None:
        """Hindsight deletes the observations that cite its facts. One may also quote a fact uncited."""
        if (text := self._banks.document(user, str(number))) is None:
            return None
        facts = [memory for memory in self._banks.memories(user).values() if memory.document == str(number)]
        deleted = set(content_words(" ".join(fact.text for fact in facts)))
        self._banks.request(user, "DELETE", f"/documents/{number}")
        for fact in facts:
            del self._traces[fact.id]
        for memory in (memories := self._banks.memories(user)).values():
            cited = [memories[fact] for fact in memory.source_facts if fact in memories]
            supported = content_words(" ".join(fact.text for fact in cited))
            if cited and deleted.intersection(content_words(memory.text)).difference(supported):
                self._banks.request(user, "DELETE", f"/memories/{cited[0].id}/observations")
        return text

    def search(self, query: Query, count: int) -> list[Record]:
        if not re.search(r"\w", query.text):  # Hindsight refuses it
            return []
        now = query.time.replace(tzinfo=UTC) if query.time else self._latest  # or it would go by the clock
        body = {"query": storable(query.text), "max_tokens": _ALL_TOKENS, "include": {"entities": None}}
        body["query_timestamp"] = now and now.isoformat()
        found: list[tuple[float, Record]] = []
        for user in dict.fromkeys([query.user, None]):
            if memories := self._banks.memories(user):
                for hit in self._banks.request(user, "POST", "/memories/recall", body)["results"]:
                    found.append((hit["scores"]["final"], self._record(memories[hit["id"]])))
        found.sort(key=lambda pair: (-pair[0], pair[1].text))
        return list(dict.fromkeys(record for _, record in found))[:count]

    def records(self) -> list[Record]:
        banks = map(self._banks.memories, self._banks.ids)
        return [self._record(memory) for memories in banks for memory in memories.values()]

    def size(self) -> int:
        return self._banks.stored_bytes()

    def close(self) -> None:
        super().close()
        self._banks.close()

    def _record(self, memory: Memory) -> Record:
        """An observation has the sources of its facts, and the time of the latest."""
        traces = [self._traces[name] for name in (memory.id, *memory.source_facts) if name in self._traces]
        sources = dict.fromkeys(source for trace in traces for source in trace.sources)
        times = [trace.time for trace in traces if trace.time]
        return Record(memory.text, tuple(sources), time=max(times, default=None))
