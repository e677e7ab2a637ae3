"""One user's journal: their messages, each call to their stores, and what models returned to the stores.

Replaying the calls builds any store again, and the recorded results make that free of model calls.
"""

import json
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal, NamedTuple

from memhorizon.backends.journal.folder import FORMAT, UserFile
from memhorizon.backends.journal.messages import BUSY_SECONDS, StoredMessage, read_messages
from memhorizon.core.episode import Note

_SCHEMA = f"""
BEGIN;
CREATE TABLE user (name TEXT, key_id TEXT, system TEXT, model TEXT, revision TEXT);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY, conversation INTEGER, role TEXT, text TEXT, time TEXT, calls TEXT, tool TEXT,
    parent INTEGER, digest TEXT, received REAL, generated INTEGER, edited INTEGER, request TEXT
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
            about = file.user, file.key_id, system, secrets.token_hex(8)
            db.execute("INSERT INTO user VALUES (?, ?, ?, '', ?)", about)
        # `model` is that of the last request. `revision` changes whenever text is deleted or corrected.
        recorded_for, self.model, self.revision = db.execute(
            "SELECT system, model, revision FROM user"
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

    def put_message(self, message: StoredMessage) -> None:
        """Adds the next message, or replaces the one with its id."""
        self._db.execute(f"INSERT OR REPLACE INTO messages VALUES ({', '.join('?' * 13)})", message.row())
        self.messages[message.id : message.id + 1] = [message]

    def add_step(self, step: Step) -> int:
        number = len(self.steps)
        self._db.execute("INSERT INTO steps VALUES (?, ?, ?, NULL)", (number, *step))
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

    def set_notes(self, step: int, notes: Sequence[Note]) -> None:
        self._db.execute("UPDATE steps SET notes = ? WHERE id = ?", (json.dumps([*map(asdict, notes)]), step))

    def notes_of(self, step: int) -> list[Note] | None:
        """Returns what a read gave, or None if that was dropped."""
        (notes,) = self._db.execute("SELECT notes FROM steps WHERE id = ?", (step,)).fetchone()
        return notes and [Note(note["text"], tuple(note["sources"])) for note in json.loads(notes)]

    def add_reply(self, step: int, store: int, request: str, reply: str) -> None:
        self._db.execute("INSERT INTO replies VALUES (?, ?, ?, ?)", (step, store, request, reply))
        self.commit()  # it was paid for

    def replies(self) -> list[tuple[int, int, str, str]]:
        return self._db.execute("SELECT * FROM replies ORDER BY rowid").fetchall()

    def add_tensor(self, request: bytes, step: int, tensor: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO tensors VALUES (?, ?, ?)", (request, step, tensor))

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
        self.revision = secrets.token_hex(8)
        self._db.execute("UPDATE user SET revision = ?", (self.revision,))
        self.commit()
        self._db.execute("VACUUM")
        if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError(f"another program holds {self._file.path.name} open")


def erase(file: UserFile) -> None:
    """The caller has closed the journal. The main file goes last, so that a kill leaves the user findable."""
    for suffix in ("-wal", "-shm", "-journal", ""):
        file.path.with_name(file.path.name + suffix).unlink(missing_ok=True)
