"""A message as the journal holds it, and the reading of journals beside a running proxy."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from memhorizon.backends.journal.folder import MemoryFolder
from memhorizon.backends.models.endpoint.chat.from_events import to_messages
from memhorizon.backends.models.endpoint.chat.messages import Message
from memhorizon.core.episode import Event
from memhorizon.core.errors import InputError
from memhorizon.core.tools import Call

BUSY_SECONDS = 30
COLUMNS = """id, conversation, role, text, time, calls, tool,
    parent, digest, received, generated, edited, request, instructions"""


@dataclass(frozen=True, slots=True)
class StoredMessage:
    event: Event  # its id is the message's number
    parent: int | None  # the message before it in the client's history
    digest: str  # of the text that the client has, by which a resent message is known even after an edit
    received: float  # seconds since 1970
    generated: bool = False  # whether it is the upstream's reply
    edited: bool = False
    request: str | None = None  # of a question: a hash of the request, which a retry has too
    instructions: str | None = None  # and one of its system messages

    @property
    def id(self) -> int:
        return int(self.event.id)

    @property
    def is_deleted(self) -> bool:
        return self.edited and not self.event.text

    def row(self) -> tuple[object, ...]:
        event = self.event
        calls = json.dumps([(call.name, call.arguments) for call in event.calls])
        said = (
            event.conversation,
            event.role,
            event.text,
            event.time and event.time.isoformat(),
            calls,
            event.tool,
        )
        return (
            self.id,
            *said,
            self.parent,
            self.digest,
            self.received,
            self.generated,
            self.edited,
            self.request,
            self.instructions,
        )


def read_messages(db: sqlite3.Connection) -> list[StoredMessage]:
    messages = []
    for row in db.execute(f"SELECT {COLUMNS} FROM messages ORDER BY id"):
        number, conversation, role, text, time, calls, tool, parent, digest, *rest = row
        received, generated, edited, *hashes = rest
        made = tuple(Call(*call) for call in json.loads(calls))
        event = Event(
            text, str(number), role, time and datetime.fromisoformat(time), conversation, made, tool
        )
        messages.append(
            StoredMessage(event, parent, digest, received, bool(generated), bool(edited), *hashes)
        )
    return messages


def list_users(folder: MemoryFolder) -> Iterator[dict[str, Any]]:
    query = """SELECT name, key_id, (SELECT count(*) FROM messages WHERE text != ''),
        (SELECT strftime('%Y-%m-%dT%H:%M:%SZ', max(received), 'unixepoch') FROM messages) FROM user"""
    for path in folder.user_paths():
        with _reading(path) as db:
            row = db and db.execute(query).fetchone()
        if row:
            yield dict(zip(("user", "key_id", "messages", "last_active"), row, strict=True))


def conversation_records(path: Path) -> list[dict[str, Any]]:
    """Returns a user's conversations as chat records, which `logs` reads."""
    with _reading(path) as db:
        if db is None:
            return []
        name = "{}/{}".format(*db.execute("SELECT key_id, name FROM user").fetchone())
        events = [message.event for message in read_messages(db) if not message.is_deleted]
    records = []
    for number, group in groupby(events, key=lambda event: event.conversation):
        own = list(group)
        messages = [*map(_exported, to_messages(own, with_calls=True), own)]
        records.append({"user_id": name, "conversation_id": f"{name}/{number}", "messages": messages})
    return records


def _exported(message: Message, event: Event) -> Message:
    if event.role == "tool" and message["role"] != "tool":  # its call is gone, and it is still no user's
        message = {"role": "tool", "content": event.text}
    return message | {"timestamp": event.time and event.time.isoformat()}


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection | None]:
    """Yields None if the user is still being made, or has just been erased."""
    try:
        with ExitStack() as stack:
            yield _connect(path, stack)
    except sqlite3.Error as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _connect(path: Path, stack: ExitStack) -> sqlite3.Connection | None:
    try:
        # Opened for writing, it removes the write-ahead log when it is the last to close.
        db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", BUSY_SECONDS, uri=True)
    except sqlite3.OperationalError:
        if path.exists():
            raise
        return None
    stack.callback(db.close)
    return db if db.execute("PRAGMA user_version").fetchone()[0] else None
