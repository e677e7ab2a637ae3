"""One user's lasting memory: their turns go into the journal, and from there into the stores."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from memhorizon.backends.journal.folder import UserFile
from memhorizon.backends.journal.journal import Journal, Step
from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.backends.models.endpoint.chat.from_events import recent_events
from memhorizon.backends.models.endpoint.chat.messages import Message, map_text
from memhorizon.core.episode import Event, Note
from memhorizon.proxy.chat import ChatRequest
from memhorizon.proxy.lasting.matching import Alignment, Attempt, Threads, digest_of
from memhorizon.proxy.lasting.repeats import DELETED, Repeats
from memhorizon.proxy.lasting.stores import JournaledStores
from memhorizon.proxy.messages import count_media, names_time
from memhorizon.proxy.prompt import Prompt, PromptBuilder
from memhorizon.proxy.resources import Caller, SharedResources


@dataclass(frozen=True)
class Turn:
    """A question that is on disk, and whose reply is awaited."""

    prompt: Prompt
    question: StoredMessage
    first_new: int  # the first message that came with it
    revision: str  # the journal's


class UserMemory:
    """Only one thread uses it. After any error it must be closed, since it may be ahead of its file."""

    def __init__(self, shared: SharedResources, file: UserFile, scratch: Path) -> None:
        self._shared = shared
        self.journal = Journal(file, shared.system_key)
        self.stores = JournaledStores(shared, self.journal, scratch)
        self._threads = Threads(self.journal.messages, shared.started)
        # For the replies that are on their way: each edit, by the revision before it.
        self._edits: dict[str, Repeats] = {}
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
        sizes = len(journal.messages), len(journal.steps)
        digests = [digest_of(chat.events[index]) for index in chat.spoken if index <= chat.question]
        retried = self._threads.match_retry(digests, attempt, journal.conversation)
        ids = retried or self._add_new_messages(chat, digests, attempt)
        question = journal.messages[cast(int, ids[-1])]
        try:
            notes = self._notes_of_retry(question.id) if retried else None
            if notes is None:
                notes = self._read(question.id, self.caller(key), is_new=not retried)
            prompt = self._build_prompt(chat, ids, notes)
        except Exception:
            journal.truncate(*sizes)  # or a question that a store cannot take would fail every later turn
            journal.commit()
            raise
        journal.commit()
        return Turn(prompt, question, min(sizes[0], question.id), journal.revision)

    def withdraw_turn(self, turn: Turn) -> None:
        """Takes back what the upstream has refused, since it would refuse each later window that held it."""
        if not self._still_holds(turn.question):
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
        journal.commit()
        self._threads = Threads(journal.messages, self._shared.started)

    def end_turn(self, turn: Turn, reply: Event) -> None:
        """Puts the reply on disk. The stores get it with the next step, since a retry would replace it."""
        journal, question = self.journal, turn.question
        if not self._still_holds(question):
            return
        kept = self._without_edits_since(turn.revision, reply)
        digest, edited = digest_of(reply), kept != reply
        if old := self._threads.last_reply(question.id):
            new = replace(old, digest=digest, received=time.time())
            is_same = digest == old.digest  # and then it keeps any edit that it has had
            self._replace_reply(
                replace(new, edited=old.edited if is_same else edited), old.event if is_same else kept
            )
        elif self._threads.is_last_question(question.id):
            dated = replace(kept, time=question.event.time), digest
            journal.add_step(Step("write", self._add(dated, question.id, generated=True, edited=edited)))
        journal.commit()

    def commit_edit(self, repeats: Repeats) -> None:
        self._edits[self.journal.revision] = repeats.including_similar()
        self.journal.commit_deletion()

    def add_messages(self, chat: ChatRequest) -> None:
        """Writes messages that were exchanged elsewhere."""
        self.end_if_idle()
        parent = None
        for index in chat.spoken:
            parent = self._add(self._dated(chat, index), parent)
            self.journal.add_step(Step("write", parent))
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

    def _add_new_messages(self, chat: ChatRequest, digests: list[str], attempt: Attempt) -> Alignment:
        """Returns the ids up to the question, for which `_read` adds the steps."""
        ids = self._threads.match_history(digests[:-1], self.journal.conversation)
        for index in chat.spoken[len(ids) : len(digests) - 1]:
            parent = ids[-1] if ids else None
            ids.append(self._add_resent(self._dated(chat, index), parent))
        question = self._dated(chat, chat.question)
        return [*ids, self._add(question, ids[-1] if ids else None, request=attempt.request_hash(digests))]

    def _add_resent(self, dated: tuple[Event, str], parent: int | None) -> int:
        """Adds a message of the client's history. One that takes the place of our reply is its rewording."""
        (event, digest), is_deleted = dated, False
        if parent is not None and event.role == "assistant":
            if old := self._threads.last_reply(parent):
                is_settled = old.edited or old.event.conversation != self.journal.conversation
                self._replace_reply(replace(old, digest=digest), old.event if is_settled else event)
                return old.id
            # A reply that broke off was never seen here, and may repeat what has been deleted since.
            is_deleted = self.journal.messages[parent].edited
        event = replace(event, text="", calls=()) if is_deleted else event
        added = self._add((event, digest), parent, edited=is_deleted)
        self.journal.add_step(Step("write", added))
        return added

    def _build_prompt(self, chat: ChatRequest, ids: Alignment, notes: list[Note]) -> Prompt:
        id_at = dict(zip(chat.spoken, ids, strict=False))  # a prefill has none
        numbers = map(id_at.get, range(len(chat.events)))
        stored = [None if each is None else self.journal.messages[each] for each in numbers]
        history = [*map(_as_edited, chat.history, stored)]
        times = [each.event.time if each else None for each in stored]
        earlier = self._earlier_events(ids) if self._shared.context.remembers else []
        return self._prompts.build(replace(chat, history=history), notes, earlier, times)

    def _dated(self, chat: ChatRequest, index: int) -> tuple[Event, str]:
        """Returns a new message's event, with the time of its arrival if it names none, and its digest."""
        event, message = chat.events[index], chat.history[index]
        if media := count_media(message):
            self._shared.costs.add(parts_not_stored=media)
        now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
        return event if names_time(message) else replace(event, time=now), digest_of(event)

    def _add(self, dated: tuple[Event, str], parent: int | None, **more: Any) -> int:
        (event, digest), journal = dated, self.journal
        event = replace(event, id=str(len(journal.messages)), conversation=journal.conversation)
        message = StoredMessage(event, parent, digest, time.time(), **more)
        journal.put_message(message)
        self._threads.add(message)
        return message.id

    def _still_holds(self, message: StoredMessage) -> bool:
        """It does not after a refusal or an erasure, when its id may be another message's."""
        held = self.journal.messages[message.id : message.id + 1]
        return [(each.digest, each.received) for each in held] == [(message.digest, message.received)]

    def _without_edits_since(self, revision: str, reply: Event) -> Event:
        if revision == self.journal.revision:
            return reply
        if revision not in self._edits:  # the user was closed in between, so the old words are unknown
            return replace(reply, text="", calls=())
        for repeats in list(self._edits.values())[list(self._edits).index(revision) :]:
            reply = repeats.without(reply)
        return reply

    def _replace_reply(self, message: StoredMessage, reply: Event) -> None:
        event = replace(message.event, text=reply.text, calls=reply.calls)
        if event != message.event:
            self.stores.forget_from(self.journal.first_step_of(message.id))
        self.journal.put_message(replace(message, event=event))
        self._threads.add(message)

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
        left_out = self._threads.descendants(own[-1:]).union(own)
        if any(messages[each].generated for each in own):  # and not just a canned opening
            left_out |= self._threads.descendants(own)  # the branches that the client has left
        if None in ids:  # the request has them in other words
            left_out.update(self._threads.ancestors(own[-1]))
        events = (
            each.event for each in reversed(messages) if not each.is_deleted and each.id not in left_out
        )
        return recent_events(events, self._prompts.count, self._shared.window)


def _as_edited(message: Message, stored: StoredMessage | None) -> Message:
    """Puts an edit into a message that the client has resent, or the reply could bring the old text back."""
    if stored is None or not stored.edited:
        return message
    if stored.event.role == "assistant" and (message.get("tool_calls") or message.get("function_call")):
        kept: Message = {
            name: message[name] for name in ("role", "tool_calls", "function_call") if name in message
        }
        return map_text(kept, lambda _: DELETED, lambda _: "{}") | {"content": None}
    names = ("role", "tool_call_id", "name") if stored.event.role == "tool" else ("role",)
    return {name: message[name] for name in names if name in message} | {
        "content": stored.event.text or DELETED
    }
