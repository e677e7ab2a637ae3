"""One history's memory banks on the shared Hindsight server, one for each user."""

import functools
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import uuid4

import httpx

from memhorizon.backends.stores.metering.endpoint import MeteringEndpoint
from memhorizon.backends.stores.products.hindsight.server import HindsightServer
from memhorizon.core.errors import ServiceError, first_line
from memhorizon.core.meter import Unmetered

_POLL_SECONDS = 0.02
_UNUSABLE_REPLY = "Fact extraction failed"  # in the error of a retain
_NOT_MEMORY = ["banks", "async_operations", "bank_stats_cache"]  # settings, the work queue, and counts
_UNFINISHED = """
    SELECT retry_count, error_message FROM async_operations
    WHERE bank_id = %s AND status IN ('pending', 'processing')
"""
_MEMORIES = """
    SELECT id::text, text, document_id, coalesce(source_memory_ids::text[], '{}'), consolidation_failed_at
    FROM memory_units WHERE bank_id = %s ORDER BY created_at, text
"""
_DOCUMENT = "SELECT original_text FROM documents WHERE bank_id = %s AND id = %s"
_TABLES = """
    SELECT table_name FROM information_schema.columns JOIN information_schema.tables
    USING (table_schema, table_name)
    WHERE table_schema = 'public' AND table_type = 'BASE TABLE' AND column_name = 'bank_id'
"""
_TABLES_BY_ENTITY = {"unit_entities": "entity_id", "entity_cooccurrences": "entity_id_1"}


class UnusableReplyError(ServiceError):
    """Hindsight found no facts in its model's reply."""


class Memory(NamedTuple):
    """A fact from a document, or an observation that consolidates facts."""

    id: str
    text: str
    document: str | None
    source_facts: list[str]
    consolidation_failed_at: datetime | None


class Banks(Unmetered):
    def __init__(self, server: HindsightServer, endpoint: MeteringEndpoint) -> None:
        self._server = server
        self._endpoint = endpoint
        self.ids: dict[str | None, str] = {}  # by user

    def request(self, user: str | None, method: str, path: str, body: object = None) -> dict[str, Any]:
        """Sends a request to the user's bank, and waits for the background work that it starts."""
        bank = self.ids.setdefault(user, uuid4().hex)
        self._server.router.endpoints[bank] = self._endpoint
        return self._endpoint.call(functools.partial(self._send, bank, method, path, body))

    def memories(self, user: str | None) -> dict[str, Memory]:
        rows = self._server.query(_MEMORIES, self.ids[user]) if user in self.ids else []
        return {row[0]: Memory(*row) for row in rows}

    def document(self, user: str | None, name: str) -> str | None:
        rows = self._server.query(_DOCUMENT, self.ids[user], name)
        return str(rows[0][0]) if rows else None

    def stored_bytes(self) -> int:
        """Returns PostgreSQL's size of the banks' rows, without indexes and free space."""
        if not self.ids:
            return 0
        tables = {name for (name,) in self._server.query(_TABLES)}.difference(_NOT_MEMORY)
        sources = [f'"{name}" t WHERE bank_id' for name in tables]
        for name, column in _TABLES_BY_ENTITY.items():
            sources.append(f"{name} t JOIN entities e ON e.id = t.{column} WHERE e.bank_id")
        sums = [f"(SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {each} = ANY(%s))" for each in sources]
        banks: Sequence[list[str]] = [list(self.ids.values())] * len(sums)
        return int(self._server.query(f"SELECT {' + '.join(sums)}", *banks)[0][0])

    def close(self) -> None:
        for bank in self.ids.values():
            self._server.router.endpoints.pop(bank)
        self._endpoint.close()
        if self._server.process.popen.poll() is None:
            for bank in self.ids.values():
                self._send(bank, "DELETE", "", None)

    def _send(self, bank: str, method: str, path: str, body: object) -> dict[str, Any]:
        log = self._server.process.log
        try:
            reply = self._server.api.request(method, f"/v1/default/banks/{bank}{path}", json=body)
        except httpx.TransportError as error:
            raise ServiceError(f"Hindsight did not answer: {first_line(error)}; see {log}") from None
        while operations := self._server.query(_UNFINISHED, bank):
            # It retries a failed consolidation for ever, whatever its settings. We wait for one retry.
            if errors := [error for retries, error in operations if retries > 1]:
                raise ServiceError(f"Hindsight's background work failed: {str(errors[0])[:300]}; see {log}")
            time.sleep(_POLL_SECONDS)
        if reply.is_error:
            kind = UnusableReplyError if _UNUSABLE_REPLY in reply.text else ServiceError
            raise kind(f"Hindsight answered {reply.status_code}: {reply.text[:300]}")
        return dict(reply.json())
