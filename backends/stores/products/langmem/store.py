"""LangMem's memory manager over LangGraph's `InMemoryStore`, with the harness's model and embedder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import ClassVar

from memhorizon.backends.stores.common.batching import BatchingStore
from memhorizon.backends.stores.common.options import Count, Length, ReplyTokens
from memhorizon.backends.stores.common.records import Record, first_sources, fit_notes
from memhorizon.backends.stores.products.common import (
    EMBEDDING_MODEL,
    WriteCounts,
    as_message,
    trace_fact,
    user_name,
)
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.store import Note, Query, Services
from memhorizon.core.suite.registry import store


@store("langmem")
@dataclass
class LangMem(BatchingStore):
    """LangMem: a model adds and patches memories by tool calls, and a vector search finds them."""

    write_cost: ClassVar[float] = 20
    packages: ClassVar[tuple[str, ...]] = ("langmem", "trustcall", "langgraph", "langchain-openai")

    k: Count = 4
    every: Length | None = None  # tokens of history in one write; W/2 by default
    deletes: bool = False  # whether the model may also remove a memory
    reply_tokens: ReplyTokens = 1000
    embedding_model: str = EMBEDDING_MODEL

    # Where each memory came from, by its key. Its text is in LangMem's store.
    _traces: dict[str, Record] = field(default_factory=dict, init=False)

    def check(self, budget: Budget) -> None:
        require(find_spec("langmem"), 'it needs langmem; run pip install ".[langmem]" in the checkout')
        super().check(budget)

    def embedding_models(self) -> Sequence[str]:
        return (self.embedding_model,)

    def open(self, services: Services) -> None:
        from memhorizon.backends.stores.products.langmem._manager import Manager

        super().open(services)
        self._counts = WriteCounts(services, "LangMem")
        self._manager = Manager(services, self.embedding_model, self.reply_tokens, deletes=self.deletes)
        self._metered = self._manager.state

    def process(self, events: list[Event]) -> None:
        user = user_name(events[0].user)
        shown, written = self._manager.write(user, [*map(as_message, events)])
        earlier = self._records(shown)
        for key, text in written.items():
            self._traces[key] = replace(trace_fact(text, events, earlier), text="")
        for key in shown.keys() - self._manager.memories(user).keys():
            del self._traces[key]
        self._counts.add(list(written.values()))

    def end_conversation(self) -> None:
        self.process_queue()

    def forget(self, event_id: str) -> None:
        super().forget(event_id)
        for key in [key for key, trace in self._traces.items() if trace.came_from(event_id)]:
            self._manager.delete(user_name(self._traces.pop(key).user), key)

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        return fit_notes(self._search(query, self.k), query, max_tokens, self.services)

    def rank(self, query: Query, count: int) -> list[str]:
        return first_sources(self._search(query, count), count)

    def contents(self) -> list[Note]:
        return [record.note() for record in self._records(self._manager.memories())] + super().contents()

    def close(self) -> None:
        self._counts.close()
        self._manager.close()

    def _search(self, query: Query, count: int) -> list[Record]:
        """Searches the shared memories and the user's own."""
        users = dict.fromkeys(trace.user for trace in self._traces.values() if query.may_see(trace.user))
        if not (users and query.text.strip()):
            return []
        return self._records(self._manager.search([*map(user_name, users)], query.text, count))

    def _records(self, texts: dict[str, str]) -> list[Record]:
        return [replace(self._traces[key], text=text) for key, text in texts.items()]
