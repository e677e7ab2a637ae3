"""Writes the messages of a client's history that the journal lacks, and applies edits to those it resends.

A client keeps the text from before an edit, and the journal keeps none of its words. So a late message
that must be checked for them counts as deleted, once the edit has left the `EditLog`.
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
from memhorizon.proxy.lasting.edit_log import EditLog
from memhorizon.proxy.lasting.matching import Alignment, RequestHashes, Threads, digest_of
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
    def __init__(
        self, journal: Journal, threads: Threads, stores: JournaledStores, edits: EditLog, costs: Costs
    ) -> None:
        self._journal, self._threads, self._stores, self._costs = journal, threads, stores, costs
        self._edits = edits

    def digest(self, chat: ChatRequest, index: int) -> str:
        return digest_of(replace(chat.events[index], time=chat.written_times[index]), self._journal.salt)

    def add_request(self, chat: ChatRequest, digests: list[str], request: RequestHashes) -> Alignment:
        """Returns the ids up to the question. The steps of a new question are left to the caller."""
        if ids := self._match_continued(chat, digests):
            return ids
        ids = self._threads.match_history(digests[:-1], self._journal.conversation)
        for index in chat.spoken[len(ids) : len(digests) - 1]:
            ids.append(self._add_resent(self._said(chat, index), ids[-1] if ids else None))
        parent = ids[-1] if ids else None
        question = self._after_edits(self._said(chat, chat.question), parent)
        return [*ids, self.add(question, parent, request=request.content, instructions=request.instructions)]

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
        if chat.prefill is None:
            return None
        said = Said(chat.events[chat.prefill], self.digest(chat, chat.prefill))
        if reply := self._threads.child_with(question, said.digest):
            return Said(reply.event, reply.digest, reply.edited)
        return self._after_edits(said, question)

    def edited_history(self, chat: ChatRequest, ids: Alignment, prefill: Said | None) -> list[Message]:
        """Returns the request's messages with their edits, or the reply could bring the old text back."""
        history, messages = list(chat.history), self._journal.messages
        if prefill and prefill.edited:
            history[chat.spoken[-1]] = _edited(history[chat.spoken[-1]], prefill.event)
        before: int | None = None  # the journal's message before the one that was last looked at
        for index, known in reversed([*zip(chat.spoken, ids, strict=False)]):
            if (number := before if known is None else known) is None:
                continue
            stored, before, sent = messages[number], messages[number].parent, chat.events[index]
            if stored.edited and stored.event.role == sent.role:
                # An unknown message in the place of an edited one may be that one in other words.
                checked = self._edits.without_edits_after(sent, number) if known is None else None
                if checked != sent:
                    history[index] = _edited(history[index], checked or stored.event)
        return history

    def _match_continued(self, chat: ChatRequest, digests: list[str]) -> Alignment | None:
        """Returns the ids of a known request that asks the model to go on with a reply, or after one."""
        conversation, count = self._journal.conversation, len(digests)
        if chat.prefill is not None:
            ids = self._threads.match_history([*digests, self.digest(chat, chat.prefill)], conversation)
            if len(ids) < count or (question := ids[count - 1]) is None:
                return None
            # An unknown prefill is a reply that broke off, or else the application's own for a new question.
            is_open = self._journal.messages[question].edited or not self._threads.is_continued(question)
            return ids[:count] if len(ids) > count or is_open else None
        if chat.events[chat.question].role != "assistant":
            return None
        ids = self._threads.match_history(digests, conversation)
        return ids if len(ids) == count else None

    def _add_resent(self, said: Said, parent: int | None) -> int:
        """Adds a message of the client's history. One that takes the place of our reply is its rewording."""
        old, said = (
            self._threads.last_reply(parent) if parent is not None else None,
            self._after_edits(said, parent),
        )
        if old and said.event.role == "assistant":
            is_edited = old.edited or said.edited
            is_settled = is_edited or old.event.conversation != self._journal.conversation
            self.replace_reply(old, Said(old.event if is_settled else said.event, said.digest, is_edited))
            return old.id
        added = self.add(said, parent)
        self._journal.add_step(Step("write", added))
        return added

    def _after_edits(self, said: Said, parent: int | None) -> Said:
        if parent is None:
            return said
        for old in self._threads.edited_with(said.digest):
            if self._is_at_place_of(old, parent):
                return Said(
                    replace(said.event, text=old.event.text, calls=old.event.calls), said.digest, True
                )
        if said.event.role == "user":
            return said
        # A reply or a result may repeat what was deleted after its question or its call.
        earlier = (self._journal.messages[each] for each in chain([parent], self._threads.ancestors(parent)))
        is_result = said.event.role == "tool"
        cause = next((each for each in earlier if not (is_result and each.event.role == "tool")), None)
        if cause is None or cause.id >= self._journal.messages_at_edit:
            return said
        if checked := self._edits.without_edits_after(said.event, cause.id):
            return Said(checked, said.digest, checked != said.event)
        return said if is_result and not cause.edited else said.deleted()

    def _is_at_place_of(self, old: StoredMessage, parent: int) -> bool:
        """The same words elsewhere are new, as are a user's first ones, even after a canned greeting."""
        if old.event.role != "user" or old.parent is None:
            return old.parent == parent
        before = self._journal.messages[old.parent]
        return before.parent is not None and before.digest == self._journal.messages[parent].digest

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
