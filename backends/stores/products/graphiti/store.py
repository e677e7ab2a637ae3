"""Graphiti (Zep, arXiv 2501.13956): the real `graphiti-core` package, with our model and embedder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

from pydantic import ValidationError

from memhorizon.backends.stores.common.batching import check_may_write
from memhorizon.backends.stores.common.options import Count, ReplyTokens
from memhorizon.backends.stores.common.origins import trace_origins
from memhorizon.backends.stores.common.records import Record
from memhorizon.backends.stores.products.graphiti.client import GraphitiClient
from memhorizon.backends.stores.products.message_batches import MessageBatchStore, storable
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.store import Note, Query, Services
from memhorizon.core.suite.registry import store
from memhorizon.core.text.transcript import format_time

_UNDATED = datetime(2000, 1, 1, tzinfo=UTC)  # Graphiti needs a time for every episode
_EDGES = """
    MATCH (e:RelatesToNode_)
    RETURN e.uuid AS uuid, e.fact AS fact, e.episodes AS episodes, e.invalid_at AS invalid_at
    ORDER BY e.created_at, e.fact
"""


class _Episode(NamedTuple):
    sources: tuple[str, ...]
    time: datetime | None


@store("graphiti")
@dataclass
class Graphiti(MessageBatchStore):
    """Graphiti (Zep): a model builds a temporal knowledge graph, and a hybrid search finds its facts."""

    write_cost: ClassVar[float] = 130
    packages: ClassVar[tuple[str, ...]] = ("graphiti-core", "kuzu")

    k: Count = 10
    batch: Count = 2  # messages in one episode
    reply_tokens: ReplyTokens = 2000
    embedding_model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

    _episodes: dict[str, _Episode] = field(default_factory=dict, init=False)
    # By edge: the events that it may come from, since a write also shows earlier episodes.
    _origins: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False)

    def check(self, budget: Budget) -> None:
        found = find_spec("graphiti_core") and find_spec("kuzu")
        require(found, 'it needs graphiti-core and kuzu; run pip install ".[graphiti]" in the checkout')
        check_may_write(budget)

    def embedding_models(self) -> Sequence[str]:
        return (self.embedding_model,)

    def open(self, services: Services) -> None:
        super().open(services)
        self._client = GraphitiClient(services, self.reply_tokens, self.embedding_model)

    def add(self, events: Sequence[Event]) -> list[str] | None:
        from graphiti_core.llm_client.errors import EmptyResponseError
        from graphiti_core.search.search_utils import RELEVANT_SCHEMA_LIMIT

        graphiti, run = self._client.graphiti, self._client.run
        group, time = _group(events[0].user), self._reference_time(events[0].time)
        lines = [Note(storable(f"{event.role or 'user'}: {event.text}"), (event.id,)) for event in events]
        body = "\n".join(line.text for line in lines)
        earlier = run(graphiti.retrieve_episodes(time, RELEVANT_SCHEMA_LIMIT, [group]))
        shown = [*lines, *(Note(each.content, self._episodes[each.uuid].sources) for each in earlier)]
        try:
            added = run(graphiti.add_episode("messages", body, "conversation", time, group_id=group))
        except (json.JSONDecodeError, ValidationError, EmptyResponseError, TypeError):
            return None  # it saves an episode only at the end, so nothing of this one is left
        self._episodes[added.episode.uuid] = _Episode(tuple(event.id for event in events), events[0].time)
        new = {edge.uuid: edge.fact for edge in added.edges if edge.uuid not in self._origins}
        self._origins |= {uuid: trace_origins(fact, shown) for uuid, fact in new.items()}
        return list(new.values())

    def search(self, query: Query, count: int) -> list[Record]:
        if not (query.text.strip() and self._origins):
            return []
        groups = [_group(user) for user in dict.fromkeys([query.user, None])]
        search = self._client.graphiti.search(storable(query.text), group_ids=groups, num_results=count)
        return [self._record(vars(edge)) for edge in self._client.run(search)]

    def records(self) -> list[Record]:
        return [*map(self._record, self._client.query(_EDGES))]

    def forget(self, event_id: str) -> None:
        from graphiti_core.edges import Edge

        super().forget(event_id)
        graphiti, run = self._client.graphiti, self._client.run
        # Graphiti would keep an edge that another episode repeats, with the forgotten one's wording.
        edges = [row["uuid"] for row in self._client.query(_EDGES) if self._record(row).came_from(event_id)]
        if edges:
            run(Edge.delete_by_uuids(graphiti.driver, edges))
        for uuid in [uuid for uuid, episode in self._episodes.items() if event_id in episode.sources]:
            run(graphiti.remove_episode(uuid))
            del self._episodes[uuid]
        self._origins = {row["uuid"]: self._origins[row["uuid"]] for row in self._client.query(_EDGES)}

    def size(self) -> int:
        return self._client.stored_bytes()

    def close(self) -> None:
        super().close()
        self._client.close()

    def _reference_time(self, time: datetime | None) -> datetime:
        """Graphiti orders episodes and facts by their times alone, so no two writes get the same."""
        if time is None:
            return _UNDATED + timedelta(seconds=self._writes)
        return time.replace(tzinfo=time.tzinfo or UTC) + timedelta(microseconds=self._writes)

    def _record(self, edge: dict[str, Any]) -> Record:
        episodes = [self._episodes[uuid] for uuid in edge["episodes"]]
        sources = tuple(source for episode in episodes for source in episode.sources)
        text, time = edge["fact"], episodes[0].time
        if end := edge["invalid_at"]:
            day = format_time(datetime(end.year, end.month, end.day)).strip("[]")
            text += f" (until {day})" if time else " (no longer true)"
        return Record(text, sources, time=time, origins=self._origins[edge["uuid"]])


def _group(user: str | None) -> str:
    """A group's id may hold only letters, digits, dashes and underscores."""
    return "shared" if user is None else "0x" + user.encode(errors="replace").hex()
