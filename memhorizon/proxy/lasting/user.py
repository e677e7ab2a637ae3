"""One user's lasting memory: their turns go into the journal, and from there into the stores."""

import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from memhorizon.backends.journal.folder import UserFile
from memhorizon.backends.journal.journal import Journal, Step
from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.backends.models.endpoint.chat.from_events import recent_events
from memhorizon.core.episode import Event, Note
from memhorizon.proxy.chat import ChatRequest
from memhorizon.proxy.lasting.edit_log import EditLog
from memhorizon.proxy.lasting.history import HistoryWriter, NewMessage
from memhorizon.proxy.lasting.matching import Alignment, Attempt, Threads, digest_of
from memhorizon.proxy.lasting.repeats import Repeats
from memhorizon.proxy.lasting.resent import edited_history
from memhorizon.proxy.lasting.stores import JournaledStores
from memhorizon.proxy.prompt import Prompt, PromptBuilder
from memhorizon.proxy.resources import Caller, SharedResources


@dataclass(frozen=True)
class Turn:
    """A question that is on disk, and whose reply is awaited."""

    prompt: Prompt
    question: StoredMessage
    first_new: int  # the first message that came with it
    prefill: NewMessage | None
    sent_prefill: str  # as the client has it
    edits: EditLog  # which this keeps alive if the user is closed meanwhile
    edits_before: int  # its length when the question came


