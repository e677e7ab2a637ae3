"""Collects a log's pieces on disk, and joins them into conversations that each have one user."""

from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import Any, NamedTuple, cast

from memhorizon.core.errors import require
from memhorizon.tasks.datasets.history import REPLY_ROLES
from memhorizon.tasks.datasets.io.spool import Spool
from memhorizon.tasks.datasets.logs.pieces import Entry, Kind, Piece
from memhorizon.tasks.datasets.logs.reading import Reading
from memhorizon.tasks.datasets.logs.requests import Thread, join_by_content, join_by_id
from memhorizon.tasks.datasets.logs.times import Time
from memhorizon.tasks.datasets.logs.windows import Said, group_requests

_USUAL_ROLES = {"user", *REPLY_ROLES}
_RUN_ROWS = 1024  # consecutive rows of a conversation are written together


class Joined(NamedTuple):
    user: str | None
    start: int | None
    order: int  # grows through the file
    messages: list[tuple[Any, ...]]  # the first five fields of each `Entry`


class Pieces:
    """The pieces of a conversation may be anywhere in a file, so none is joined until all are read."""

    def __init__(self, reading: Reading) -> None:
        self.count = 0
        self._reading = reading
        self._spool = Spool()
        # For each piece: its time, its number of messages, and its offset in the spool.
        self._groups: dict[tuple[Kind, str | None, str | int | None], list[tuple[Time, int, int]]] = {}
        self._run: Piece | None = None
        self._people: set[str | None] = set()  # the users who say something, unlike a bot's own id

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
        """Yields each conversation, and forgets its pieces."""
        self._end_run()
        while self._groups:
            (kind, user, name), stored = self._groups.popitem()
            found = [(self._reading.times.settle(time), size, offset) for time, size, offset in stored]
            if kind == Kind.REQUEST:
                yield from self._join_requests(found, user, is_named=name is not None)
                continue
            pieces = (self._load(time, offset) for time, _, offset in found)
            entries = [entry for piece in pieces for entry in piece.entries + (piece.replies or [])]
            entries = self._sort(entries, by_position=name is not None or not _turns_restart(entries))
            if name is None and user:
                require(
                    any(entry.role not in REPLY_ROLES for entry in entries),
                    f'the user "{user}" only replies, and no column says to whom; add a conversation column',
                )
            yield from self._finish(entries, user, found[0][0], found[0][2])

    def _join_requests(
        self, found: list[tuple[int | None, int, int]], user: str | None, *, is_named: bool
    ) -> Iterator[Joined]:
        if all(time is not None for time, _, _ in found):
            found.sort()
        times = {offset: time for time, _, offset in found}
        if is_named:
            requests = (self._load(time, offset) for offset, time in times.items())
            threads: Iterable[Thread] = join_by_id(requests, self._reading.repairs)
        else:
            threads = self._join_unnamed(times, {offset: size for _, size, offset in found})
        for thread in threads:
            entries = self._sort(thread.entries) if thread.requests == 1 else thread.entries
            yield from self._finish(entries, user, times[thread.order], thread.order)

    def _join_unnamed(self, times: dict[int, int | None], sizes: dict[int, int]) -> Iterator[Thread]:
        groups = group_requests(times, self._said)
        for offsets in groups.offsets.values():
            if all(times[offset] is not None for offset in offsets):
                offsets.sort(key=lambda offset: (times[offset], sizes[offset]))
            elif groups.follows.keys().isdisjoint(offsets):  # a request is longer than the one it continues
                offsets.sort(key=sizes.__getitem__)
            requests = (self._load(times[offset], offset) for offset in offsets)
            yield from join_by_content(requests, self._reading.repairs, groups.follows)

    def _said(self, offset: int) -> tuple[Said, Said]:
        entries, replies = self._spool.get(offset)
        asked = dropwhile(lambda row: row[0] == "system", entries)
        return [row[:3] for row in asked], [row[:3] for row in replies or ()]

    def _end_run(self) -> None:
        if self._run:
            self._write(self._run)
        self._run = None

    def _write(self, piece: Piece) -> None:
        name: str | int | None = piece.conversation
        if piece.kind == Kind.WHOLE:
            name = self.count
        self._people.update(
            entry.user for entry in piece.entries if entry.user and entry.role not in REPLY_ROLES
        )
        replies = None if piece.replies is None else [tuple(entry) for entry in piece.replies]
        offset = self._spool.add((list(map(tuple, piece.entries)), replies))
        self._groups.setdefault((piece.kind, piece.user, name), []).append(
            (piece.time, len(piece.entries), offset)
        )

    def _load(self, time: int | None, offset: int) -> Piece:
        entries, replies = self._spool.get(offset)
        replies = replies and self._entries(replies)
        return Piece(Kind.REQUEST, self._entries(entries), time=time, replies=replies, order=offset)

    def _entries(self, rows: list[tuple[Any, ...]]) -> list[Entry]:
        settle = self._reading.times.settle
        return [
            Entry._make((*row[:4], settle(row[4]), *row[5:]) if type(row[4]) is tuple else row)
            for row in rows
        ]

    def _sort(self, entries: list[Entry], *, by_position: bool = True) -> list[Entry]:
        """Sorts messages by position, or else by time. One without a time stays after the one above."""
        known = [cast(int, entry.time) for entry in entries if entry.time is not None]
        times = _fill([entry.time for entry in entries], known[0]) if known else [0] * len(entries)
        keys: list[Any] = times
        if by_position and all(entry.position is not None for entry in entries):
            keys = [(entry.position, time) for entry, time in zip(entries, times, strict=True)]
        if keys == sorted(keys):
            return entries
        self._reading.repairs["conversations whose messages were sorted"] += 1
        if keys == sorted(keys, reverse=True):  # newest first, also where times are equal
            return entries[::-1]
        return [entries[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]

    def _finish(
        self, entries: list[Entry], user: str | None, start: int | None, order: int
    ) -> Iterator[Joined]:
        repairs = self._reading.repairs
        said = [entry for entry in entries if entry.text or entry.calls]
        repairs["empty messages, left out"] += len(entries) - len(said)
        repairs["conversations without a message, left out"] += not said
        others = sum(entry.role not in _USUAL_ROLES for entry in said)
        repairs["messages whose role is not a usual one, read as a person's"] += others
        by_user = _split_by_user(said, user, self._people)
        repairs["conversations with several users, split by user"] += len(by_user) > 1
        for owner, own in by_user.items():
            known = [cast(int, entry.time) for entry in own if entry.time is not None]
            if not known or known.count(known[0]) == len(known):
                yield Joined(
                    owner, known[0] if known else start, order, [(*entry[:4], None) for entry in own]
                )
                continue
            times = _fill([entry.time for entry in own], known[0])
            for index in range(1, len(times)):
                if own[index].time is not None and own[index] == own[index - 1]:
                    repairs["messages that repeat the one before them at the same time, kept"] += 1
                elif times[index] < times[index - 1]:
                    times[index] = times[index - 1]
                    repairs["messages dated before the one they follow, given its time"] += 1
            yield Joined(
                owner, times[0], order, [(*entry[:4], time) for entry, time in zip(own, times, strict=True)]
            )


def _turns_restart(entries: list[Entry]) -> bool:
    """Whether the rows number several conversations, which sorting by that number would shuffle."""
    turns = [entry.position for entry in entries if entry.role not in REPLY_ROLES]
    return len(set(turns)) < len(turns)


def _fill(times: list[Time], first: int) -> list[int]:
    """Gives a message without a time that of the one before it."""
    return [first := first if time is None else cast(int, time) for time in times]


def _split_by_user(
    entries: list[Entry], user: str | None, known: set[str | None]
) -> dict[str | None, list[Entry]]:
    """A reply that has no user, or a bot's own id, belongs to the person who spoke last."""
    people = dict.fromkeys(entry.user for entry in entries if entry.user in known)
    if user or len(people) < 2:
        return {user or next(iter(people), None): entries} if entries else {}
    by_user: dict[str | None, list[Entry]] = {}
    speaker = next(iter(people))
    for entry in entries:
        owner = entry.user if entry.user in people else speaker
        speaker = speaker if entry.role in REPLY_ROLES else owner
        by_user.setdefault(owner, []).append(entry)
    return by_user
