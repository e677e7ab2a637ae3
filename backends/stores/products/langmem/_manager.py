"""Sets up LangMem on the metering endpoint. It imports the package, so only an open store imports it."""

import logging
import random
import sys
import uuid
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeVar

import openai
from langchain_core.embeddings import Embeddings
from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore
from langmem import create_memory_store_manager
from langmem.knowledge import extraction
from langsmith import tracing_context

from memhorizon.backends.stores.metering.endpoint import MeteringEndpoint
from memhorizon.backends.stores.products.common import own_errors
from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Services

T = TypeVar("T")

REJECTED = "tool calls that LangMem could not apply"
_ROOT = "memories"


@dataclass
class _History:
    ids: random.Random = field(default_factory=lambda: random.Random(0))
    rejected: list[str] = field(default_factory=list)


_history: ContextVar[_History | None] = ContextVar("history", default=None)


def _seeded_uuid4() -> uuid.UUID:
    """LangMem puts random ids in its prompts, so that no two runs would be alike, and none could resume."""
    history = _history.get()
    return uuid.UUID(int=history.ids.getrandbits(128), version=4) if history else uuid.uuid4()


def _keep_rejection(record: logging.LogRecord) -> bool:
    """A call that cannot be applied is only logged, and then dropped."""
    if (history := _history.get()) and record.levelno >= logging.WARNING:
        history.rejected.append(record.getMessage())
    return history is None


vars(extraction)["uuid"] = SimpleNamespace(**vars(uuid) | {"uuid4": _seeded_uuid4})
logging.getLogger("extraction").addFilter(_keep_rejection)  # trustcall's


class _Embeddings(Embeddings):
    def __init__(self, client: openai.OpenAI) -> None:
        self._client = client

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [row.embedding for row in self._client.embeddings.create(model="document", input=texts).data]

    def embed_query(self, text: str) -> list[float]:
        return self._client.embeddings.create(model="query", input=text).data[0].embedding


class _Store(InMemoryStore):
    """Remembers its last search, whose hits the manager shows its model."""

    last_hits: Sequence[Any] = ()

    def search(self, *arguments: Any, **options: Any) -> list[Any]:
        self.last_hits = hits = super().search(*arguments, **options)
        return hits


class Manager(Unmetered):
    """One history's memories, in a namespace for each user. Its methods return texts by their keys."""

    def __init__(self, services: Services, embedding_model: str, reply_tokens: int, *, deletes: bool) -> None:
        dimensions = services.embed(embedding_model, ["a"]).shape[1]
        self._services = services
        self._history = _History()
        self._endpoint = MeteringEndpoint(
            services, reply_tokens=reply_tokens, embedding_model=embedding_model
        )
        self._http = openai.DefaultHttpxClient(trust_env=False)
        connection: dict[str, Any] = {"base_url": self._endpoint.url, "api_key": self._endpoint.key}
        connection |= {"http_client": self._http, "timeout": None, "max_retries": 0}
        self._store = _Store(index={"dims": dimensions, "embed": _Embeddings(openai.OpenAI(**connection))})
        connection |= {"openai_proxy": None, "http_socket_options": ()}  # or it warns about a proxy
        self._manager = create_memory_store_manager(
            ChatOpenAI(model="memory", use_responses_api=False, **connection),
            namespace=(_ROOT, "{user}"),
            enable_deletes=deletes,
            store=self._store,
        )

    @property
    def state(self) -> object:
        """The store's items and vectors, for the meter."""
        return self._store._data, self._store._vectors

    def write(self, user: str, messages: list[dict[str, str]]) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the memories that the model was shown, and those that it added or changed."""
        # With one thread, memories are stored in the order in which they were written.
        config: Any = {"configurable": {"user": user}, "max_concurrency": 1}
        given: Any = {"messages": convert_to_messages(messages)}
        puts = self._call(lambda: self._manager.invoke(given, config))
        while self._history.rejected:
            self._services.tally(REJECTED, fault=True)
            self._services.log("parse failure", self._history.rejected.pop(0)[:500])
        return _texts(self._store.last_hits), {put["key"]: _text(put["value"]) for put in puts}

    def search(self, users: Sequence[str], query: str, count: int) -> dict[str, str]:
        def search() -> list[Any]:
            return [hit for u in users for hit in self._store.search((_ROOT, u), query=query, limit=count)]

        return _texts(sorted(self._call(search), key=lambda hit: -(hit.score or 0))[:count])

    def memories(self, *user: str) -> dict[str, str]:
        return _texts(self._store.search((_ROOT, *user), limit=sys.maxsize))

    def delete(self, user: str, key: str) -> None:
        self._store.delete((_ROOT, user), key)

    def close(self) -> None:
        self._endpoint.close()
        self._http.close()

    def _call(self, function: Callable[[], T]) -> T:
        def untraced() -> T:
            _history.set(self._history)
            with own_errors("LangMem"), tracing_context(enabled=False):  # whatever LANGSMITH_TRACING says
                return function()

        return self._endpoint.call(untraced)


def _texts(items: Sequence[Any]) -> dict[str, str]:
    return {item.key: _text(item.value) for item in items}


def _text(value: dict[str, Any]) -> str:
    return str(value["content"]["content"])
