"""The state of reading one log: its columns, times, repairs and bad rows, and how it reads a message."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.io.fields import clean_name, fold
from memhorizon.tasks.datasets.io.json_stream import mend_surrogates
from memhorizon.tasks.datasets.logs.columns import Columns
from memhorizon.tasks.datasets.logs.pieces import Entry
from memhorizon.tasks.datasets.logs.times import Times
from memhorizon.tasks.datasets.messages.message import ROLES, read_entries

Records: TypeAlias = Iterator[tuple[str, dict[str, Any]]]  # each after its place, such as "line 7"

MAX_BAD_SHARE = 0.01  # with more, the file is probably not what we take it for
MAX_BAD_ROWS = 10_000
_NAMED_ROWS = 10
_MAX_TOOL_CALLS = 100_000  # whose tools are remembered for their results
_ROLES = {  # with those of help desks
    **ROLES,
    **dict.fromkeys(("customer", "client", "visitor", "enduser"), "user"),
    **dict.fromkeys(("agent", "support", "operator"), "assistant"),
}
_DECODER = json.JSONDecoder(
    parse_float=Decimal, parse_constant=lambda name: None if name == "NaN" else name, strict=False
)


class Reading:
    def __init__(self, columns: Mapping[str, str]) -> None:
        self.columns = Columns(columns)
        self.repairs: Repairs = Counter()
        self.times = Times(self.repairs)
        self.bad_rows: list[tuple[str, str]] = []  # the place, and the reason
        self._tools: dict[str, str] = {}

    def reject(self, place: str, reason: object) -> None:
        """Notes a row that cannot be read."""
        self.bad_rows.append((place, str(reason)))
        if len(self.bad_rows) > MAX_BAD_ROWS:
            raise self._too_many(f"over {MAX_BAD_ROWS:,} rows cannot be read")

    def count_bad_rows(self, good: int) -> None:
        """Refuses the file if too many rows are bad, and else names them among the repairs."""
        if not (bad := len(self.bad_rows)):
            return
        if bad > MAX_BAD_SHARE * (bad + good):
            raise self._too_many(f"{bad:,} of {bad + good:,} rows cannot be read")
        # A reason may quote the log, and repairs are stored with a run.
        places = ", ".join(place for place, _ in self.bad_rows[:_NAMED_ROWS])
        rest = "; `memhorizon check` lists all" if bad > _NAMED_ROWS else ""
        self.repairs[f"bad rows, left out ({places}{rest})"] = bad

    def _too_many(self, summary: str) -> InputError:
        rows = "".join(f"\n  {place}: {reason}" for place, reason in self.bad_rows[:_NAMED_ROWS])
        return InputError(f"{summary}; correct or remove them:{rows}")

    def messages(self, place: str, field: str, given: Any) -> list[Entry]:
        """Reads a list of messages, each in any shape that `read_entries` knows."""
        require(isinstance(given, list), f"{field}: it should be a list of messages")
        entries: list[Entry] = []
        for index, message in enumerate(given):
            try:
                entries += self.message(place, message)
            except InputError as error:
                raise InputError(f"{field}[{index}]: {error}") from None
        return entries

    def message(self, place: str, given: Any) -> list[Entry]:
        require(isinstance(given, dict), "it should be an object with a role and content")
        found = self.columns.find(given)
        # Most messages hold nothing but a role, a text and perhaps a time, and a log has millions.
        if len(given) == 2 + ("time" in found) and "role" in found and "text" in found:
            plain = plain_entry(given[found["role"]], given[found["text"]])
            if plain and len(given) == 2:
                return [Entry(*plain)]
            if plain:
                return [Entry(*plain, (), None, self.times.read(place, given[found["time"]]))]
        return self.any_message(place, given)

    def any_message(self, place: str, given: dict[str, Any]) -> list[Entry]:
        fields, found = dict(given), self.columns.find(given)
        for ours in ("text", "role", "user", "time"):
            if ours in found and ours in self.columns.named:
                fields["content" if ours == "text" else ours] = fields.pop(found[ours])
        if len(self._tools) > _MAX_TOOL_CALLS:
            self._tools = dict(list(self._tools.items())[-_MAX_TOOL_CALLS // 2 :])
        entries = []
        for entry in read_entries(fields, "", self._tools, self.repairs):
            self.repairs["messages with a speaker's name, which is not read"] += bool(entry.name)
            when = self.times.read(place, entry.time)
            entries.append(
                Entry(
                    _ROLES.get(fold(entry.role), entry.role),
                    clean_text(entry.text),
                    entry.calls,
                    entry.tool,
                    when,
                    entry.user,
                )
            )
        return entries

    def declare_date_order(self, record: Mapping[str, Any]) -> None:
        if order := record.get("date_order"):
            self.times.survey.declare([order])


def redact_repairs(repairs: Repairs) -> Repairs:
    """Takes out the names of fields and columns, since a log may have its data in them."""
    redacted: Repairs = Counter()
    for name, count in repairs.items():
        redacted[re.sub(r'".*"', '"…"', name, flags=re.S)] += count
    return redacted


def plain_entry(role: object, text: object) -> tuple[str, str] | None:
    """Returns a message's role and text, unless it may hold a tool's call or result, or reasoning."""
    if type(role) is not str or type(text) is not str or not (name := fold(role)):
        return None
    ours, text = _ROLES.get(name) or clean_name(role), clean_text(text)
    if ours == "tool" or name == "functioncall" or (ours == "assistant" and text.startswith(("<", "["))):
        return None
    return ours, text


def clean_text(text: str) -> str:
    """Removes what depends on how a file was saved: its line ends, its accents, and space around it."""
    text = text.strip().replace("\r\n", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", mend_surrogates(text))


def read_id(field: str, value: object) -> str | None:
    """Returns the id of a user or a conversation as text."""
    if isinstance(value, dict):
        value = value.get("id")
    if value is None or value != value:  # NaN is what pandas writes for a missing number
        return None
    if isinstance(value, float | Decimal):
        value = str(value).removesuffix(".0")
    require(not isinstance(value, list | dict), f"{field}: it should be a text or a number")
    return clean_name(str(value)) or None


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1:,}"
        ) from None
    except (RecursionError, ValueError, ArithmeticError):
        raise InputError("its JSON is nested too deeply, or has too large a number") from None


def nested(field: str, value: Any) -> Any:
    """Returns a list or an object, which tables and traces hold as JSON in a text."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return parse_json(value)
    except InputError as error:
        raise InputError(f"{field}: {error}") from None


def as_object(field: str, value: Any) -> dict[str, Any]:
    """Returns an object's fields. One that is missing has none."""
    if type(value) is not dict and not isinstance(value := nested(field, value) or {}, dict):
        raise InputError(f"{field}: it should be an object with fields")
    return value


def as_objects(field: str, value: Any) -> list[dict[str, Any]]:
    value = value or []
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise InputError(f"{field}: it should be a list of objects")
    return list(value)
