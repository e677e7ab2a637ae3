"""One user's `Memory`, with a note of the events from which each of its facts and batches came."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemoryBlock, FactExtractionMemoryBlock, Memory, VectorMemoryBlock
from llama_index.core.schema import BaseNode, TextNode
from llama_index.core.storage.chat_store.base_db import MessageStatus
from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQuery, VectorStoreQueryResult
from pydantic import Field

from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.products.common import as_message, trace_fact, user_name
from memhorizon.backends.stores.products.llamaindex._runtime import Runtime
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.meter import Unmetered


class Options(Protocol):
    @property
    def blocks(self) -> str: ...

    max_facts: int

    def sizes(self, budget: Budget) -> tuple[int, int]: ...


class _Vectors(SimpleVectorStore):
    """The package's own vector store, which keeps no text, with the text that its memory block needs."""

    stores_text: bool = True
    texts: dict[str, str] = Field(default_factory=dict)
    last_hits: list[tuple[float, str]] = Field(default_factory=list)

    def add(self, nodes: Sequence[BaseNode], **options: Any) -> list[str]:
        self.texts.update({node.node_id: node.get_content() for node in nodes})
        return list(super().add(nodes, **options))

    def query(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        found = super().query(query, **options)
        self.last_hits = list(zip(found.similarities or (), found.ids or (), strict=True))
        return replace(found, nodes=[TextNode(text=self.texts[name]) for _, name in self.last_hits])


class _Outlet(BaseMemoryBlock[str]):
    """Takes each batch that leaves the queue."""

    take: Any

    async def _aput(self, messages: list[ChatMessage]) -> None:
        await self.take(messages)

    async def _aget(self, messages: list[ChatMessage] | None = None, **_: Any) -> str:
        return ""


@dataclass
class _Product(Unmetered):
    """The package's objects. Their data is metered through `UserMemory`, and through the database's file."""

    memory: Memory
    facts: FactExtractionMemoryBlock | None
    search: VectorMemoryBlock | None
    vectors: _Vectors


class UserMemory:
    def __init__(self, options: Options, runtime: Runtime, user: str | None) -> None:
        services, vectors = runtime.services, _Vectors()
        queue_tokens, flush_tokens = options.sizes(services.budget)
        memory = Memory.from_defaults(
            session_id=user_name(user),
            token_limit=queue_tokens,
            chat_history_token_ratio=1,
            token_flush_size=flush_tokens,
            tokenizer_fn=lambda text: [0] * services.count(text),
            memory_blocks=[_Outlet(name="blocks", take=self._take)],
            chat_store=runtime.chat_store,
        )
        facts = FactExtractionMemoryBlock(llm=runtime.llm, max_facts=options.max_facts)
        search = VectorMemoryBlock(vector_store=vectors, embed_model=runtime.embedder)
        has_facts, has_vectors = options.blocks != "vector", options.blocks != "facts"
        self._product = _Product(
            memory, facts if has_facts else None, search if has_vectors else None, vectors
        )
        self._runtime = runtime
        self._metered = vectors.data, vectors.texts
        self.facts: dict[str, Record] = {}  # by their text, oldest first
        self._queue: list[Event] = []
        self._archive: list[tuple[str, str | None]] = []  # each archived message's event, and its node

    def put(self, event: Event) -> None:
        self._queue.append(event)
        self._runtime.run(self._product.memory.aput(_message(event)))
        # The queue never gives up its last exchange, however long.
        count = self._runtime.services.count
        if sum(count(as_message(each)["content"]) for each in self._queue) > self._product.memory.token_limit:
            self.empty_queue()

    def empty_queue(self) -> None:
        async def empty() -> None:
            await memory.sql_store.archive_oldest_messages(memory.session_id, len(self._queue))
            await self._take([*map(_message, self._queue)])

        memory = self._product.memory
        if self._queue:
            self._runtime.run(empty())

    def queued(self) -> list[Event]:
        return self._queue

    def batches(self) -> list[Record]:
        return self._records(list(self._product.vectors.texts))

    def search(self, text: str, count: int) -> list[tuple[float, Record]]:
        block, vectors = self._product.search, self._product.vectors
        if not (block and vectors.texts and text.strip()):
            return []
        block.similarity_top_k = count
        self._runtime.run(block.aget([ChatMessage(role="user", content=text)]))
        records = self._records([node for _, node in vectors.last_hits])
        return [(score, record) for (score, _), record in zip(vectors.last_hits, records, strict=True)]

    def forget(self, event_id: str) -> None:
        self.facts = {text: fact for text, fact in self.facts.items() if not fact.came_from(event_id)}
        if self._product.facts:
            self._product.facts.facts = list(self.facts)
        if event_id in {*(event.id for event in self._queue), *(source for source, _ in self._archive)}:
            self._runtime.run(self._delete_messages(event_id))

    async def _delete_messages(self, event_id: str) -> None:
        """Rewrites the user's messages without the event's, and embeds the rest of its batches again."""
        memory, vectors = self._product.memory, self._product.vectors
        stale = dict.fromkeys(node for source, node in self._archive if source == event_id and node)
        rows = zip(self._archive, await memory.aget_all(MessageStatus.ARCHIVED), strict=True)
        kept = [(source, node, message) for (source, node), message in rows if source != event_id]
        self._queue = [event for event in self._queue if event.id != event_id]
        await memory.sql_store.set_messages(
            memory.session_id, [row[2] for row in kept], MessageStatus.ARCHIVED
        )
        for event in self._queue:
            await memory.sql_store.add_message(memory.session_id, _message(event))
        renamed = {}
        for old in stale:
            vectors.delete_nodes([old])
            del vectors.texts[old]
            renamed[old] = await self._embed([message for _, node, message in kept if node == old])
        self._archive = [(source, renamed.get(node or "", node)) for source, node, _ in kept]

    async def _take(self, messages: list[ChatMessage]) -> None:
        events, self._queue = self._queue[: len(messages)], self._queue[len(messages) :]
        node = await self._embed(messages)
        self._archive += [(event.id, node) for event in events]
        if block := self._product.facts:
            await block.aput(messages)
            before = self.facts
            earlier = list(before.values())
            self.facts = {text: before.get(text) or trace_fact(text, events, earlier) for text in block.facts}
            written = [text for text in self.facts if text not in before]
            self._runtime.relay.ask(lambda: self._runtime.counts.add(written))

    async def _embed(self, messages: list[ChatMessage]) -> str | None:
        """Returns the id of the batch's node, if there is a vector block."""
        if not (self._product.search and messages):
            return None
        await self._product.search.aput(messages)
        return next(reversed(self._product.vectors.texts))

    def _records(self, nodes: list[str]) -> list[Record]:
        sources: dict[str | None, dict[str, None]] = {node: {} for node in nodes}
        for source, node in self._archive:
            sources.get(node, {})[source] = None
        return [Record(self._product.vectors.texts[node], tuple(sources[node])) for node in nodes]


def _message(event: Event) -> ChatMessage:
    message = as_message(event)
    return ChatMessage(role=message["role"], content=message["content"])
