"""Joins requests, each of which may repeat its conversation so far, into conversations."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.logs.pieces import Entry, Piece

_Said: TypeAlias = list[tuple[Any, ...]]  # messages without their times

_RECENT_REQUESTS = 8  # an application's other calls, such as for a title, come between those of a chat
_REPEATED = "messages that a request repeats, read once"
REPLACED = "messages that were edited or regenerated, left out"


class _Conversation:
    def __init__(self, repairs: Repairs) -> None:
        self.entries: list[Entry] = []
        self._repairs = repairs
        self._system: list[Entry] = []
        self._recent: deque[_Said] = deque(maxlen=_RECENT_REQUESTS)  # requests with replies, newest first

    def add(self, request: Piece) -> None:
        system, asked = split_system(request.entries)
        replies = request.replies or []
        if not self._recent:
            self._system = _dated(system, request)
        elif system and _said(system) != _said(self._system):
            self._repairs["system prompts that differ from their conversation's first, left out"] += 1
        said = _said(asked)
        repeated, replaced = self._compare(said)
        self._repairs[_REPEATED] += repeated
        if replaced:
            self._repairs[REPLACED] += replaced
            del self.entries[-replaced:]
            self._recent.popleft()
        self.entries += _dated(asked[repeated:] + replies, request)
        self._recent.appendleft(said + _said(replies))

    def finish(self) -> list[Entry]:
        return self._system + self.entries

    def _compare(self, said: _Said) -> tuple[int, int]:
        """Returns how many messages a request repeats, and how many of the latest it takes back."""
        if not self._recent:
            return 0, 0
        last = self._recent[0]
        # Where requests hold only the new message, one that is like the last is said again.
        may_repeat = len(said) > 1 or len(last) == len(self.entries)
        if may_repeat and said and last[: len(said)] == said:
            return len(said), len(last) - len(said)
        for earlier in self._recent:
            if repeated := _overlap(earlier, said):
                return repeated, 0
        shared = next((i for i, (old, new) in enumerate(zip(last, said, strict=False)) if old != new), 0)
        return shared, len(last) - shared if shared else 0


def _overlap(earlier: _Said, said: _Said) -> int:
    """Returns how many of a request's first messages lead up to the end of an earlier request."""
    if not earlier:
        return 0
    ends = [size for size in range(len(said) - 1, 0, -1) if said[size - 1] == earlier[-1]]
    exact = (size for size in ends if said[:size] == earlier[-size:])  # all of it, or a sliding window
    # An application may summarise what came before its last reply, or have added documents to it.
    return next(exact, ends[0] if ends and earlier[-1][0] == "assistant" else 0)


def join_by_id(requests: Iterable[Piece], repairs: Repairs) -> list[Entry]:
    """Joins the requests of one conversation, given oldest first."""
    conversation = _Conversation(repairs)
    for request in requests:
        conversation.add(request)
    return conversation.finish()


def join_by_content(requests: Iterable[Piece], repairs: Repairs) -> Iterator[list[Entry]]:
    """Joins requests that name no conversation. One continues another if it starts with all of that one."""
    conversations: list[_Conversation] = []
    by_end: dict[int, list[_Conversation]] = {}  # by the hash of their last request with its reply
    by_request: dict[int, _Conversation] = {}  # by that of their last request alone
    latest: dict[_Conversation, tuple[int, int]] = {}
    for request in requests:
        asked = _said(split_system(request.entries)[1])
        hashes = [0]
        for message in asked + _said(request.replies or []):
            hashes.append(hash((hashes[-1], message)))
        own = hashes[len(asked)]
        continued = (by_end[prefix][-1] for prefix in hashes[len(asked) - 1 : 0 : -1] if by_end.get(prefix))
        is_retry = request.replies is not None and len(asked) > 1
        conversation = next(continued, by_request.get(own) if is_retry else None)
        if conversation is None:
            conversations.append(conversation := _Conversation(repairs))
        else:
            before, end = latest[conversation]
            by_request.pop(before, None)
            by_end[end].remove(conversation)
        conversation.add(request)
        latest[conversation] = own, hashes[-1]
        by_request[own] = conversation
        by_end.setdefault(hashes[-1], []).append(conversation)
    return (conversation.finish() for conversation in conversations)


def split_system(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Returns the opening system prompts, which may change with each request, and the other messages."""
    count = next((index for index, entry in enumerate(entries) if entry.role != "system"), len(entries))
    return entries[:count], entries[count:]


def _said(entries: list[Entry]) -> _Said:
    return [entry[:3] for entry in entries]


def _dated(entries: list[Entry], request: Piece) -> list[Entry]:
    """Gives messages their request's time, unless some that it sent have their own."""
    if request.time is None or any(entry.time is not None for entry in request.entries):
        return entries
    return [Entry(*entry[:4], request.time, entry.user) if entry.time is None else entry for entry in entries]
