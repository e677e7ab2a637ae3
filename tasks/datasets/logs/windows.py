"""Groups the requests that name no conversation, also where their history is a sliding window."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from memhorizon.tasks.datasets.history import REPLY_ROLES

Said: TypeAlias = list[tuple[Any, ...]]  # messages without their times
# Returns the messages that the request at an offset sent, without its system prompt, and its replies.
Load: TypeAlias = Callable[[int], tuple[Said, Said]]

_CANDIDATES = 8  # the latest requests that end in one message, which may be as usual as "You're welcome"


class _Request(NamedTuple):
    offset: int
    group: int
    opening: int  # the hash of its first message by a person
    size: int  # with its replies
    is_cut: bool = False  # whether the request that continues it drops its start


@dataclass
class Groups:
    """Each group holds whole conversations, so only one group at a time need be in memory."""

    offsets: dict[int, list[int]] = field(default_factory=dict)  # of each group's requests
    follows: dict[int, int] = field(default_factory=dict)  # the request that each window continues


def group_requests(offsets: Iterable[int], load: Load) -> Groups:
    """Takes one user's requests, oldest first. Those that open alike are a group, with their windows."""
    groups = Groups()
    latest: dict[int, list[_Request]] = {}  # those that none continues yet, by their last message's hash
    windows: dict[int, int] = {}  # the group of each window, by its hash, for when it is sent again
    for offset in offsets:
        asked, replies = load(offset)
        opening = hash(next((message[1] for message in asked if message[0] not in REPLY_ROLES), ""))
        earlier = _pop_continued(asked, opening, latest, load)
        group = earlier.group if earlier else opening
        if earlier and earlier.is_cut:
            groups.follows[offset] = earlier.offset
        if group != opening:
            windows[hash(tuple(asked))] = group
        elif windows and not earlier:
            group = windows.get(hash(tuple(asked)), opening)
        groups.offsets.setdefault(group, []).append(offset)
        if said := asked + replies:
            candidates = latest.setdefault(hash(said[-1]), [])
            candidates.append(_Request(offset, group, opening, len(said)))
            del candidates[:-_CANDIDATES]
    return groups


def _pop_continued(
    asked: Said, opening: int, latest: dict[int, list[_Request]], load: Load
) -> _Request | None:
    """Finds the request whose end is all that this one sends before its new messages."""
    # The model's last reply is new if the log has no responses, and nothing before it is.
    runs = [end for end in range(1, len(asked)) if asked[end - 1][0] != "assistant" == asked[end][0]]
    may_be_window = bool(asked) and asked[-1][0] != "assistant"  # and not a whole conversation
    for size in range(len(asked) - 1, runs[-1] - 1 if runs else 0, -1):
        candidates = latest.get(key := hash(asked[size - 1]), [])
        whole = (each for each in reversed(candidates) if (each.opening, each.size) == (opening, size))
        longer = (each for each in reversed(candidates) if each.size > size and may_be_window)
        cut = (each for each in longer if [*chain(*load(each.offset))][-size:] == asked[:size])
        if candidates and (found := next(whole, None) or next(cut, None)):
            candidates.remove(found)
            if not candidates:
                del latest[key]
            return found._replace(is_cut=found.size > size)
    return None
