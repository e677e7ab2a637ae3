"""Reads a table with a row for each message."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.history import REPLY_ROLES
from memhorizon.tasks.datasets.io.fields import count_named, fold
from memhorizon.tasks.datasets.logs.pieces import Entry, Kind, Piece
from memhorizon.tasks.datasets.logs.reading import Reading, Records, nested, plain_entry, read_id

_TOOL_COLUMNS = ("toolcalls", "functioncall", "toolcallid", "toolname")
_CLOCK = re.compile(r"\d\d?[:.]\d\d(?![./]\d{4})")


def check_columns(first: dict[str, Any], reading: Reading) -> None:
    found = reading.columns.find(first)
    for ours in ("text", "role"):
        if ours not in found:
            reading.columns.check_all_found()
            names = ", ".join(name[:40] for name in list(first)[:20])
            raise InputError(
                f"it is in no known format, and as a table it has no column for a message's {ours}, among "
                f"{names}; name one, with `columns: {{{ours}: NAME}}` in a suite or `--column {ours}=NAME` "
                "for `memhorizon check`"
            )


def read_table(records: Records, reading: Reading) -> Iterator[Piece]:
    @functools.lru_cache(maxsize=1024)
    def layout(keys: tuple[str, ...]) -> _Layout:
        return _Layout(keys, reading)

    user = None
    for place, row in records:
        try:
            entries, conversation = layout(tuple(row)).read(place, row)
        except InputError as error:
            reading.reject(place, error)
            continue
        if conversation is None:  # the user is then all that joins rows
            is_unowned_reply = entries[0].role in REPLY_ROLES and not entries[0].user
            if is_unowned_reply and user:
                reading.repairs["replies without a user or a conversation, joined to the row above"] += 1
            user = user if is_unowned_reply else entries[0].user
        yield Piece(Kind.ROW, entries, conversation, None if conversation else user)


class _Layout:
    """Reads the rows that have one set of columns."""

    def __init__(self, keys: tuple[str, ...], reading: Reading) -> None:
        self._reading = reading
        self._found = reading.columns.find(keys)
        rest = {fold(key): key for key in keys if key not in self._found.values() and key != "date_order"}
        # A spreadsheet may have the day and the time of day in two columns.
        self._day = rest.pop("date", None) if fold(self._found.get("time", "")) == "time" else None
        self._tools = [rest.pop(name) for name in _TOOL_COLUMNS if name in rest]
        self._unread = [(key, f'rows with a column "{key[:40]}", which is not read') for key in rest.values()]

    def read(self, place: str, row: dict[str, Any]) -> tuple[list[Entry], str | None]:
        """Returns the row's messages, and its conversation."""
        found, reading = self._found, self._reading
        for ours in ("role", "text"):
            if ours not in found and not (ours == "text" and self._tools):
                raise InputError(f"{ours}: it is missing; add it")
        reading.declare_date_order(row)
        conversation = user = position = None
        if (key := found.get("conversation")) and (conversation := read_id(key, row[key])) is None:
            raise InputError(f"{key}: it is blank")
        if key := found.get("user"):
            user = read_id(key, row[key])
        if key := found.get("position"):
            with suppress(ValueError, TypeError, OverflowError):
                position = int(row[key])
        when = reading.times.read(place, self._time(row)) if "time" in found else None
        role, text = row[found["role"]], row.get(found.get("text", ""))
        tools = {key: nested(key, row[key]) for key in self._tools if row[key]}
        if not tools and (plain := plain_entry(role, text)):
            entries = [Entry(*plain, (), None, when, user, position)]
        else:
            require(role and str(role).strip(), f"{found['role']}: it is blank")
            read = reading.any_message(place, {"role": role, "content": text, **tools})
            entries = [Entry(*entry[:4], when, user, position) for entry in read]
        for key, repair in self._unread:
            if row[key] not in (None, ""):
                count_named(repair, reading.repairs)
        return entries, conversation

    def _time(self, row: dict[str, Any]) -> object:
        value = row[self._found["time"]]
        if self._day and row[self._day] and _CLOCK.match(str(value).strip()):
            return f"{row[self._day]} {value}"
        return value or (self._day and row[self._day])
