"""Mem0 (arXiv 2504.19413): the real `mem0ai` package, with the harness's model and embedder."""

import functools
import json
import logging
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from importlib.util import find_spec
from typing import Any, ClassVar, Self

from memhorizon.backends.stores.common.batching import check_may_write
from memhorizon.backends.stores.common.options import Count, ReplyTokens
from memhorizon.backends.stores.common.origins import trace_origins
from memhorizon.backends.stores.common.records import Record, first_sources, fit_notes
from memhorizon.backends.stores.products.common import EMBEDDING_MODEL, WriteCounts, as_message, user_name
from memhorizon.core.budget import Budget
from memhorizon.core.episode import Event
from memhorizon.core.errors import ServiceError, first_line, require
from memhorizon.core.meter import Unmetered
from memhorizon.core.reader import Messages
from memhorizon.core.store import Note, Query, Services, Store
from memhorizon.core.suite.registry import store

PARSE_FAILURES = "replies that Mem0 could not parse"
_RUN = {"run_id": "history"}
_DATES = re.compile(r"(## (?:Observation|Current) Date\n)[^\n]*")


@store("mem0")
@dataclass
class Mem0(Store):
    """Mem0: a model extracts memories from each `batch` of messages, and a vector search finds them."""

    write_cost: ClassVar[float] = 130
    packages: ClassVar[tuple[str, ...]] = ("mem0ai", "qdrant-client")

    k: Count = 4
    batch: Count = 2  # messages in one write, which costs about 8,000 tokens whatever their number
    reply_tokens: ReplyTokens = 2000
    embedding_model: str = EMBEDDING_MODEL

    _queue: list[Event] = field(default_factory=list, init=False)
    # By memory: the events that it may come from, since a write also shows earlier messages and memories.
    _origins: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False)

    def check(self, budget: Budget) -> None:
        require(find_spec("mem0"), 'it needs mem0ai; run pip install ".[mem0]" in the checkout')
        check_may_write(budget)

    def embedding_models(self) -> Sequence[str]:
        return (self.embedding_model,)

    def open(self, services: Services) -> None:
        super().open(services)
        self._counts = WriteCounts(services, "Mem0")
        self._bridge = _Bridge(self)

    def write(self, event: Event) -> None:
        if self._queue and _user_and_day(self._queue[0]) != _user_and_day(event):
            self.end_conversation()
        if event.text.strip():
            self._queue.append(event)
        if len(self._queue) >= self.batch:
            self.end_conversation()

    def end_conversation(self) -> None:
        events, self._queue = self._queue, []
        if not events:
            return
        time, user = events[0].time, events[0].user
        metadata = {"sources": [event.id for event in events], "said": time.isoformat() if time else ""}
        messages = [*map(_message, events)]
        shown = [Note(each["content"], (each["name"],)) for each in [*self._bridge.log(user), *messages]]
        rows = self._bridge.add(messages, time, metadata=metadata, **_scope(user))
        self._counts.add([row["memory"] for row in rows])
        for hit in self._bridge.shown_memories:
            shown.append(Note(hit.payload["data"], (*hit.payload["sources"], *self._origins[hit.id])))
        for row in rows:
            self._origins[row["id"]] = trace_origins(row["memory"], shown)

    def forget(self, event_id: str) -> None:
        self._queue = [event for event in self._queue if event.id != event_id]
        self._bridge.delete_message(event_id)
        for row in self._rows():
            if event_id in (*row["metadata"]["sources"], *self._origins[row["id"]]):
                self._bridge.delete_memory(row["id"])
                del self._origins[row["id"]]

    def fork(self) -> Self:
        return self

    def read(self, query: Query, max_tokens: int) -> list[Note]:
        return fit_notes(self._search(query, self.k), query, max_tokens, self.services)

    def contents(self) -> list[Note]:
        return [_record(row).note() for row in self._rows()] + [Note(e.text, (e.id,)) for e in self._queue]

    def rank(self, query: Query, count: int) -> list[str]:
        return first_sources(self._search(query, count), count)

    def close(self) -> None:
        self._counts.close()
        self._bridge.memory.vector_store.client.close()
        self._bridge.memory.close()

    def _search(self, query: Query, count: int) -> list[Record]:
        """Searches the shared memories and the user's own."""
        if not query.text.strip():
            return []
        scopes = (_scope(user) for user in dict.fromkeys([query.user, None]))
        found = (self._bridge.memory.search(query.text, top_k=count, filters=scope) for scope in scopes)
        rows = sorted((row for each in found for row in each["results"]), key=lambda row: -row["score"])
        return [*map(_record, rows[:count])]

    def _rows(self) -> list[dict[str, Any]]:
        found = self._bridge.memory.get_all(filters=_RUN, top_k=self._counts.facts + 1)["results"]
        return sorted(found, key=lambda row: (row["created_at"], row["memory"]))


