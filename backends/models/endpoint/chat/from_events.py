"""Turns events into chat messages, with their roles and tool calls."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from memhorizon.backends.models.endpoint.chat.messages import Message
from memhorizon.core.episode import Event
from memhorizon.core.reader import ChatMessage
from memhorizon.core.text.transcript import Transcript


def recent_events(
    newest_first: Iterable[Event], count: Callable[[str], int], window: int | None
) -> list[Event]:
    """Returns enough of the latest events to fill the window, oldest first.

    They start at a user's message outside the window, so that no call and no time is missed.
    """
    events, tokens = [], 0
    for event in newest_first:
        events.append(event)
        if window is not None and tokens > window and event.role not in ("assistant", "tool"):
            break
        tokens += count(event.text)
    return events[::-1]


def to_messages(events: Sequence[Event], *, with_calls: bool) -> list[Message]:
    """Returns a message for each event, without its time.

    Calls and results are written as text unless `with_calls` is set, since a request without tools may lose
    them or be refused. So is a call that lacks a result, which no API takes.
    """
    transcript = Transcript()
    entries = [transcript.entry(replace(event, time=None)).message for event in events]
    chats = [entry or ChatMessage("user", event.text) for entry, event in zip(entries, events, strict=True)]
    messages: list[Message] = []
    waiting: list[tuple[str, str]] = []  # the name and id of each call whose result is still to come
    for index, (event, chat) in enumerate(zip(events, chats, strict=True)):
        results = [each for each in chats[index + 1 : index + 1 + len(chat.calls)] if each.role == "tool"]
        if with_calls and chat.calls and len(results) == len(chat.calls):
            waiting = [(call.name, _call_id(event, number)) for number, call in enumerate(chat.calls)]
            calls = [
                {
                    "id": id_,
                    "type": "function",
                    "function": {"name": safe_name(call.name), "arguments": call.arguments},
                }
                for (_, id_), call in zip(waiting, chat.calls, strict=True)
            ]
            messages.append({"role": "assistant", "content": chat.content or None, "tool_calls": calls})
        elif waiting:
            answered = next((pair for pair in waiting if pair[0] == chat.tool), waiting[0])
            waiting.remove(answered)
            messages.append({"role": "tool", "tool_call_id": answered[1], "content": chat.content})
        elif chat.role == "tool":
            messages.append({"role": "user", "content": f"tool: {chat.content}"})
        else:
            messages.append({"role": chat.role, "content": event.text if chat.calls else chat.content})
    return messages


def safe_name(tool: str) -> str:
    """Returns a tool's name without spaces or dots, which these APIs refuse."""
    return re.sub(r"[^\w-]", "_", tool, flags=re.ASCII)[:60]


def _call_id(event: Event, number: int) -> str:
    """Mistral takes only nine letters and digits."""
    return hashlib.sha256(f"{event.id} {number}".encode()).hexdigest()[:9]
