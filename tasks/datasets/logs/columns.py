"""Finds the column or field that holds a message's text, role, conversation, user and time."""

from collections.abc import Iterable, Mapping
from typing import Any

from memhorizon.core.errors import require, require_known, unknown_name
from memhorizon.tasks.datasets.io.fields import fold
from memhorizon.tasks.datasets.messages.message import TIME_FIELDS

NAMEABLE = ("text", "role", "conversation", "user", "time")
# The usual names, as `fold` returns them, the preferred first.
USUAL = {
    "text": (
        *("content", "text", "messagetext", "messagecontent", "messagebody", "message", "body"),
        *("utterance", "msg", "value", "parts"),
    ),
    "role": (
        *("role", "messagerole", "authorrole", "senderrole", "speakerrole", "sendertype", "authortype"),
        *("speaker", "from", "sender", "author"),
    ),
    "conversation": (
        *("conversationid", "convid", "threadid", "chatid", "sessionid", "dialogueid", "dialogid"),
        *("ticketid", "conversation", "thread", "chat", "session", "dialogue", "dialog"),
    ),
    "user": (
        *("userid", "user", "enduserid", "enduser", "customerid", "accountid", "safetyidentifier"),
        *("senderid", "authorid", "username", "useremail", "customer"),
    ),
    "time": (*TIME_FIELDS, "messagetime", "requesttime", "starttime", "startedat"),
    "position": ("messageindex", "turnindex", "turnnumber", "turn", "position", "sequence"),
}
_MAX_LAYOUTS = 1024


class Columns:
    """The names that the user gave, and the usual names for the rest."""

    def __init__(self, named: Mapping[str, str]) -> None:
        require_known("kind of column", named, NAMEABLE)
        require(
            len(set(map(fold, named.values()))) == len(named), "columns: one column is named for two things"
        )
        self.named = dict(named)
        self._layouts: dict[tuple[str, ...], dict[str, str]] = {}
        self._unseen = dict(named)
        self._seen: set[str] = set()

    def find(self, fields: Iterable[str]) -> dict[str, str]:
        """Returns the field that holds each of the things in `USUAL`, where there is one."""
        keys = tuple(fields)
        if (layout := self._layouts.get(keys)) is None:
            if len(self._layouts) == _MAX_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[keys] = self._match(keys)
        return layout

    def value(self, ours: str, *objects: Mapping[str, Any]) -> Any:
        """Returns the first value for one of our names, in a record or the objects inside it."""
        for fields in objects:
            key = self.find(fields).get(ours)
            if key and (value := fields[key]) is not None and value != "" and not isinstance(value, list):
                return value
        return None

    def check_all_found(self) -> None:
        """Refuses a name of the user's that the file has not shown."""
        for name in self._unseen.values():
            raise unknown_name("column or field", name, self._seen)

    def _match(self, keys: tuple[str, ...]) -> dict[str, str]:
        free = {fold(key): key for key in reversed(keys)}
        found = {ours: free.pop(fold(name)) for ours, name in self.named.items() if fold(name) in free}
        self._unseen = {ours: name for ours, name in self._unseen.items() if ours not in found}
        if len(self._seen) < _MAX_LAYOUTS:
            self._seen.update(keys)
        for ours, usual in USUAL.items():
            if ours not in self.named and (name := next((name for name in usual if name in free), None)):
                found[ours] = free.pop(name)
        return found
