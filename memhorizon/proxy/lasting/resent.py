"""Applies a user's edits to the history that a client resends, or the reply could bring the old text back."""

import re

from memhorizon.backends.journal.journal import Journal
from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.backends.models.endpoint.chat.messages import Message, content_text, map_text
from memhorizon.core.episode import Event
from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.proxy.chat import ChatRequest
from memhorizon.proxy.lasting.edit_log import EditLog
from memhorizon.proxy.lasting.history import NewMessage
from memhorizon.proxy.lasting.matching import Alignment
from memhorizon.proxy.lasting.repeats import DELETED
from memhorizon.proxy.messages import is_reasoning_part

# Such as reasoning_content, reasoning_details and thinking_blocks. LiteLLM copies them into the last.
_REASONING_FIELD = re.compile(r"reasoning|thinking|thought|provider_specific_fields")


def edited_history(
    chat: ChatRequest, ids: Alignment, prefill: NewMessage | None, journal: Journal, edits: EditLog
) -> list[Message]:
    history = list(chat.history)
    for index in chat.spoken[: _count_begun_before_edit(ids, journal)]:
        if history[index]["role"] == "assistant":
            history[index] = _without_reasoning(history[index])
    if chat.prefill is not None and prefill and prefill.edited:
        history[chat.prefill] = _with_text_of(prefill.event, history[chat.prefill])
    before: int | None = None  # the journal's message before the one that was last looked at
    for index, known in reversed([*zip(chat.spoken, ids, strict=False)]):
        if (number := before if known is None else known) is None:
            continue
        stored, sent = journal.messages[number], chat.events[index]
        before = stored.parent
        if stored.edited and stored.event.role == sent.role:
            # An unknown message in the place of an edited one may be that one in other words.
            checked = edits.apply_since(sent, number) if known is None else None
            if checked != sent:
                history[index] = _with_text_of(checked or stored.event, history[index])
    return history


def _count_begun_before_edit(ids: Alignment, journal: Journal) -> int:
    """Counts the request's messages up to the reply to the last one from before the latest edit."""

    def is_older(message: StoredMessage) -> bool:
        question = message.parent if message.event.role == "assistant" else None
        return (message.id if question is None else question) < journal.messages_at_edit

    older = (at for at, each in enumerate(ids) if each is not None and is_older(journal.messages[each]))
    return max(older, default=-2) + 2


def _without_reasoning(reply: Message) -> Message:
    """Reasoning is not stored, so no edit has checked it. A field of text stays, since DeepSeek needs it."""
    kept = {
        name: DELETED if _REASONING_FIELD.search(name) else value
        for name, value in reply.items()
        if isinstance(value, str) or not _REASONING_FIELD.search(name)
    }
    content = reply.get("content")
    text = content_text({"content": content})
    if (answer := strip_reasoning(text)) != text:
        kept["content"] = answer
    elif isinstance(content, list):
        kept["content"] = [part for part in content if not is_reasoning_part(part)] or ""
    return kept


def _with_text_of(event: Event, message: Message) -> Message:
    """Keeps only the fields that pair a call with its result, flags such as `prefix`, and emptied ones."""
    pairing = ("tool_call_id", "name") if event.role == "tool" else ("tool_calls", "function_call")
    kept = {
        name: value
        for name, value in message.items()
        if (value and name in ("role", *pairing)) or value is True or value == DELETED
    }
    if kept.get("tool_calls") or kept.get("function_call"):
        return map_text(kept, lambda _: DELETED, lambda _: "{}") | {"content": None}
    return kept | {"content": event.text or DELETED}
