"""Hindsight: the real `hindsight-api` server, with our model, embedder and reranker."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.util import find_spec
from typing import ClassVar, NamedTuple

from memhorizon.backends.stores.common.batching import check_may_write
from memhorizon.backends.stores.common.options import Count, ReplyTokens
from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.common.text import content_words
from memhorizon.backends.stores.products.hindsight.banks import Banks, Memory, UnusableReplyError
from memhorizon.backends.stores.products.hindsight.router import RerankingEndpoint
from memhorizon.backends.stores.products.hindsight.server import ServerOptions, find_programs, shared_server
from memhorizon.backends.stores.products.message_batches import MessageBatchStore, storable
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.store import Query, Services
from memhorizon.core.suite.registry import store

OBSERVATIONS_WRITTEN = "observations written"
NOT_CONSOLIDATED = "facts that Hindsight did not consolidate, since it could not use its model's reply"
_ALL_TOKENS = 10**6  # for a recall, whose results are cut here, by the reader's tokenizer


class _Document(NamedTuple):
    sources: tuple[str, ...]
    user: str | None
    time: datetime | None


@store("hindsight")
@dataclass
class Hindsight(MessageBatchStore):
    """Hindsight: a model extracts facts and consolidates them, and four searches and a reranker find them."""

    write_cost: ClassVar[float] = 130

    k: Count = 10
    batch: Count = 2  # messages in one document
    reply_tokens: ReplyTokens = 2000
    observations: bool = True  # whether the model consolidates the facts after each write
    embedding_model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    reranker: str | None = "cross-encoder/ms-marco-MiniLM-L6-v2"  # null keeps the order of the rank fusion
    version: str = "1.2.0"  # of hindsight-api; a server of another version is refused

    _documents: dict[str, _Document] = field(default_factory=dict, init=False)
    _latest: datetime | None = field(default=None, init=False)

    def check(self, budget: Budget) -> None:
        require(find_spec("psycopg2"), 'it needs psycopg2; run pip install ".[hindsight]" in the checkout')
        find_programs(self.version)
        check_may_write(budget)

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

    def add(self, events: Sequence[Event]) -> list[str] | None:
        name, user, time = str(self._writes), events[0].user, events[0].time
        self._documents[name] = _Document(tuple(event.id for event in events), user, time)
        self._latest = time or self._latest
        content = storable("\n".join(f"{event.role or 'user'}: {event.text}" for event in events))
        item = {"content": content, "document_id": name, "timestamp": time.isoformat() if time else "unset"}
        before, failed = self._banks.memories(user), False
        try:
            self._banks.request(user, "POST", "/memories", {"items": [item]})
        except UnusableReplyError:
            failed = True
        new = [memory for memory in self._banks.memories(user).values() if memory.id not in before]
        self.services.tally(OBSERVATIONS_WRITTEN, sum(memory.document is None for memory in new))
        if left := sum(memory.consolidation_failed_at is not None for memory in new):
            self.services.tally(NOT_CONSOLIDATED, left, fault=True)
        facts = [memory.text for memory in new if memory.document]
        return None if failed and not facts else facts

    def search(self, query: Query, count: int) -> list[Record]:
        if not re.search(r"\w", query.text):  # Hindsight refuses it
            return []
        now = query.time or self._latest  # or it would go by this machine's clock
        body = {"query": storable(query.text), "max_tokens": _ALL_TOKENS, "include": {"entities": None}}
        body["query_timestamp"] = now and now.isoformat()
        found: list[tuple[float, Record]] = []
        for user in dict.fromkeys([query.user, None]):
            if memories := self._banks.memories(user):
                for hit in self._banks.request(user, "POST", "/memories/recall", body)["results"]:
                    found.append((hit["scores"]["final"], self._record(memories[hit["id"]], memories)))
        found.sort(key=lambda pair: (-pair[0], pair[1].text))
        return list(dict.fromkeys(record for _, record in found))[:count]

    def records(self) -> list[Record]:
        banks = map(self._banks.memories, self._banks.ids)
        return [self._record(memory, memories) for memories in banks for memory in memories.values()]

    def forget(self, event_id: str) -> None:
        super().forget(event_id)
        for name, (sources, user, _) in list(self._documents.items()):
            if event_id in sources:
                self._delete_document(name, user)

    def size(self) -> int:
        return self._banks.stored_bytes()

    def close(self) -> None:
        super().close()
        self._banks.close()

    def _delete_document(self, name: str, user: str | None) -> None:
        """Hindsight deletes the observations that cite its facts. One may also quote a fact uncited."""
        texts = [memory.text for memory in self._banks.memories(user).values() if memory.document == name]
        deleted = set(content_words(" ".join(texts)))
        self._banks.request(user, "DELETE", f"/documents/{name}")
        del self._documents[name]
        for memory in (memories := self._banks.memories(user)).values():
            cited = [memories[fact] for fact in memory.source_facts if fact in memories]
            supported = content_words(" ".join(fact.text for fact in cited))
            if cited and deleted.intersection(content_words(memory.text)).difference(supported):
                self._banks.request(user, "DELETE", f"/memories/{cited[0].id}/observations")

    def _record(self, memory: Memory, memories: Mapping[str, Memory]) -> Record:
        facts = [memory, *(memories[fact] for fact in memory.source_facts if fact in memories)]
        documents = [self._documents[fact.document] for fact in facts if fact.document]
        sources = dict.fromkeys(source for document in documents for source in document.sources)
        times = [document.time for document in documents if document.time]
        return Record(memory.text, tuple(sources), time=max(times, default=None))