class UserMemory:
    """Only one thread uses it. After any error it must be closed, since it may be ahead of its file."""

    def __init__(self, shared: SharedResources, file: UserFile, scratch: Path, edits: EditLog) -> None:
        self._shared, self._edits = shared, edits
        self.journal = Journal(file, shared.system_key)
        edits.open(self.journal.messages_at_edit)
        self.stores = JournaledStores(shared, self.journal, scratch)
        self._threads = Threads(self.journal.messages, shared.started)
        self._history = HistoryWriter(self.journal, self._threads, self.stores, edits, shared.costs)
        self._prompts = PromptBuilder(shared)
        self._key = ""  # the last that came with a request, for the stores' model calls

    def close(self) -> None:
        self.stores.close()
        self.journal.close()

    def caller(self, key: str | None = None) -> Caller:
        self._key = key or self._key
        return Caller(self.journal.model or "upstream", self._key)

    def begin_turn(self, chat: ChatRequest, key: str, attempt: Attempt) -> Turn:
        """Writes the request's new messages, and returns the prompt for it."""
        journal = self.journal
        journal.set_model(chat.body["model"])
        self.end_if_idle()
        messages_before, steps_before = len(journal.messages), len(journal.steps)
        digests = [self._history.digest(chat, index) for index in chat.spoken if index <= chat.question]
        request = attempt.fingerprint(chat, digests)
        retried = self._threads.match_retry(digests, request, attempt, journal.conversation)
        ids = retried or self._history.add_request(chat, digests, request)
        question = journal.messages[cast(int, ids[-1])]
        prefill, is_new = self._history.prefill(chat, question.id), question.id >= messages_before
        try:
            notes = None if is_new else self._notes_of_retry(question.id)
            if notes is None:
                notes = self._read(question.id, self.caller(key), is_new=is_new)
            prompt = self._build_prompt(chat, ids, notes, prefill)
        except Exception:
            # Or a question that a store cannot take would fail every later turn.
            journal.truncate(messages_before, steps_before)
            self._commit_withdrawal()
            raise
        journal.commit()
        return Turn(
            prompt,
            question,
            first_new=min(messages_before, question.id),
            prefill=prefill,
            sent_prefill="" if chat.prefill is None else chat.events[chat.prefill].text,
            edits=self._edits,
            edits_before=len(self._edits),
        )

    def withdraw_turn(self, turn: Turn) -> None:
        """Takes back what the upstream has refused, since it would refuse each later window that held it."""
        if turn.question.request is None or not self._still_holds(turn.question):
            return
        journal, withdrawn = self.journal, []
        for message in reversed(journal.messages[turn.first_new : turn.question.id + 1]):
            if self._threads.is_continued(message.id):  # by a reply, or by another request
                break
            self._threads.unlink(message)
            withdrawn.append(message)
        if not withdrawn:
            return
        step = journal.first_step_of(withdrawn[-1].id)
        self.stores.forget_from(step)
        if turn.question.id == len(journal.messages) - 1:
            journal.truncate(withdrawn[-1].id, step)
        else:  # they are emptied, so that later messages keep their ids
            for message in withdrawn:
                event = replace(message.event, text="", calls=())
                journal.put_message(StoredMessage(event, None, "", message.received, edited=True))
        self._commit_withdrawal()
        self._threads.rebuild()

    def end_turn(self, turn: Turn, reply: Event) -> None:
        """Puts the reply on disk. The stores get it with the next step, since a retry would replace it."""
        journal, question = self.journal, turn.question
        if not self._still_holds(question):
            return
        kept = _after_prefill(turn.prefill.event.text, reply) if turn.prefill else reply
        kept = turn.edits.apply(kept, start=turn.edits_before)
        whole = _after_prefill(turn.sent_prefill, reply)
        new = NewMessage(
            replace(kept, time=question.event.time), digest_of(whole, journal.salt), kept != whole
        )
        if old := self._threads.last_reply(question.id):
            if new.digest == old.digest:  # it keeps any edit that it has had
                new = NewMessage(old.event, old.digest, old.edited)
            self._history.replace_reply(replace(old, received=time.time()), new)
        elif self._threads.is_last_question(question.id):
            journal.add_step(Step("write", self._history.add(new, question.id, generated=True)))
        journal.commit()

    def commit_edit(self, repeats: Repeats) -> None:
        self._edits.add(len(self.journal.messages), repeats)
        self.journal.mark_edit()
        self.journal.commit_deletion()

    def add_messages(self, chat: ChatRequest) -> None:
        """Writes messages that were exchanged elsewhere."""
        self.end_if_idle()
        self._history.add_all(chat)
        self.journal.commit()

    def end_conversation(self) -> bool:
        """Returns False if there was none to end."""
        messages = self.journal.messages
        is_open = bool(messages) and messages[-1].event.conversation == self.journal.conversation
        if is_open:
            self.journal.add_step(Step("end"))
            self.journal.commit()
        return is_open

    def end_if_idle(self) -> bool:
        messages = self.journal.messages
        is_idle = bool(messages) and time.time() - messages[-1].received >= self._shared.idle_seconds
        return is_idle and self.end_conversation()

    def _build_prompt(
        self, chat: ChatRequest, ids: Alignment, notes: list[Note], prefill: NewMessage | None
    ) -> Prompt:
        id_at = dict(zip(chat.spoken, ids, strict=False))  # a prefill has none
        numbers = map(id_at.get, range(len(chat.events)))
        times = [None if each is None else self.journal.messages[each].event.time for each in numbers]
        earlier = self._earlier_events(ids) if self._shared.context.remembers else []
        edited = replace(chat, history=edited_history(chat, ids, prefill, self.journal, self._edits))
        return self._prompts.build(edited, notes, earlier, times)

    def _commit_withdrawal(self) -> None:
        self.journal.commit()
        with suppress(sqlite3.OperationalError):  # the client must get its own error, even beside a backup
            self.journal.commit_deletion()

    def _still_holds(self, message: StoredMessage) -> bool:
        """It does not after a refusal or an erasure, when its id may be another message's."""
        held = self.journal.messages[message.id : message.id + 1]
        return [(each.digest, each.received) for each in held] == [(message.digest, message.received)]

    def _notes_of_retry(self, question: int) -> list[Note] | None:
        """Returns the notes that the question got before, unless anything else has been written since."""
        own = self._threads.descendants([question])
        for number in reversed(range(len(self.journal.steps))):
            step = self.journal.steps[number]
            if step == Step("read", question):
                return self.journal.notes_of(number)
            if step.message not in {*own, None}:
                break
        return None

    def _read(self, question: int, caller: Caller, *, is_new: bool) -> list[Note]:
        """As in a run, the stores are read before the question is written to them."""
        read = self.journal.add_step(Step("read", question))
        if is_new:
            self.journal.add_step(Step("write", question))
        notes = self.stores.read(read, self.journal.messages[question].event, caller)
        self.journal.set_notes(read, notes)
        return notes

    def _earlier_events(self, ids: Alignment) -> list[Event]:
        """Returns the latest of the user's other messages, since a run's window spans conversations too."""
        messages, own = self.journal.messages, [each for each in ids if each is not None]
        # The branches that the client has left go too. Those of a canned opening are other chats.
        is_under_way = any(messages[each].generated for each in own)
        roots = [each for each in own if is_under_way or messages[each].request]
        left_out = self._threads.descendants([*roots, *own[-1:]]).union(own)
        if None in ids:  # the request has them in other words
            left_out.update(self._threads.ancestors(own[-1]))
        events = (
            each.event for each in reversed(messages) if not each.is_deleted and each.id not in left_out
        )
        return recent_events(events, self._prompts.count, self._shared.window)


def _after_prefill(prefill: str, reply: Event) -> Event:
    """Some servers return the prefill with its continuation, and others only the continuation."""
    return reply if reply.text.startswith(prefill) else replace(reply, text=prefill + reply.text)
