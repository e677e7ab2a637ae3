"""Graphiti (Zep, arXiv 2501.13956): the real `graphiti-core` package, with our model and embedder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar

from pydantic import Field

from memhorizon.backends.stores.common.options import Count, Length, ReplyTokens
from memhorizon.backends.stores.common.periods import format_day
from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.products.common import EMBEDDING_MODEL, trace_fact, user_name
from memhorizon.backends.stores.products.documents import Document, DocumentStore, storable
from memhorizon.backends.stores.products.graphiti.client import GraphitiClient, UnusableReplyError
from memhorizon.core.budget import Budget
from memhorizon.core.errors import require
from memhorizon.core.store import Query, Services
from memhorizon.core.suite.registry import store

_EDGES = """
    MATCH (e:RelatesToNode_)
    RETURN e.uuid AS uuid, e.fact AS fact, e.valid_at AS valid_at, e.invalid_at AS invalid_at
    ORDER BY e.created_at, e.fact
"""
_EPISODE = "MATCH (e:Episodic) WHERE e.name = $name RETURN e.uuid AS uuid, e.content AS content"
_CLEAR_SUMMARIES_BY_EPISODE = "MATCH (:Episodic {uuid: $uuid})-[:MENTIONS]->(n:Entity) SET n.summary = ''"
_CLEAR_SUMMARIES_BY_EDGE = "MATCH (:RelatesToNode_ {uuid: $uuid})-[:RELATES_TO]-(n:Entity) SET n.summary = ''"
_REOPEN = "MATCH (e:RelatesToNode_ {uuid: $uuid}) SET e.invalid_at = NULL, e.expired_at = NULL"
_ENTITIES_OF_EDGE = "MATCH (:RelatesToNode_ {uuid: $uuid})-[:RELATES_TO]-(n:Entity) RETURN n.uuid AS uuid"
_DELETE_IF_UNUSED = """
    MATCH (n:Entity {uuid: $uuid})
    WHERE NOT EXISTS { MATCH (n)-[:RELATES_TO]-(:RelatesToNode_) }
        AND NOT EXISTS { MATCH (e:Episodic)-[:MENTIONS]->(n) WHERE lower(e.content) CONTAINS lower(n.name) }
    DETACH DELETE n
"""


@store("graphiti")
@dataclass
class Graphiti(DocumentStore):
    """Graphiti (Zep): a model builds a temporal knowledge graph, and a hybrid search finds its facts."""

    write_cost: ClassVar[float] = 40
    packages: ClassVar[tuple[str, ...]] = ("graphiti-core", "kuzu")

    k: Count = 10
    hops: Annotated[int, Field(ge=0, le=10)] = 0  # of a breadth-first search from the matches
    every: Length | None = None  # tokens of history in one episode; W/2 by default
    reply_tokens: ReplyTokens = 2000
    embedding_model: str = EMBEDDING_MODEL

    # Where each edge came from, by its uuid. Its text is in the graph.
    _traces: dict[str, Record] = field(default_factory=dict, init=False)
    _ended_by: dict[str, int] = field(default_factory=dict, init=False)  # a later document, by edge

    def check(self, budget: Budget) -> None:
        found = find_spec("graphiti_core") and find_spec("kuzu")
        require(found, 'it needs graphiti-core and kuzu; run pip install ".[graphiti]" in the checkout')
        super().check(budget)

    def embedding_models(self) -> Sequence[str]:
        return (self.embedding_model,)

    def open(self, services: Services) -> None:
        super().open(services)
        self._client = GraphitiClient(services, self.reply_tokens, self.embedding_model)

    def add(self, document: Document) -> list[str] | None:
        graphiti, run = self._client.graphiti, self._client.run
        group, time = user_name(document.user), document.time
        earlier = [
            Record(event.text, (event.id,), time=event.time, user=event.user)
            for episode in self._client.episodes_shown(group, time)
            for event in self.events_in(int(episode.name), episode.content)
        ]
        open_edges = {row["uuid"] for row in self._client.query(_EDGES) if not row["invalid_at"]}
        try:
            added = run(
                graphiti.add_episode(str(document.number), document.text, "chat", time, group_id=group)
            )
        except UnusableReplyError:
            return None  # it saves an episode only at the end, so nothing of this one is left
        facts = []
        for edge in added.edges:
            if edge.invalid_at and edge.uuid in open_edges:
                self._ended_by[edge.uuid] = document.number
            if (known := self._traces.get(edge.uuid)) is None:
                self._traces[edge.uuid] = replace(trace_fact(edge.fact, document.events, earlier), text="")
                facts.append(edge.fact)
            elif added.episode.uuid in edge.episodes:  # which repeats the fact
                sources = (*known.sources, *trace_fact(edge.fact, document.events, []).sources)
                self._traces[edge.uuid] = replace(known, sources=tuple(dict.fromkeys(sources)))
        return facts

    def remove(self, number: int, user: str | None) -> str | None:
        for uuid in [uuid for uuid, ended_by in self._ended_by.items() if ended_by == number]:
            self._client.query(_REOPEN, uuid=uuid)  # Graphiti would leave it ended, with this document's date
            del self._ended_by[uuid]
        for episode in self._client.query(_EPISODE, name=str(number)):
            # Graphiti has its model write these again, but keeps the old ones if that fails.
            self._client.query(_CLEAR_SUMMARIES_BY_EPISODE, uuid=episode["uuid"])
            self._client.run(self._client.graphiti.remove_episode(episode["uuid"]))
            self._traces = {row["uuid"]: self._traces[row["uuid"]] for row in self._client.query(_EDGES)}
            return str(episode["content"])
        return None

    def search(self, query: Query, count: int) -> list[Record]:
        if not (query.text.strip() and self._traces):
            return []
        groups = [user_name(user) for user in dict.fromkeys([query.user, None])]
        edges = self._client.search(storable(query.text), groups, count, self.hops)
        return [self._record(vars(edge)) for edge in edges]

    def records(self) -> list[Record]:
        return [*map(self._record, self._client.query(_EDGES))]

    def forget(self, event_id: str) -> None:
        entities = []
        # Graphiti would keep an edge that another episode repeats, or that its model wrote in a later one.
        for uuid in [uuid for uuid, trace in self._traces.items() if trace.came_from(event_id)]:
            self._client.query(_CLEAR_SUMMARIES_BY_EDGE, uuid=uuid)
            entities += self._client.query(_ENTITIES_OF_EDGE, uuid=uuid)
            self._client.delete_edge(uuid)
            del self._traces[uuid]
        super().forget(event_id)
        for entity in entities:
            self._client.query(_DELETE_IF_UNUSED, uuid=entity["uuid"])

    def size(self) -> int:
        return self._client.stored_bytes()

    def close(self) -> None:
        super().close()
        self._client.close()

    def _record(self, edge: Mapping[str, Any]) -> Record:
        """Adds when the fact held, as far as the time of its message does not say so."""
        trace, start, end = self._traces[edge["uuid"]], edge["valid_at"], edge["invalid_at"]
        if trace.time is None:
            held = ["no longer true"] if end else []
        else:
            held = [f"from {format_day(start)}"] if start and start.date() != trace.time.date() else []
            held += [f"until {format_day(end)}"] if end else []
        return replace(trace, text=edge["fact"] + (f" ({' '.join(held)})" if held else ""))
