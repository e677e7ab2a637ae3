"""Fits a history and its notes into the window. A tool call and its results stay or go together."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import accumulate, pairwise

from memhorizon.backends.models.endpoint.chat.messages import (
    RESULT_ROLES,
    SYSTEM_ROLES,
    Message,
    append_text,
    calls_of,
    map_text,
    merge_turns,
    prepend_text,
    text_of,
)
from memhorizon.core.errors import InputError
from memhorizon.core.text.transcript import format_day, format_time

# These marks, and the date at the window's start, are a fixed prompt that is not charged to the window.
NOTES_START, NOTES_END = "[Memory]\n", "[End of memory]\n"
# Many chat templates refuse a history that does not open with a user's message.
PLACEHOLDER: Message = {"role": "user", "content": "[Earlier messages left out]"}
# Mistral's templates refuse a user's message right after a tool's result.
NO_REPLY: Message = {"role": "assistant", "content": "[No reply]"}
GAP = " [...] "
_MIN_CHARS = 24  # less of a text says nothing
_MAX_TOKEN_CHARS = 32  # near enough, so that a huge text is not tokenised only to be cut


class WindowTooSmallError(InputError):
    """Not even the last message fits."""


@dataclass(frozen=True)
class Fitted:
    messages: list[Message]
    tokens: int
    first: int  # the index in the history of the oldest message that was kept
    first_whole: int  # and that of the oldest that was not cut


def fit_window(
    history: Sequence[Message],
    times: Sequence[datetime | None],
    notes: Sequence[str],
    count: Callable[[str], int],
    window: int | None,
    *,
    system: Sequence[Message] = (),
    oldest: int = 0,
) -> Fitted:
    """Keeps the newest messages, and shortens the first group that does not fit. None is no limit.

    The `system` messages come first, and the notes open the last message of a user or a tool.
    Nothing before `oldest` is kept, but for the calls of its results.
    """
    # An assistant's last message is the start of its reply, and in a system message notes would be orders.
    without_notes = ("assistant", *SYSTEM_ROLES)
    notes_at = max((at for at, each in enumerate(history) if each["role"] not in without_notes), default=0)
    starts = [start for start in _group_starts(history) if start <= notes_at]
    oldest = max(start for start in starts if start <= oldest)
    headings = _day_headings(times)

    def group(start: int, end: int, cap: int | None = None) -> list[Message]:
        return [each if cap is None else _cut(each, cap) for each in history[start:end]]

    def tokens(start: int, messages: list[Message]) -> int:
        own = filter(None, headings[start : start + len(messages)])
        return sum(map(count, [*map(message_line, messages), *own]))

    limit = math.inf if window is None else window
    kept: list[Message] = []
    used, first, first_whole = sum(map(count, notes)), len(history), len(history)
    for start in reversed([start for start in starts if start >= oldest]):
        messages = group(start, first)
        if not _too_long(messages, limit - used) and (total := used + tokens(start, messages)) <= limit:
            kept[:0], used, first, first_whole = messages, total, start, start
            continue
        if cut := _longest_fit(partial(group, start, first), partial(tokens, start), int(limit) - used):
            kept[:0], used, first = cut, used + tokens(start, cut), start
        break
    if not kept:
        problem = "the last message, with its tool calls and notes, cannot be cut to the window"
        raise WindowTooSmallError(f"{problem} of {window} tokens; raise the budget's window")
    dated = [(index, time) for index, time in enumerate(times[first:], first) if time]
    if (today := times[notes_at]) and all(time.date() == today.date() for _, time in dated):
        # A model that sees a date on the question, and on no earlier message, copies it into its reply.
        system = _with_date(system, today)
    elif dated:
        headings[dated[0][0]] = _heading(dated[0][1])
        pairs = zip(kept, headings[first:], strict=True)
        kept = [prepend_text(message, heading) if heading else message for message, heading in pairs]
    if notes:
        kept[notes_at - first] = prepend_text(
            kept[notes_at - first], NOTES_START + "".join(notes) + NOTES_END
        )
    kept = [each for each in kept[:-1] if not _is_empty(each)] + kept[-1:]
    opening = [PLACEHOLDER] if first and kept[0]["role"] != "user" else []
    return Fitted([*system, *merge_turns(opening + _with_missing_replies(kept))], used, first, first_whole)


def message_line(message: Message) -> str:
    """Returns the text by which a message counts: its line in a transcript."""
    return f"{message['role']}: {text_of(message)}\n"


def _group_starts(history: Sequence[Message]) -> list[int]:
    """Returns where the history can begin without separating a tool's result from its call."""
    callers = []
    by_id: dict[str, int] = {}  # some servers use an id again, and then the newest is meant
    for index, message in enumerate(history):
        answered = message.get("tool_call_id") or message.get("name")
        callers.append(by_id.get(str(answered), index) if message["role"] in RESULT_ROLES else index)
        by_id |= {call_id: index for call_id, _ in calls_of(message)}
    # For each message, the earliest call that it or a later one answers.
    earliest = reversed(list(accumulate(reversed(callers), min)))
    return [index for index, needed in enumerate(earliest) if needed == index]


