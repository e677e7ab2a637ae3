"""Writes the messages of a client's history that the journal lacks.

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
from memhorizon.core.episode import Event
from memhorizon.proxy.chat import ChatRequest, local_time
from memhorizon.proxy.costs import Costs
from memhorizon.proxy.lasting.edit_log import EditLog
from memhorizon.proxy.lasting.matching import Alignment, Fingerprint, Threads, digest_of
from memhorizon.proxy.lasting.stores import JournaledStores
from memhorizon.proxy.messages import media_of, names_time


class NewMessage(NamedTuple):
    """A message that is about to be written."""

    event: Event
    digest: str  # of the text that the client has
    edited: bool = False  # whether the event differs from that text

    def deleted(self) -> "NewMessage":
        return NewMessage(replace(self.event, text="", calls=()), self.digest, edited=True)


class HistoryWriter:
    def __init__(
        self, journal: Journal, threads: Threads, stores: JournaledStores, edits: EditLog, costs: Costs
    ) -> None:
        self._journal, self._threads, self._stores, self._costs = journal, threads, stores, costs
        self._edits = edits

    def digest(self, chat: ChatRequest, index: int) -> str:
        return digest_of(replace(chat.events[index], time=chat.written_times[index]), self._journal.salt)

    def add_request(self, chat: ChatRequest, digests: list[str], request: Fingerprint) -> Alignment:
        """Returns the ids up to the question. The steps of a new question are left to the caller."""
        if ids := self._match_continued(chat, digests):
            return ids
        ids = self._threads.match_history(digests[:-1], self._journal.conversation)
        for index in chat.spoken[len(ids) : len(digests) - 1]:
            ids.append(self._add_resent(self._new_message(chat, index), ids[-1] if ids else None))
        parent = ids[-1] if ids else None
        question = self._after_edits(self._new_message(chat, chat.question), parent)
        return [*ids, self.add(question, parent, request=request.content, instructions=request.instructions)]

    def add_all(self, chat: ChatRequest) -> None:
        parent = None
        for index in chat.spoken:
            parent = self.add(self._new_message(chat, index), parent)
            self._journal.add_step(Step("write", parent))

    def add(self, new: NewMessage, parent: int | None, **more: Any) -> int:
        journal = self._journal
        event = replace(new.event, id=str(len(journal.messages)), conversation=journal.conversation)
        message = StoredMessage(event, parent, new.digest, time.time(), edited=new.edited, **more)
        journal.put_message(message)
        self._threads.add(message)
        return message.id

    def replace_reply(self, old: StoredMessage, new: NewMessage) -> None:
        event = replace(old.event, text=new.event.text, calls=new.event.calls)
        if event != old.event:
            self._stores.forget_from(self._journal.first_step_of(old.id))
        self._journal.put_message(message := replace(old, event=event, digest=new.digest, edited=new.edited))
        self._threads.add(message)

    def prefill(self, chat: ChatRequest, question: int) -> NewMessage | None:
        """Returns the start of the reply, if the request gives one, as the model is to get it."""
        if chat.prefill is None:
            return None
        new = NewMessage(chat.events[chat.prefill], self.digest(chat, chat.prefill))
        if reply := self._threads.child_with(question, new.digest):
            return NewMessage(reply.event, reply.digest, reply.edited)
        return self._after_edits(new, question)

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

    def _add_resent(self, new: NewMessage, parent: int | None) -> int:
        """Adds a message of the client's history. One that takes the place of our reply is its rewording."""
        old = self._threads.last_reply(parent) if parent is not None else None
        new = self._after_edits(new, parent)
        if old and new.event.role == "assistant":
            is_edited = old.edited or new.edited
            is_settled = is_edited or old.event.conversation != self._journal.conversation
            self.replace_reply(old, NewMessage(old.event if is_settled else new.event, new.digest, is_edited))
            return old.id
        added = self.add(new, parent)
        self._journal.add_step(Step("write", added))
        return added

    def _after_edits(self, new: NewMessage, parent: int | None) -> NewMessage:
        if parent is None:
            return new
        for old in self._threads.edited_with(new.digest):
            if self._is_at_place_of(old, parent):
                return NewMessage(
                    replace(new.event, text=old.event.text, calls=old.event.calls), new.digest, True
                )
        if new.event.role == "user":
            return new
        # A reply or a result may repeat what was deleted after its question or its call.
        earlier = (self._journal.messages[each] for each in chain([parent], self._threads.ancestors(parent)))
        is_result = new.event.role == "tool"
        cause = next((each for each in earlier if not (is_result and each.event.role == "tool")), None)
        if cause is None or cause.id >= self._journal.messages_at_edit:
            return new
        if checked := self._edits.apply_since(new.event, cause.id):
            return NewMessage(checked, new.digest, checked != new.event)
        return new if is_result and not cause.edited else new.deleted()

    def _is_at_place_of(self, old: StoredMessage, parent: int) -> bool:
        """The same words elsewhere are new, as are a user's first ones, even after a canned greeting."""
        if old.event.role != "user" or old.parent is None:
            return old.parent == parent
        before = self._journal.messages[old.parent]
        return before.parent is not None and before.digest == self._journal.messages[parent].digest

    def _new_message(self, chat: ChatRequest, index: int) -> NewMessage:
        """Dates it on the clock of the user's first time zone, or by its arrival if it names no time."""
        message, when = chat.history[index], chat.written_times[index]
        if media := len(media_of(message)):
            self._costs.add(parts_not_stored=media)
        if not names_time(message):
            when = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
        elif when and (offset := when.utcoffset()) is not None:
            when = local_time(when, self._journal.first_offset(offset))
        return NewMessage(replace(chat.events[index], time=when), self.digest(chat, index))
