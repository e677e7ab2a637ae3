"""Joins requests, each of which may repeat its conversation so far, into conversations."""

from collections import deque
from collections.abc import Iterable, Mapping

from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.datasets.logs.pieces import Entry, Piece
from memhorizon.tasks.datasets.logs.windows import Said
from memhorizon.tasks.datasets.messages.tree import REPLACED

_RECENT_REQUESTS = 8  # an application's other calls, such as for a title, come between those of a chat
_MAX_REPLACED = 2  # a message and its reply; a request that goes further back starts a branch, and both stay


class Thread:
    """A conversation that grows by a request at a time."""

    def __init__(self, repairs: Repairs, remembered: int) -> None:
        self.order = 0  # of the request that comes first in the file
        self.requests = 0
        self._repairs = repairs
        self._system: list[Entry] = []
        self._entries: list[Entry] = []
        self._recent: deque[Said] = deque(maxlen=remembered)  # requests with their replies, newest first

    @property
    def entries(self) -> list[Entry]:
        return self._system + self._entries

    def add(self, request: Piece) -> None:
        system, asked = split_system(request.entries)
        replies = request.replies or []
        self.order = min(self.order, request.order) if self._recent else request.order
        self.requests += 1
        if not self._recent:
            self._system = _dated(system, request)
        elif system and _said(system) != _said(self._system):
            self._repairs["system prompts that differ from their conversation's first, left out"] += 1
        said = _said(asked + replies)
        repeated, replaced = self._compare(said, len(asked))
        self._repairs["messages that a request repeats, read once"] += repeated
        if repeated == len(said) and self._recent:
            return
        if 0 < replaced <= _MAX_REPLACED:
            self._repairs[REPLACED] += replaced
            del self._entries[-replaced:]
            self._recent.popleft()
        self._entries += _dated((asked + replies)[repeated:], request)
        self._recent.appendleft(said)

    def _compare(self, said: Said, asked: int) -> tuple[int, int]:
        """Returns how many messages a request repeats, and how many of the latest it takes back."""
        if not self._recent:
            return 0, 0
        last = self._recent[0]
        if asked > len(last) and said[: len(last)] == last:
            return len(last), 0
        # Where requests hold only the new message, one that is like the last is said again.
        if asked < 2 and len(last) != len(self._entries):
            return 0, 0
        pairs = enumerate(zip(last, said, strict=False))
        shared = next((index for index, (old, new) in pairs if old != new), min(len(last), len(said)))
        if shared < asked:
            for earlier in self._recent:
                repeated = _overlap(earlier, said[:asked])
                if repeated > shared or (repeated and repeated == shared and earlier is last):
                    return repeated, 0
        return shared, len(last) - shared if shared else 0


def _overlap(earlier: Said, asked: Said) -> int:
    """Returns how many of a request's first messages lead up to the end of an earlier request."""
    if not earlier:
        return 0
    ends = [size for size in range(len(asked) - 1, 0, -1) if asked[size - 1] == earlier[-1]]
    exact = (size for size in ends if asked[:size] == earlier[-size:])  # all of it, or a sliding window
    # An application may summarise what came before its last reply, or have added documents to it.
    return next(exact, ends[0] if ends and earlier[-1][0] == "assistant" else 0)


def join_by_id(requests: Iterable[Piece], repairs: Repairs) -> list[Thread]:
    """Joins the requests of one conversation, given oldest first."""
    thread = Thread(repairs, _RECENT_REQUESTS)
    last = None
    for request in requests:
        if last and request.time is not None and request._replace(order=last.order) == last:
            repairs["copies of a request, with its time, left out"] += 1
        else:
            thread.add(last := request)
    return [thread]


def join_by_content(requests: Iterable[Piece], repairs: Repairs, follows: Mapping[int, int]) -> list[Thread]:
    """Joins requests that name no conversation. One continues another if it starts with all of that one.

    One that starts with only its end is in `follows`, which has both by their `order`.
    """
    by_request: dict[int | None, Thread] = {}
    # Threads by the hash of their last request, with its reply and without.
    answered: dict[int, dict[Thread, None]] = {}
    asked_last: dict[int, dict[Thread, None]] = {}
    threads: dict[Thread, tuple[int, int]] = {}
    for request in requests:
        asked = split_system(request.entries)[1]
        hashes = [0]
        for message in _said(asked + (request.replies or [])):
            hashes.append(hash((hashes[-1], message)))
        prefixes = hashes[1 : len(asked)][::-1]
        # Many conversations open alike, so a lone message that comes again is not taken for a retry.
        retried = [hashes[len(asked)]] if request.replies is not None and len(asked) > 1 else []
        whole = [hashes[len(asked)]] if request.replies else []  # the model goes on after its own reply
        places = [(answered, key) for key in whole + prefixes]
        places += [(asked_last, key) for key in retried + prefixes]
        thread = by_request.get(follows.get(request.order))
        thread = thread or next((next(reversed(table[key])) for table, key in places if key in table), None)
        by_request[request.order] = thread = thread or Thread(repairs, 1)
        thread.add(request)
        for table, key in zip((answered, asked_last), threads.get(thread, ()), strict=False):
            del table[key][thread]
            if not table[key]:
                del table[key]
        threads[thread] = hashes[-1], hashes[len(asked)]
        for table, key in zip((answered, asked_last), threads[thread], strict=True):
            table.setdefault(key, {})[thread] = None
    return list(threads)


def split_system(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Returns the opening system prompts, which may change with each request, and the other messages."""
    count = next((index for index, entry in enumerate(entries) if entry.role != "system"), len(entries))
    return entries[:count], entries[count:]


def _said(entries: list[Entry]) -> Said:
    return [entry[:3] for entry in entries]


def _dated(entries: list[Entry], request: Piece) -> list[Entry]:
    """Gives messages their request's time, unless the last that it sent has its own."""
    if request.time is None or (request.entries and request.entries[-1].time is not None):
        return entries
    return [Entry(*entry[:4], request.time, entry.user) if entry.time is None else entry for entry in entries]
