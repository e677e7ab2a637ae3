"""Collects a log's pieces on disk, and joins them into conversations that each have one user."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from memhorizon.core.errors import require
from memhorizon.tasks.datasets.history import REPLY_ROLES
from memhorizon.tasks.datasets.io.spool import Spool
from memhorizon.tasks.datasets.logs.pieces import Entry, Kind, Piece
from memhorizon.tasks.datasets.logs.reading import Reading
from memhorizon.tasks.datasets.logs.requests import join_by_content, join_by_id, split_system
from memhorizon.tasks.datasets.logs.times import Time

_RUN_ROWS = 1024  # consecutive rows of a conversation are written together


class Joined(NamedTuple):
    user: str | None
    start: int | None
    messages: list[tuple[Any, ...]]  # the first five fields of each `Entry`


class Pieces:
    """The pieces of a conversation may be anywhere in a file, so none is joined until all are read."""

    def __init__(self, reading: Reading) -> None:
        self.count = 0
        self._reading = reading
        self._spool = Spool()
        self._groups: dict[tuple[Kind, str | None, str | int | None], list[int]] = {}
        self._run: Piece | None = None

    def add(self, piece: Piece) -> None:
        self.count += 1
        run = self._run
        if run and run[2:4] == piece[2:4] and len(run.entries) < _RUN_ROWS:
            run.entries.extend(piece.entries)
        elif piece.kind == Kind.ROW:
            self._end_run()
            self._run = piece
        else:
            self._write(piece)

    def conversations(self) -> Iterator[Joined]:
        self._end_run()
        repairs = self._reading.repairs
        for (kind, user, name), offsets in self._groups.items():
            start = None
            if kind == Kind.REQUEST:
                requests = self._oldest_first(offsets)
                named = isinstance(name, str)
                lists = [join_by_id(requests, repairs)] if named else join_by_content(requests, repairs)
                start = self._reading.times.settle(self._spool.get(offsets[0])[0]) if len(offsets) == 1 else None
                for entries in lists:
                    yield from self._finish(entries if len(offsets) > 1 else self._sort(entries), user, start)
                continue
            pieces = [self._load(offset) for offset in offsets]
            entries = self._sort([entry for piece in pieces for entry in piece.entries + (piece.replies or [])])
            require(
                name is not None or user is None or any(entry.role not in REPLY_ROLES for entry in entries),
                f'the user "{user}" only replies, and no column says to whom; add a conversation column',
            )
            yield from self._finish(entries, user, cast(int | None, pieces[0].time))

    def _end_run(self) -> None:
        if self._run:
            self._write(self._run)
        self._run = None

    def _write(self, piece: Piece) -> None:
        name: str | int | None = piece.conversation
        if piece.kind == Kind.WHOLE:
            name = len(self._groups)
        elif piece.kind == Kind.REQUEST and name is None:  # its conversation's requests all open alike
            said = split_system(piece.entries)[1] or piece.replies or []
            name = hash(said[0].text if said else "")
        replies = piece.replies and list(map(tuple, piece.replies))
        offset = self._spool.add((piece.time, list(map(tuple, piece.entries)), replies))
        self._groups.setdefault((piece.kind, piece.user, name), []).append(offset)

    def _load(self, offset: int) -> Piece:
        time, entries, replies = self._spool.get(offset)
        time, replies = self._reading.times.settle(time), replies and self._entries(replies)
        return Piece(Kind.REQUEST, self._entries(entries), time=time, replies=replies)

    def _entries(self, rows: list[tuple[Any, ...]]) -> list[Entry]:
        settle = self._reading.times.settle
        return [
            Entry(*row[:4], settle(row[4]), *row[5:]) if type(row[4]) is tuple else Entry(*row) for row in rows
        ]

    def _oldest_first(self, offsets: list[int]) -> list[Piece]:
        requests = [self._load(offset) for offset in offsets]
        if all(request.time is not None for request in requests):
            requests.sort(key=lambda request: (request.time, len(request.entries)))
        return requests

    def _sort(self, entries: list[Entry]) -> list[Entry]:
        """Sorts messages by their positions, or else by time. One without a time stays after the one above."""
        known = [cast(int, entry.time) for entry in entries if entry.time is not None]
        times = _fill([entry.time for entry in entries], known[0]) if known else [0] * len(entries)
        keys: list[Any] = times
        if all(entry.position is not None for entry in entries):
            keys = [(entry.position, time) for entry, time in zip(entries, times, strict=True)]
        if keys == sorted(keys):
            return entries
        self._reading.repairs["conversations whose messages were sorted"] += 1
        if keys == sorted(keys, reverse=True):  # newest first, also where times are equal
            return entries[::-1]
        return [entries[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]

    def _finish(self, entries: list[Entry], user: str | None, start: int | None) -> Iterator[Joined]:
        repairs = self._reading.repairs
        said = [entry for entry in entries if entry.text or entry.calls]
        repairs["empty messages, left out"] += len(entries) - len(said)
        repairs["conversations without a message, left out"] += not said
        by_user = _split_by_user(said, user)
        repairs["conversations with several users, split by user"] += len(by_user) > 1
        for owner, own in by_user.items():
            known = [cast(int, entry.time) for entry in own if entry.time is not None]
            if not known or known.count(known[0]) == len(known):
                yield Joined(owner, known[0] if known else start, [(*entry[:4], None) for entry in own])
                continue
            times = _fill([entry.time for entry in own], known[0])
            for index in range(1, len(times)):
                if times[index] < times[index - 1]:
                    times[index] = times[index - 1]
                    repairs["messages dated before the one they follow, given its time"] += 1
            yield Joined(owner, times[0], [(*entry[:4], time) for entry, time in zip(own, times, strict=True)])


def _fill(times: list[Time], first: int) -> list[int]:
    """Gives a message without a time that of the one before it."""
    return [first := first if time is None else cast(int, time) for time in times]


def _split_by_user(entries: list[Entry], user: str | None) -> dict[str | None, list[Entry]]:
    """A reply that has no user, or a bot's own id, belongs to the person who spoke last."""
    people = dict.fromkeys(entry.user for entry in entries if entry.user and entry.role not in REPLY_ROLES)
    if user or len(people) < 2:
        return {user or next(iter(people), None): entries} if entries else {}
    by_user: dict[str | None, list[Entry]] = {}
    speaker = next(iter(people))
    for entry in entries:
        owner = entry.user if entry.user in people else speaker
        speaker = speaker if entry.role in REPLY_ROLES else owner
        by_user.setdefault(owner, []).append(entry)
    return by_user