class _Bridge(Unmetered):
    """Stands in for Mem0's model and embedder. All of Mem0's state is in files, which are metered."""

    def __init__(self, store: Mem0) -> None:
        self._store = store
        self._services = services = store.services
        self._date: datetime | None = None
        unused = {"provider": "openai", "config": {"api_key": "none"}}  # both are replaced before any call
        vectors = {"path": str(services.folder / "qdrant"), "embedding_model_dims": len(self.embed("a"))}
        config = {
            "llm": unused,
            "embedder": unused,
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": str(services.folder / "history.db"),
        }
        self.memory = _import_mem0().Memory.from_config(config)
        self.memory.llm = self.memory.embedding_model = self
        self.shown_memories: list[Any] = []  # those that the last write put in the model's prompt
        self._last_hits: list[Any] = []
        self._search_vectors = self.memory.vector_store.search
        self.memory.vector_store.search = self._search_and_keep_hits

    def _search_and_keep_hits(self, *arguments: Any, **options: Any) -> list[Any]:
        self._last_hits = list(self._search_vectors(*arguments, **options))
        return self._last_hits

    def add(self, messages: Messages, date: datetime | None, **options: Any) -> list[dict[str, Any]]:
        from mem0.exceptions import MemoryError as Mem0Error

        self._date = date
        try:
            return list(self.memory.add(messages, **options)["results"])
        except Mem0Error as error:
            failure = error.__cause__ or ServiceError(f"Mem0 failed: {first_line(error)}")
        # Mem0's own error would have the driver import it, and so write to the user's home.
        raise failure

    def log(self, user: str | None) -> list[dict[str, str]]:
        """Returns the latest messages, which Mem0 saves and shows its model at the user's next write."""
        from mem0.memory.main import _build_session_scope

        return list(self.memory.db.get_last_messages(_build_session_scope(_scope(user))))

    def delete_message(self, event_id: str) -> None:
        self._execute("DELETE FROM messages WHERE name = ?", event_id)

    def delete_memory(self, memory_id: str) -> None:
        self.memory.delete(memory_id)
        self._execute("DELETE FROM history WHERE memory_id = ?", memory_id)  # it keeps the deleted text

    def _execute(self, statement: str, value: str) -> None:
        with self.memory.db.connection as connection:  # Mem0 has no method that deletes these rows
            connection.execute(statement, (value,))

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.embed_batch([text], memory_action)[0]

    def embed_batch(self, texts: Sequence[str], memory_action: str | None = None) -> list[list[float]]:
        embed = self._services.embed_queries if memory_action == "search" else self._services.embed_documents
        return embed(self._store.embedding_model, texts).tolist() if texts else []

    def generate_response(self, messages: list[dict[str, str]], **_: object) -> str:
        self.shown_memories = self._last_hits
        # Mem0 refuses a timestamp, and would resolve "yesterday" against the clock of this machine.
        date = self._date.date().isoformat() if self._date else "unknown"
        *earlier, last = messages
        last = last | {"content": _DATES.sub(rf"\g<1>{date}", last["content"])}
        reply = self._services.chat([*earlier, last], self._store.reply_tokens, as_json=True)
        if _parses(reply):
            return reply
        self._services.tally(PARSE_FAILURES, fault=True)
        self._services.log("parse failure", reply[:500])
        return '{"memory": []}'  # which is what Mem0 makes of most such replies; on others it would crash


def _parses(reply: str) -> bool:
    """Returns whether Mem0's own helpers find a list of memories in the reply."""
    from mem0.memory.utils import extract_json, remove_code_blocks

    text = remove_code_blocks(reply)
    for candidate in (text, extract_json(text)):
        with suppress(ValueError, TypeError, KeyError):
            found = json.loads(candidate, strict=False)["memory"]
            return isinstance(found, list) and all(isinstance(row["text"], str) for row in found)
    return False


@functools.cache
def _temporary_home() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="memhorizon-mem0-")


def _import_mem0() -> Any:
    """Imports Mem0 without telemetry, and keeps it out of the user's home."""
    if "mem0" not in sys.modules:
        os.environ["MEM0_TELEMETRY"] = "False"
        os.environ.setdefault("MEM0_DIR", _temporary_home().name)
    import mem0
    from mem0.memory import telemetry

    require(not telemetry.MEM0_TELEMETRY, "mem0 was imported with its telemetry on; set MEM0_TELEMETRY=False")
    logging.getLogger("mem0").setLevel(logging.ERROR)  # it names its missing extras for every history
    return mem0


def _scope(user: str | None) -> dict[str, str]:
    return _RUN | {"user_id": user_name(user)}


def _user_and_day(event: Event) -> object:
    return event.user, event.time and event.time.date()


def _message(event: Event) -> dict[str, str]:
    # Mem0 saves a message's name, and shows it to no model.
    return as_message(event) | {"name": event.id}


def _record(row: dict[str, Any]) -> Record:
    sources, said = row["metadata"]["sources"], row["metadata"]["said"]
    return Record(row["memory"], tuple(sources), time=datetime.fromisoformat(said) if said else None)
