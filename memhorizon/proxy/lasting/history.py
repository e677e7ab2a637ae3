"""Writes the messages of a client's history that the journal lacks, and applies edits to those it resends.

A client keeps the text from before an edit, and the journal keeps none of its words. So a message that
should have been checked for those words, and never was, counts as deleted.
"""

import time
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

from memhorizon.backends.journal.journal import Journal, Step
from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.backends.models.endpoint.chat.messages import Message, map_text
from memhorizon.core.episode import Event
from memhorizon.proxy.chat import ChatRequest, local_time
from memhorizon.proxy.costs import Costs
from memhorizon.proxy.lasting.matching import Alignment, Threads, digest_of
from memhorizon.proxy.lasting.repeats import DELETED
from memhorizon.proxy.lasting.stores import JournaledStores
from memhorizon.proxy.messages import media_of, names_time


class Said(NamedTuple):
    """A message that is about to be written."""

    event: Event
    digest: str  # of the text that the client has
    edited: bool = False  # whether the event differs from that text

    def deleted(self) -> "Said":
        return Said(replace(self.event, text="", calls=()), self.digest, edited=True)


class HistoryWriter:
    def __init__(self, journal: Journal, threads: Threads, stores: JournaledStores, costs: Costs) -> None:
        self._journal, self._threads, self._stores, self._costs = journal, threads, stores, costs

    def digest(self, chat: ChatRequest, index: int) -> str:
        return digest_of(replace(chat.events[index], time=chat.written_times[index]), self._journal.salt)

    def add_request(self, chat: ChatRequest, digests: list[str], request_hash: str) -> Alignment:
        """Returns the ids up to the question. The steps of a new question are left to the caller."""
        conversation = self._journal.conversation
        if chat.events[chat.question].role == "assistant":  # the model is to go on after its own reply
            ids = self._threads.match_history(digests, conversation)
            if len(ids) == len(digests):
                return ids
        ids = self._threads.match_history(digests[:-1], conversation)
        for index in chat.spoken[len(ids) : len(digests) - 1]:
            ids.append(self._add_resent(self._said(chat, index), ids[-1] if ids else None))
        parent = ids[-1] if ids else None
        question = self._after_edits(self._said(chat, chat.question), parent)
        return [*ids, self.add(question, parent, request=request_hash)]

    def add_all(self, chat: ChatRequest) -> None:
        parent = None
        for index in chat.spoken:
            parent = self.add(self._said(chat, index), parent)
            self._journal.add_step(Step("write", parent))

    def add(self, said: Said, parent: int | None, **more: Any) -> int:
        journal = self._journal
        event = replace(said.event, id=str(len(journal.messages)), conversation=journal.conversation)
        message = StoredMessage(event, parent, said.digest, time.time(), edited=said.edited, **more)
        journal.put_message(message)
        self._threads.add(message)
        return message.id

    def replace_reply(self, old: StoredMessage, new: Said) -> None:
        event = replace(old.event, text=new.event.text, calls=new.event.calls)
        if event != old.event:
            self._stores.forget_from(self._journal.first_step_of(old.id))
        self._journal.put_message(message := replace(old, event=event, digest=new.digest, edited=new.edited))
        self._threads.add(message)

    def prefill(self, chat: ChatRequest, question: int) -> Said | None:
        """Returns the start of the reply, if the request gives one, as the model is to get it."""
        if chat.question == (last := chat.spoken[-1]):
            return None
        said = Said(chat.events[last], self.digest(chat, last))
        if (reply := self._threads.last_reply(question)) and reply.digest == said.digest:
            return Said(reply.event, reply.digest, reply.edited)
        return self._after_edits(said, question)

    def edited_history(self, chat: ChatRequest, ids: Alignment, prefill: Said | None) -> list[Message]:
        """Returns the request's messages with their edits, or the reply could bring the old text back."""
        history, messages = list(chat.history), self._journal.messages
        if prefill and prefill.edited:
            history[chat.spoken[-1]] = _edited(history[chat.spoken[-1]], prefill.event)
        before: int | None = None  # the journal's message before the one that was last looked at
        for index, known in reversed([*zip(chat.spoken, ids, strict=False)]):
            # An unknown message in the place of an edited one is that one in other words.
            if (number := before if known is None else known) is not None:
                stored, before = messages[number], messages[number].parent
                if stored.edited and stored.event.role == chat.events[index].role:
                    history[index] = _edited(history[index], stored.event)
        return history

    def _add_resent(self, said: Said, parent: int | None) -> int:
        """Adds a message of the client's history. One that takes the place of our reply is its rewording."""
        old = self._threads.last_reply(parent) if parent is not None else None
        if old and said.event.role == "assistant":
            is_edited = old.edited or self._is_unchecked(said.event, parent)
            is_settled = is_edited or old.event.conversation != self._journal.conversation
            self.replace_reply(old, Said(old.event if is_settled else said.event, said.digest, is_edited))
            return old.id
        added = self.add(self._after_edits(said, parent), parent)
        self._journal.add_step(Step("write", added))
        return added

    def _after_edits(self, said: Said, parent: int | None) -> Said:
        """A user may say the same again, so their words take an edit only at its place in a chat."""
        for twin in self._threads.edited_with(said.digest):
            if said.event.role != "user" or self._have_one_text(parent, twin.parent):
                return Said(
                    replace(said.event, text=twin.event.text, calls=twin.event.calls), said.digest, True
                )
        return said.deleted() if self._is_unchecked(said.event, parent) else said

    def _have_one_text(self, first: int | None, second: int | None) -> bool:
        messages = self._journal.messages
        return first is not None and second is not None and messages[first].digest == messages[second].digest

    def _is_unchecked(self, event: Event, parent: int | None) -> bool:
        """Whether it is an unseen reply to a message from before an edit, or the result of an edited call."""
        if parent is None or event.role == "user":
            return False
        messages = self._journal.messages
        if event.role == "assistant":
            return parent < self._journal.messages_at_edit or messages[parent].edited
        earlier = (messages[each] for each in chain([parent], self._threads.ancestors(parent)))
        return next((each.edited for each in earlier if each.event.role != "tool"), False)

    def _said(self, chat: ChatRequest, index: int) -> Said:
        """Dates it on the clock of the user's first time zone, or by its arrival if it names no time."""
        message, when = chat.history[index], chat.written_times[index]
        if media := len(media_of(message)):
            self._costs.add(parts_not_stored=media)
        if not names_time(message):
            when = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
        elif when and (offset := when.utcoffset()) is not None:
            when = local_time(when, self._journal.first_offset(offset))
        return Said(replace(chat.events[index], time=when), self.digest(chat, index))


def _edited(message: Message, event: Event) -> Message:
    if event.role == "assistant" and (message.get("tool_calls") or message.get("function_call")):
        kept: Message = {
            name: message[name] for name in ("role", "tool_calls", "function_call") if name in message
        }
        return map_text(kept, lambda _: DELETED, lambda _: "{}") | {"content": None}
    names = ("role", "tool_call_id", "name") if event.role == "tool" else ("role",)
    return {name: message[name] for name in names if name in message} | {"content": event.text or DELETED}
