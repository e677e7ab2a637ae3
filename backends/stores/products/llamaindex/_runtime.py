"""What LlamaIndex runs on for one history: the metered model and embedder, a database and an event loop."""

import asyncio
import re
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.llms import ChatMessage, ChatResponse, CustomLLM, LLMMetadata
from llama_index.core.storage.chat_store.sql import SQLAlchemyChatStore
from sqlalchemy import URL, event
from sqlalchemy.ext.asyncio import create_async_engine

from memhorizon.backends.stores.metering.relay import Relay
from memhorizon.backends.stores.products.common import WriteCounts, own_errors
from memhorizon.core.meter import Unmetered
from memhorizon.core.reader import Messages
from memhorizon.core.store import Services

T = TypeVar("T")

PARSE_FAILURES = "replies that LlamaIndex could not parse"
_FACTS = r"<facts>(\n  <fact>[^<\n]{1,400}</fact>)*\n?</facts>"  # the form that its prompts ask for
_PARSES = re.compile(r"<fact>.*</fact>|<facts>\s*</facts>|<facts\s*/>", re.S)


class Runtime(Unmetered):
    def __init__(self, services: Services, embedding_model: str, reply_tokens: int) -> None:
        self.services = services
        self.counts = WriteCounts(services, "LlamaIndex")
        self.relay = Relay()
        self.llm = _Model(ask=lambda messages: self.relay.ask(lambda: self._extract(messages, reply_tokens)))
        self.embedder = _Embedder(runtime=self, model_name=embedding_model)
        self._loop = asyncio.new_event_loop()
        path = services.folder / "messages.db"
        self._engine = create_async_engine(URL.create("sqlite+aiosqlite", database=str(path)))
        event.listen(self._engine.sync_engine, "connect", _without_syncs)
        self.chat_store = SQLAlchemyChatStore("messages", async_engine=self._engine)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs the loop in another thread, since greenlets that share a thread cannot each run one."""

        def run_loop() -> T:
            with own_errors("LlamaIndex"):
                return self._loop.run_until_complete(work)

        return self.relay.call(run_loop)

    def close(self) -> None:
        self.counts.close()
        self.relay.close()
        if not self._loop.is_running():  # as it still is if its history was stopped during a request
            self.run(self._engine.dispose())
            self._loop.close()

    def _extract(self, messages: Messages, max_tokens: int) -> str:
        reply = self.services.fill(messages, max_tokens, _FACTS).text
        if not _PARSES.search(reply):
            self.services.tally(PARSE_FAILURES, fault=True)
            self.services.log("parse failure", reply[:500])
        return reply


def _without_syncs(connection: Any, _: object) -> None:
    """Its default database is in memory. This one is a file, to be metered, and should be no slower."""
    connection.execute("PRAGMA synchronous = OFF")


class _Model(CustomLLM):
    ask: Any

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(is_chat_model=True)

    def chat(self, messages: Sequence[ChatMessage], **_: Any) -> ChatResponse:
        reply = self.ask([{"role": each.role.value, "content": each.content or ""} for each in messages])
        return ChatResponse(message=ChatMessage(role="assistant", content=reply))

    def complete(self, *_: Any, **__: Any) -> Any:
        raise TypeError("memory blocks only chat")

    stream_complete = complete


class _Embedder(BaseEmbedding):
    runtime: Any

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._embed(self.runtime.services.embed_queries, query)

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_query_embedding(query)

    def _get_text_embedding(self, text: str) -> list[float]:
        return self._embed(self.runtime.services.embed_documents, text)

    def _embed(self, embed: Any, text: str) -> list[float]:
        return list(self.runtime.relay.ask(lambda: embed(self.model_name, [text])[0].tolist()))
