"""Applies a user's edits to the history that a client resends, or the reply could bring the old text back."""

import re
from collections.abc import Iterator
from typing import Any

from memhorizon.backends.journal.journal import Journal
from memhorizon.backends.models.endpoint.chat.messages import ARGUMENTS, Message, call_kind, content_text
from memhorizon.backends.models.endpoint.usage import as_object
from memhorizon.core.episode import Event
from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.core.text.transcript import without_calls
from memhorizon.core.tools import Call
from memhorizon.proxy.chat import ChatRequest
from memhorizon.proxy.lasting.edit_log import EditLog
from memhorizon.proxy.lasting.history import NewMessage
from memhorizon.proxy.lasting.matching import Alignment
from memhorizon.proxy.lasting.repeats import DELETED
from memhorizon.proxy.messages import is_reasoning_part, media_of

# Such as reasoning_content, reasoning_details and thinking_blocks. LiteLLM copies them into the last.
_REASONING_FIELD = re.compile(r"reasoning|thinking|thought|provider_specific_fields")
# In the name of such a field, or the type of one of its items, as in reasoning.encrypted.
_ENCRYPTED = re.compile(r"encrypted|redacted|opaque|signature")


def edited_history(
    chat: ChatRequest, ids: Alignment, prefill: NewMessage | None, journal: Journal, edits: EditLog
) -> list[Message]:
    history = list(chat.history)
    for index, event in _edited_events(chat, ids, journal, edits):
        history[index] = _with_text_of(event, history[index])
    if chat.prefill is not None and prefill and prefill.edited:
        history[chat.prefill] = _with_text_of(prefill.event, history[chat.prefill])
    last_question = max((index for index in chat.spoken if history[index]["role"] == "user"), default=-1)
    for index in chat.spoken[: _count_begun_before_edit(ids, journal)]:
        if history[index]["role"] == "assistant":
            history[index] = _without_reasoning(history[index], in_tool_loop=index > last_question)
    return history


def _edited_events(
    chat: ChatRequest, ids: Alignment, journal: Journal, edits: EditLog
) -> Iterator[tuple[int, Event]]:
    """Yields the index of each message that an edit has changed, with what the model is to get instead."""
    expected: int | None = None  # the parent of the message after this one, since it goes from last to first
    for index, matched in reversed([*zip(chat.spoken, ids, strict=False)]):
        if (place := expected if matched is None else matched) is None:
            continue
        stored, sent = journal.messages[place], chat.events[index]
        expected = stored.parent
        if stored.edited and stored.event.role == sent.role:
            # An unknown message in the place of an edited one may be that one in other words.
            checked = edits.apply_since(sent, place) if matched is None else None
            if checked != sent:
                yield index, checked or stored.event


def _count_begun_before_edit(ids: Alignment, journal: Journal) -> int:
    """Counts the request's messages up to the one that follows the last from before the latest edit."""
    count = 0
    for number, message in ((n, journal.messages[each]) for n, each in enumerate(ids, 1) if each is not None):
        if message.id < journal.messages_at_edit:
            count = number + 1
        elif message.parent is not None and message.parent < journal.messages_at_edit:
            count = number  # its parent may be outside the client's window, or reworded
    return count


def _without_reasoning(reply: Message, *, in_tool_loop: bool) -> Message:
    """Reasoning is not stored, so no edit has checked it. Only what an API would miss is left.

    DeepSeek needs the field `reasoning_content`, and Gemini the signatures of a tool loop that is still open.
    """
    kept: Message = {}
    for name, value in reply.items():
        if not _REASONING_FIELD.search(name) or (in_tool_loop and _ENCRYPTED.search(name)):
            kept[name] = value
        elif isinstance(value, str) and not _ENCRYPTED.search(name):
            kept[name] = DELETED
        elif in_tool_loop and isinstance(value, list) and (items := [*filter(_is_encrypted, value)]):
            kept[name] = items
    if (calls := reply.get("tool_calls")) and not in_tool_loop:  # a call may hold a signature too
        kept["tool_calls"] = [
            {name: call[name] for name in ("id", "type", call_kind(call)) if name in call} for call in calls
        ]
    content = reply.get("content")
    text = content_text({"content": content})
    if (answer := strip_reasoning(text)) != text:
        kept["content"] = answer
    elif isinstance(content, list):
        kept["content"] = [part for part in content if not is_reasoning_part(part)] or ""
    return kept


def _is_encrypted(item: object) -> bool:
    return bool(_ENCRYPTED.search(str(as_object(item).get("type"))))


def _with_text_of(event: Event, message: Message) -> Message:
    """Drops any field that may copy the text, such as `parsed`, and keeps flags such as `prefix`.

    Reasoning is left for `_without_reasoning`, which runs afterwards on each edited reply.
    """
    names = ("role", "tool_call_id", "name") if event.role == "tool" else ("role",)
    kept = {
        name: value
        for name, value in message.items()
        if name in names or value is True or (event.role == "assistant" and _REASONING_FIELD.search(name))
    }
    if message.get("tool_calls") or message.get("function_call"):
        return kept | _calls_of(event, message)
    if event.text and (media := media_of(message)):
        return kept | {"content": [{"type": "text", "text": event.text}, *media]}
    return kept | {"content": event.text or DELETED}


def _calls_of(event: Event, message: Message) -> Message:
    """Returns the message's calls with the event's arguments. A deleted one stays, since it has a result."""
    calls = message.get("tool_calls") or [{"function": message["function_call"]}]
    edited = event.calls if len(event.calls) == len(calls) else [Call("", "")] * len(calls)
    calls = [*map(_with_arguments_of, edited, calls)]
    field = {"tool_calls": calls} if message.get("tool_calls") else {"function_call": calls[0]["function"]}
    return field | {"content": without_calls(event) or None}


def _with_arguments_of(edited: Call, call: dict[str, Any]) -> dict[str, Any]:
    """OpenAI's client adds `parsed_arguments` beside them, so only the name is kept there."""
    kind = call_kind(call)
    arguments: object = edited.arguments or DELETED
    if kind == "function" and not isinstance(call[kind]["arguments"], str):
        arguments = edited.values or {}
    elif kind == "function" and edited.values is None:
        arguments = "{}"
    return call | {kind: {"name": call[kind]["name"], ARGUMENTS[kind]: arguments}}
