"""Joins a log's conversations into histories by user and time, and keeps them on disk until they are used."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, overload

from memhorizon.tasks.datasets.history import Conversation, Message, Repairs
from memhorizon.tasks.datasets.io.fields import fold
from memhorizon.tasks.datasets.io.spool import Spool
from memhorizon.tasks.datasets.logs.conversations import Joined
from memhorizon.tasks.datasets.logs.times import to_datetime

_CHUNK = 1024  # messages, so that a very long conversation is never copied whole


@dataclass(frozen=True)
class LogHistory:
    """All of one user's conversations, or one conversation that has no user."""

    id: str  # a hash of what is said, so it is the same in every format and names nobody
    user: str | None
    conversations: tuple[Conversation, ...]  # oldest first


class _Stored(NamedTuple):
    start: int | None
    digest: bytes
    order: int  # in the file
    offsets: tuple[int, ...]


class Histories(Sequence[LogHistory]):
    """A log's histories in the order of their ids. Each is read from disk whenever it is asked for."""

    def __init__(self, conversations: Iterable[Joined], repairs: Repairs) -> None:
        self._spool = Spool()
        by_user: dict[str, list[_Stored]] = {}
        groups: list[tuple[str | None, list[_Stored]]] = []
        for user, start, order, messages in conversations:
            digest = hashlib.sha256()
            for role, text, *_ in messages:
                digest.update(f"{role}\0{text}\0".encode(errors="replace"))
            chunks = (messages[index : index + _CHUNK] for index in range(0, len(messages), _CHUNK))
            stored = _Stored(start, digest.digest(), order, tuple(map(self._spool.add, chunks)))
            if user is None:
                groups.append((None, [stored]))
            else:
                by_user.setdefault(user, []).append(stored)
        alike = len(by_user) - len(set(map(fold, by_user)))
        repairs["users whose id differs from another's only in its case or spacing, kept apart"] += alike
        if by_user:
            repairs["conversations without a user among ones with a user, each a history"] += len(groups)
        groups += [(user, _oldest_first(own, repairs)) for user, own in by_user.items()]
        named = [
            (hashlib.sha256(b"".join(each.digest for each in own)).hexdigest()[:16], user, own)
            for user, own in groups
        ]
        named.sort(key=lambda history: (history[0], history[1] or "", history[2][0].start or 0))
        copies: Counter[str] = Counter()
        self._index = []
        for name, user, own in named:
            copies[name] += 1
            self._index.append((name if copies[name] == 1 else f"{name}-{copies[name]}", user, own))

    def __len__(self) -> int:
        return len(self._index)

    @overload
    def __getitem__(self, index: int) -> LogHistory: ...
    @overload
    def __getitem__(self, index: slice) -> list[LogHistory]: ...
    def __getitem__(self, index: int | slice) -> LogHistory | list[LogHistory]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        name, user, own = self._index[index]
        return LogHistory(name, user, tuple(map(self._conversation, own)))

    def _conversation(self, stored: _Stored) -> Conversation:
        messages = [
            Message(role, text, calls, tool, None if time is None else to_datetime(time))
            for offset in stored.offsets
            for role, text, calls, tool, time in self._spool.get(offset)
        ]
        return Conversation(None if stored.start is None else to_datetime(stored.start), tuple(messages))


def _oldest_first(conversations: list[_Stored], repairs: Repairs) -> list[_Stored]:
    """Conversations without a time keep the file's order, and come before any that have one."""
    undated = sorted((each for each in conversations if each.start is None), key=lambda each: each.order)
    distinct = {each[:2]: each for each in conversations if each.start is not None}
    dated = sorted(distinct.values())
    repairs["copies of a conversation, with its user and time, left out"] += (
        len(conversations) - len(undated) - len(dated)
    )
    if dated:
        repairs["conversations without a time, put before their user's others"] += len(undated)
    return undated + dated
