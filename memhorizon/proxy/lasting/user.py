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
    question: int
    first_new: int  # the first message that came with it
    revision: str  # the journal's
    messages: tuple[StoredMessage, ...]  # the journal's, by which an edit in the meantime shows


class UserMemory:
    """Only one thread uses it. After any error it must be closed, since it may be ahead of its file."""

    def __init__(self, shared: SharedResources, file: UserFile, scratch: Path) -> None:
        self._shared = shared
        self.journal = Journal(file, shared.system_key)
        self.stores = JournaledStores(shared, self.journal, scratch)
        self._threads = Threads(self.journal.messages)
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
        digests = [digest_of(event) for event in chat.events[: chat.question + 1]]
        if journal.messages and journal.messages[-1].received < self._shared.started:
            attempt = replace(attempt, is_retry=True)  # a kill may have kept the last reply from the client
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
        first_new = min(sizes[0], question.id)
        return Turn(prompt, question.id, first_new, journal.revision, tuple(journal.messages))

    def withdraw_turn(self, turn: Turn) -> None:
        """Takes back what the upstream has refused, since it would refuse each later window that held it."""
        journal = self.journal
        if turn.revision == journal.revision and turn.question == len(journal.messages) - 1:
            step = journal.first_step_of(turn.first_new)
            self.stores.forget_from(step)
            journal.truncate(turn.first_new, step)
            journal.commit()
            self._threads = Threads(journal.messages)

    def end_turn(self, turn: Turn, reply: Event) -> None:
        """Puts the reply on disk. The stores get it with the next step, since a retry would replace it."""
        journal = self.journal
        question = turn.messages[turn.question]
        if (
            turn.question >= len(journal.messages)
            or journal.messages[question.id].received != question.received
        ):
            return  # the user has been erased
        kept = reply if turn.revision == journal.revision else self._edits_since(turn).without(reply)
        digest, edited = digest_of(reply), kept != reply
        if old := self._threads.last_reply(question.id):
            if digest != old.digest:
                self._replace_reply(replace(old, digest=digest, edited=edited), kept)
        elif self._threads.is_last_question(question.id):
            dated = replace(kept, time=question.event.time), digest
            journal.add_step(Step("write", self._add(dated, question.id, generated=True, edited=edited)))
        journal.commit()

    def add_messages(self, chat: ChatRequest) -> None:
        """Writes messages that were exchanged elsewhere."""
        self.end_if_idle()
        parent = None
        for index in range(len(chat.events)):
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
        if ids and len(ids) < chat.question and (reply := chat.events[len(ids)]).role == "assistant":
            ids += self._reword_reply(cast(int, ids[-1]), reply)
        for index in range(len(ids), chat.question):
            ids.append(self._add(self._dated(chat, index), ids[-1] if ids else None))
            self.journal.add_step(Step("write", ids[-1]))
        question = self._dated(chat, chat.question)
        return [*ids, self._add(question, ids[-1] if ids else None, request=attempt.request_hash(digests))]

    def _build_prompt(self, chat: ChatRequest, ids: Alignment, notes: list[Note]) -> Prompt:
        stored = [None if each is None else self.journal.messages[each] for each in ids]
        stored += [None] * (len(chat.events) - len(ids))  # for a prefill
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

    def _edits_since(self, turn: Turn) -> Repeats:
        pairs = [
            (old.event, new.event) for old, new in zip(turn.messages, self.journal.messages, strict=False)
        ]
        changed = [(old.text, new.text) for old, new in pairs if old != new]
        others = (new for old, new in pairs if old == new)
        return Repeats((old for old, _ in changed), (new for _, new in changed), others)

    def _reword_reply(self, question: int, reply: Event) -> list[int]:
        """Takes the client's wording of a question's last reply, unless that was edited. Returns any id."""
        old = self._threads.last_reply(question)
        if old is None or old.event.conversation != self.journal.conversation:
            return []
        if (digest := digest_of(reply)) != old.digest:
            self._replace_reply(replace(old, digest=digest), old.event if old.edited else reply)
        return [old.id]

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
