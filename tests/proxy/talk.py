"""Messages, a checker of tool pairs, and stores that show what they were told."""

import json
import sqlite3
from dataclasses import dataclass, field

from memhorizon import Note, Store

ADMIN = "the-admin-key"
FILLER = "Nothing of note was said about the weather or the trains on that day. " * 3


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def call(name, tool="lookup", **arguments):
    return {"id": name, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}


def calling(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def result(name, text):
    return {"role": "tool", "tool_call_id": name, "content": text}


def assert_paired(messages):
    """OpenAI's rule: every call is answered by the messages right after it, and nothing else is a result."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = {each["id"] for each in message.get("tool_calls") or ()}
            for each in message.get("tool_calls") or ():
                assert isinstance(json.loads(each["function"]["arguments"]), dict)
    assert not waiting


def notes_in(body):
    before, found, _ = body["messages"][-1]["content"].partition("[End of memory]\n")
    return before.partition("[Memory]\n")[2].splitlines() if found else []


SPIES = []


@dataclass(eq=False)
class Spy(Store):
    """Its note is all that it was told. It holds a connection that only one thread may use."""

    _seen: list = field(default_factory=list, init=False)

    def open(self, services):
        super().open(services)
        self.closed, self._db = False, sqlite3.connect(":memory:")
        SPIES.append(self)

    @property
    def seen(self):
        return list(self._seen)

    def write(self, event):
        self._db.execute("SELECT 1")
        if event.text == "break":
            raise RuntimeError("the index is corrupt")
        self._seen.append(event)

    def read(self, query, max_tokens):
        told = [each.text for each in self._seen if hasattr(each, "id")]
        self._seen.append(query)
        return [Note(" ".join(["told:", *told]))]

    def close(self):
        self._db.close()
        self.closed = True


@dataclass
class Asking(Store):
    """Its note is the memory model's reply to the query."""

    def write(self, event):
        self.services.tally("writes, of any kind (so far)")

    def read(self, query, max_tokens):
        return [Note(self.services.complete(f"memory: {query.text}", 4))]