def _day_headings(times: Sequence[datetime | None]) -> list[str]:
    """Dates each message with which another day starts. The window's first is dated later."""
    headings, last = [], None
    for time in times:
        headings.append(_heading(time) if time and last and time.date() != last else "")
        last = time.date() if time else last
    return headings


def _with_date(system: Sequence[Message], today: datetime) -> list[Message]:
    line = f"Today is {format_day(today)}."
    return (
        [*system[:-1], append_text(system[-1], f"\n\n{line}")]
        if system
        else [{"role": "system", "content": line}]
    )


def _heading(time: datetime | None) -> str:
    return f"{format_time(time)}\n" if time else ""


def _is_empty(message: Message) -> bool:
    """Some APIs refuse a message that says nothing."""
    return not message.get("content") and message.keys() <= {"role", "content"}


def _with_missing_replies(messages: list[Message]) -> list[Message]:
    filled = messages[:1]
    for before, message in pairwise(messages):
        is_missing = before["role"] in RESULT_ROLES and message["role"] == "user"
        filled += [NO_REPLY, message] if is_missing else [message]
    return filled


def _too_long(messages: list[Message], room: float) -> bool:
    return sum(len(text_of(message)) for message in messages) > room * _MAX_TOKEN_CHARS


def _longest_fit(
    cut_to: Callable[[int], list[Message]], tokens: Callable[[list[Message]], int], room: int
) -> list[Message]:
    """Bisects for the most characters that each text may keep. Returns [] if even the fewest are too many."""
    best: list[Message] = []
    low, high = _MIN_CHARS, room * _MAX_TOKEN_CHARS
    while low <= high:
        cap = (low + high) // 2 if best else low
        if tokens(messages := cut_to(cap)) <= room:
            best, low = messages, cap + 1
        else:
            high = cap - 1
    return best


def _cut(message: Message, cap: int) -> Message:
    return map_text(message, partial(_shorten, cap=cap), partial(_shorten_json, cap=cap))


def _shorten(text: str, cap: int) -> str:
    """Cuts out the middle, since a request tends to be at the start of a text and a result at its end."""
    half = (cap - len(GAP)) // 2
    return text if len(text) <= cap else text[:half] + GAP + text[-half:]


def _shorten_json(arguments: str, cap: int) -> str:
    """Keeps the arguments a JSON object, since servers parse them, and its keys where there is room."""
    if len(arguments) <= cap:
        return arguments
    dumps = partial(json.dumps, ensure_ascii=False)
    try:
        values = json.loads(arguments)
        share = (cap - sum(map(len, values))) // len(values)
        texts = {name: value if isinstance(value, str) else dumps(value) for name, value in values.items()}
    except (ValueError, RecursionError, TypeError, AttributeError, ZeroDivisionError):  # not an object
        share = 0
    if share < _MIN_CHARS:
        return dumps({"cut": _shorten(arguments, cap)})
    shortened = {name: _shorten(text, share) for name, text in texts.items() if len(text) > share}
    return dumps(values | shortened)
