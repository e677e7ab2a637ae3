"""Turns the logs of a history's conversations into messages that are in order, dated and owned."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

from memhorizon.core.errors import InputError, require
from memhorizon.tasks.datasets.dates.clock import split_clock
from memhorizon.tasks.datasets.dates.file_dates import ReadTime
from memhorizon.tasks.datasets.dates.ordering import Zones
from memhorizon.tasks.datasets.dates.readings import normalize
from memhorizon.tasks.datasets.history import REPLY_ROLES, Conversation, Message, Place, Repairs
from memhorizon.tasks.datasets.io.fields import is_empty
from memhorizon.tasks.datasets.messages.message import LoggedMessage, read_entries


@dataclass(frozen=True)
class Log:
    """One conversation of a file, with its messages as they were written."""

    field: str  # where its messages are in the record
    messages: Sequence[Any]
    time: datetime | None = None
    user: str | None = None
    system: Any = None  # the content of a system prompt that is not among the messages


@dataclass(frozen=True)
class SortedHistory:
    conversations: tuple[Conversation, ...]
    entries: list[list[LoggedMessage]]  # what each message was made from
    asked_at: list[datetime | None]  # the questions' times, on the same clock

    def places(self) -> Iterator[tuple[Place, LoggedMessage]]:
        for number, entries in enumerate(self.entries):
            yield from (((number, index), entry) for index, entry in enumerate(entries))

    def places_by_id(self) -> dict[str, list[list[Place]]]:
        """Returns them as `FileHistory.places` holds them."""
        places: dict[str, dict[tuple[int, int], list[Place]]] = {}
        for place, entry in self.places():
            if entry.id:
                places.setdefault(entry.id, {}).setdefault((place[0], entry.number), []).append(place)
        return {name: list(messages.values()) for name, messages in places.items()}


_Timed = list[tuple[datetime | None, LoggedMessage]]


def read_logs(
    logs: Sequence[Log],
    repairs: Repairs,
    read_time: ReadTime,
    *,
    mark: str = "",
    asked_at: Sequence[datetime | None] = (),
    private: bool = False,
) -> SortedHistory:
    """Reads a history. If it is not `private`, several users share it, and are only named as speakers."""
    tools: dict[str, str] = {}
    timed = [_read_log(log, mark, tools, repairs, read_time) for log in logs]
    times = [*asked_at, *(log.time for log in logs), *(when for log in timed for when, _ in log)]
    zones = Zones([when for when in times if when], repairs)
    timed = [_in_order(log, zones, repairs) for log in timed]
    starts = [log.time or (own[0][0] if own else None) for log, own in zip(logs, timed, strict=True)]
    users = {entry.user for log in timed for _, entry in log if entry.role not in REPLY_ROLES}
    for entry in (entry for log in timed for _, entry in log):
        if entry.user and entry.user not in users and any(users):  # a bot's own id
            entry.name, entry.user = entry.name or entry.user, None
    names = {entry.name for log in timed for _, entry in log if entry.role not in REPLY_ROLES}
    shared = len(users) > 1 and not private
    named = shared or (len(names) > 1 and not private)
    repairs["histories with several users and no question's user, read as one shared memory"] += shared

    conversations, entries = [], []
    for index in _order_conversations(starts, zones, repairs):
        start = (when := starts[index]) and zones.naive(when)
        _give_replies_a_user([entry for _, entry in timed[index]] if private else [])
        messages = (
            _to_message(entry, when and zones.naive(when), shared=shared, named=named)
            for when, entry in timed[index]
        )
        conversations.append(Conversation(start, tuple(messages)))
        entries.append([entry for _, entry in timed[index]])
    return SortedHistory(tuple(conversations), entries, [when and zones.naive(when) for when in asked_at])


def _read_log(log: Log, mark: str, tools: dict[str, str], repairs: Repairs, read_time: ReadTime) -> _Timed:
    timed: _Timed = []
    latest = None
    system = [] if is_empty(log.system) else [{"role": "system", "content": log.system}]
    for index, message in enumerate([*system, *log.messages], -len(system)):
        try:
            entries = read_entries(message, mark, tools, repairs)
            when = None
            if entries and (written := entries[0].time) is not None:
                when = latest = _time_of_day(written, latest, log.time) or read_time("time", written)
        except InputError as error:
            joint = "." if str(error).startswith(("time:", "role:", "content:")) else ": "
            raise InputError(f"{log.field}[{index}]{joint}{error}") from None
        for entry in entries:
            entry.user = entry.user or log.user
            entry.number = index
            timed.append((when, entry))
    return timed


def _time_of_day(written: object, latest: datetime | None, start: datetime | None) -> datetime | None:
    """Dates a message that has only a time of day, by the message before it or else by its conversation."""
    clock: time | None = None
    with suppress(ValueError):
        rest, clock = split_clock(normalize(written))
        clock = None if rest else clock
    if clock is None or (day := latest or start) is None:
        return None
    found = datetime.combine(day, clock, clock.tzinfo or day.tzinfo)
    # A small step back is a message out of order, and a large one is the next day.
    after_midnight = latest and latest.replace(tzinfo=None) - found.replace(tzinfo=None) > timedelta(hours=1)
    return found + timedelta(days=1) if after_midnight else found


def _in_order(log: _Timed, zones: Zones, repairs: Repairs) -> _Timed:
    """Sorts a conversation. A message without a time takes that of the one before it, or else the first."""
    known = [when for when, _ in log if when]
    if not known:
        return log
    times: list[datetime] = []
    naive = [zones.naive(when) for when in known]
    for when, _ in log:
        times.append(when or (times[-1] if times else known[0]))
    order = zones.oldest_first(times)
    if naive[0] > naive[-1] and naive == sorted(
        naive, reverse=True
    ):  # as Slack's and Discord's APIs list them
        # The entries that one message gave keep their sequence.
        order = sorted(range(len(log)), key=lambda index: -log[index][1].number)
    repairs["conversations whose messages were sorted by time"] += order != sorted(order)
    return [(times[index], log[index][1]) for index in order]


def _order_conversations(starts: Sequence[datetime | None], zones: Zones, repairs: Repairs) -> list[int]:
    known = [start for start in starts if start]
    order = zones.oldest_first(known)
    if order == sorted(order):
        repairs["conversations without a time, kept in their place"] += (
            len(starts) - len(known) if known else 0
        )
        return list(range(len(starts)))
    require(
        len(known) == len(starts),
        "conversations: they are not in order, and some have no time to sort by; give each a time",
    )
    repairs["histories sorted by date"] += 1
    return order


def _give_replies_a_user(entries: Sequence[LoggedMessage]) -> None:
    """Makes a reply or a tool's result belong to the user whom it answers, as it repeats what they said."""
    users = {entry.user for entry in entries if entry.role not in REPLY_ROLES}
    user = next(iter(users)) if len(users) == 1 else None
    for entry in entries:
        if entry.role in REPLY_ROLES:
            entry.user = entry.user or user
        else:
            user = entry.user


def _to_message(entry: LoggedMessage, when: datetime | None, *, shared: bool, named: bool) -> Message:
    """Builds the message. If it is `named`, its speaker is its role, which every note from it repeats."""
    role, text, speaker = entry.role, entry.text, entry.name
    if shared and entry.user:
        user = f"to {entry.user}" if role in REPLY_ROLES else entry.user
        speaker = f"{speaker} ({user})" if speaker not in (None, user) else user
    if speaker and speaker != role:
        if named and role not in REPLY_ROLES:
            role = speaker if role == "user" else f"{role} {speaker}"
        else:
            text = f"{speaker}: {text}"
    return Message(role, text, entry.calls, entry.tool, when, None if shared else entry.user)
