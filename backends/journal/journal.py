"""One user's journal: their messages, each call to their stores, and what models returned to the stores.

Replaying the calls builds any store again, and the recorded results make that free of model calls.
"""

import json
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Literal, NamedTuple

from memhorizon.backends.journal.folder import FORMAT, UserFile
from memhorizon.backends.journal.messages import BUSY_SECONDS, COLUMNS, StoredMessage, read_messages
from memhorizon.core.episode import Note

_SCHEMA = f"""
BEGIN;
CREATE TABLE user (
    name TEXT, key_id TEXT, system TEXT, model TEXT, salt TEXT, utc_offset REAL, messages_at_edit INTEGER
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY, conversation INTEGER, role TEXT, text TEXT, time TEXT, calls TEXT, tool TEXT,
    parent INTEGER, digest TEXT, received REAL, generated INTEGER, edited INTEGER, request TEXT,
    instructions TEXT
);
CREATE TABLE steps (id INTEGER PRIMARY KEY, kind TEXT, message INTEGER, notes TEXT);
CREATE TABLE replies (step INTEGER, store INTEGER, request TEXT, reply TEXT);
CREATE TABLE tensors (request BLOB PRIMARY KEY, step INTEGER, tensor BLOB);
PRAGMA user_version = {FORMAT};
"""


class Step(NamedTuple):
    """A call to the stores: the writing of a message, a read for one, or the end of a conversation."""

    kind: Literal["write", "read", "end"]
    message: int | None = None


class Journal:
    """A change is on disk after the next `commit`. A message or a step is known by its place in its list."""

    def __init__(self, file: UserFile, system: str) -> None:
        """What was recorded for another `system` is dropped, and the messages stay."""
        file.path.parent.mkdir(exist_ok=True)
        self._file = file
        # A store may ask its model from a thread of its own.
        self._db = db = sqlite3.connect(file.path, BUSY_SECONDS, check_same_thread=False)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
        if not db.execute("PRAGMA user_version").fetchone()[0]:
            db.executescript(_SCHEMA)
            about = file.user, file.key_id, system, "", secrets.token_hex(16), 0
            self._insert("user", "name, key_id, system, model, salt, messages_at_edit", about)
        # `model` is that of the last request, `salt` that of the digests, and `messages_at_edit` the number
        # of messages when text was last deleted or corrected.
        self.messages_at_edit: int
        recorded_for, self.model, self.salt, self._offset, self.messages_at_edit = db.execute(
            "SELECT system, model, salt, utc_offset, messages_at_edit FROM user"
        ).fetchone()
        if recorded_for != system:
            self.drop_results(0)
            db.execute("UPDATE user SET system = ?", (system,))
        self.messages = read_messages(db)
        self.steps = [Step(*row) for row in db.execute("SELECT kind, message FROM steps ORDER BY id")]
        self.conversation = self.steps.count(Step("end"))

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        """Drops what was not committed."""
        self._db.close()

    def set_model(self, model: str) -> None:
        if model != self.model:
            self.model = model
            self._db.execute("UPDATE user SET model = ?", (model,))

    def first_offset(self, offset: timedelta) -> timedelta:
        """Returns the UTC offset of the user's first time that had one, which may be this one."""
        if self._offset is None:
            self._offset = offset.total_seconds()
            self._db.execute("UPDATE user SET utc_offset = ?", (self._offset,))
        return timedelta(seconds=self._offset)

    def mark_edit(self) -> None:
        self.messages_at_edit = len(self.messages)
        self._db.execute("UPDATE user SET messages_at_edit = ?", (self.messages_at_edit,))

    def put_message(self, message: StoredMessage) -> None:
        """Adds the next message, or replaces the one with its id."""
        self._insert("messages", COLUMNS, message.row(), "REPLACE")
        self.messages[message.id : message.id + 1] = [message]

    def add_step(self, step: Step) -> int:
        number = len(self.steps)
        self._insert("steps", "id, kind, message", (number, *step))
        self.steps.append(step)
        self.conversation += step.kind == "end"
        return number

    def first_step_of(self, message: int) -> int:
        return next(number for number, step in enumerate(self.steps) if step.message == message)

    def truncate(self, messages: int, steps: int) -> None:
        """Keeps only so many of the first messages and steps."""
        self.drop_results(steps)
        self._db.execute("DELETE FROM messages WHERE id >= ?", (messages,))
        self._db.execute("DELETE FROM steps WHERE id >= ?", (steps,))
        del self.messages[messages:], self.steps[steps:]
        self.conversation = self.steps.count(Step("end"))
        if messages < self.messages_at_edit:
            self.mark_edit()

    def set_notes(self, step: int, notes: Sequence[Note]) -> None:
        self._db.execute("UPDATE steps SET notes = ? WHERE id = ?", (json.dumps([*map(asdict, notes)]), step))

    def notes_of(self, step: int) -> list[Note] | None:
        """Returns what a read gave, or None if that was dropped."""
        (notes,) = self._db.execute("SELECT notes FROM steps WHERE id = ?", (step,)).fetchone()
        return notes and [Note(note["text"], tuple(note["sources"])) for note in json.loads(notes)]

    def add_reply(self, step: int, store: int, request: str, reply: str) -> None:
        self._insert("replies", "step, store, request, reply", (step, store, request, reply))
        self.commit()  # it was paid for

    def replies(self) -> list[tuple[int, int, str, str]]:
        return self._db.execute("SELECT step, store, request, reply FROM replies ORDER BY rowid").fetchall()

    def add_tensor(self, request: bytes, step: int, tensor: bytes) -> None:
        self._insert("tensors", "request, step, tensor", (request, step, tensor), "IGNORE")

    def tensor(self, request: bytes) -> bytes | None:
        row = self._db.execute("SELECT tensor FROM tensors WHERE request = ?", (request,)).fetchone()
        return row[0] if row else None

    def drop_results(self, step: int) -> None:
        """Drops all that models and stores made from this step on, since any of it may rest on the step."""
        self._db.execute("DELETE FROM replies WHERE step >= ?", (step,))
        self._db.execute("DELETE FROM tensors WHERE step >= ?", (step,))
        self._db.execute("UPDATE steps SET notes = NULL WHERE id >= ?", (step,))

    def commit_deletion(self) -> None:
        """Commits, and writes the file anew, since its free pages and its log still hold the old text."""
        self.commit()
        self._db.execute("VACUUM")
        if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError(f"another program holds {self._file.path.name} open")

    def _insert(self, table: str, columns: str, row: Sequence[object], on_conflict: str = "ABORT") -> None:
        """Names the columns, since a later release may add some."""
        values = ", ".join("?" * len(row))
        self._db.execute(f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({values})", row)


def erase(file: UserFile) -> None:
    """The caller has closed the journal. The main file goes last, so that a kill leaves the user findable."""
    for suffix in ("-wal", "-shm", "-journal", ""):
        file.path.with_name(file.path.name + suffix).unlink(missing_ok=True)
