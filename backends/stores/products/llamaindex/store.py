"""LlamaIndex's `Memory`: a queue of messages, whose oldest go to a block of facts and a block of vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from memhorizon.backends.stores.common.batching import as_notes, check_may_write
from memhorizon.backends.stores.common.options import Count, Length, ReplyTokens
from memhorizon.backends.stores.common.records import Record, first_sources, fit_notes
from memhorizon.backends.stores.common.text import split_if_long
from memhorizon.backends.stores.products.common import EMBEDDING_MODEL
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import require
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.registry import store

if TYPE_CHECKING:
    from memhorizon.backends.stores.products.llamaindex._memory import UserMemory

_MAX_MESSAGE_CHARS = 2000  # so that one huge event cannot overflow a model's context


@store("llamaindex")
@dataclass
class LlamaIndex(Store):
    """LlamaIndex's Memory: messages that leave its queue are embedded, and a model extracts their facts."""

    write_cost: ClassVar[float] = 25
    packages: ClassVar[tuple[str, ...]] = ("llama-index-core",)

    blocks: Literal["both", "facts", "vector"] = "both"
    k: Count = 2  # batches of messages from the vector block
    max_facts: Count = 50  # above it, the model condenses them
    queue_tokens: Length | None = None  # W/2 by default, so that no queued message has left the window
    flush_tokens: Length | None = None  # that leave the queue as one batch; a quarter of it by default
    reply_tokens: ReplyTokens = 1000
    embedding_model: str = EMBEDDING_MODEL

    def check(self, budget: Budget) -> None:
        is_installed = find_spec("llama_index") and find_spec("llama_index.core")
        require(is_installed, 'it needs llama-index-core; run pip install ".[llamaindex]" in the checkout')
        queue, flush = self.sizes(budget)
        require(flush <= queue, f"flush_tokens is over queue_tokens ({queue:,}); lower it")
        if self.blocks != "vector":
            check_may_write(budget)

    def sizes(self, budget: Budget) -> tuple[int, int]:
        """Returns the tokens of the queue, and of a batch that leaves it."""
        queue = self.queue_tokens or max(1, budget.window // 2)
        return queue, self.flush_tokens or max(1, queue // 4)

    def embedding_models(self) -> Sequence[str]:
        return () if self.blocks == "facts" else (self.embedding_model,)

    def open(self, services: Services) -> None:
        from memhorizon.backends.stores.products.llamaindex._runtime import Runtime

        super().open(services)
        self._runtime = Runtime(services, self.embedding_model, self.reply_tokens)
        self._users: dict[str | None, UserMemory] = {}

    def write(self, event: Event) -> None:
        from memhorizon.backends.stores.products.llamaindex._memory import UserMemory

        # A queue moves only when its user speaks, so its messages would leave the window unseen by any block.
        for user, memory in self._users.items():
            if user != event.user:
                memory.empty_queue()
        if event.user not in self._users:
            self._users[event.user] = UserMemory(self, self._runtime, event.user)
        for text in filter(str.strip, split_if_long(event.text, _MAX_MESSAGE_CHARS)):
            self._users[event.user].put(replace(event, text=text))

    def end_conversation(self) -> None:
        for memory in self._users.values():
            memory.empty_queue()

    def forget(self, event_id: str) -> None:
        for memory in self._users.values():
            memory.forget(event_id)

    def fork(self) -> Self:
        return self

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        """The block of facts has no search and returns them all, so the newest get the room that is left."""
        facts = [fact for memory in self._visible(query) for fact in reversed(memory.facts.values())]
        return fit_notes(self._search(query, self.k) + facts, query, max_tokens, self.services)

    def rank(self, query: Query, count: int) -> list[str] | None:
        return None if self.blocks == "facts" else first_sources(self._search(query, count), count)

    def contents(self) -> list[Note]:
        notes = []
        for memory in self._users.values():
            notes += [record.note() for record in (*memory.facts.values(), *memory.batches())]
            notes += as_notes(memory.queued())
        return notes

    def close(self) -> None:
        self._runtime.close()

    def _visible(self, query: Query) -> list["UserMemory"]:
        return [self._users[user] for user in dict.fromkeys([query.user, None]) if user in self._users]

    def _search(self, query: Query, count: int) -> list[Record]:
        hits = [hit for memory in self._visible(query) for hit in memory.search(query.text, count)]
        return [record for _, record in sorted(hits, key=lambda hit: -hit[0])[:count]]
