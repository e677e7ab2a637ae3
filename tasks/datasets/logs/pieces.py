"""What every format's reader gives: pieces of conversations, which are joined once the file is read."""

from enum import IntEnum
from typing import NamedTuple

from memhorizon.core.tools import Call
from memhorizon.tasks.datasets.logs.times import Time


class Entry(NamedTuple):
    """A message of a log. The first four fields are what was said, and are those of `Message`."""

    role: str
    text: str
    calls: tuple[Call, ...] = ()
    tool: str | None = None
    time: Time = None
    user: str | None = None
    position: int | None = None  # in its conversation, where the file states an order


class Kind(IntEnum):
    ROW = 0  # one message
    REQUEST = 1  # may repeat the conversation so far
    WHOLE = 2  # a conversation


class Piece(NamedTuple):
    kind: Kind
    entries: list[Entry]
    conversation: str | None = None
    user: str | None = None
    time: Time = None
    replies: list[Entry] | None = None  # a request's, if the log has its response
    order: int = 0  # grows through the file
