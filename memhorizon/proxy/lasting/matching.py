"""Finds the messages of a request that the journal already has, since a client resends its history."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, cast

from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.core.episode import Event
from memhorizon.proxy.chat import ChatRequest
from memhorizon.proxy.lasting.repeats import unescaped
from memhorizon.proxy.messages import media_of

Alignment = list[int | None]  # for each of a request's first messages, its id in the journal, if it has one

_MAX_CANDIDATES = 32  # of the messages with one text, the newest
_MAX_TRIED = 8  # messages of a request that are tried as the last known one, once there is a match
_MAX_SKIPPED = 64  # messages in a row that a client may leave out, such as those of a tool loop
_DISTINCTIVE_CHARS = 20  # a shorter message, such as "OK.", proves nothing by itself


class Fingerprint(NamedTuple):
    """What tells one request from another."""

    content: str  # a hash that a retry has too
    instructions: str  # a hash of the system messages
    has_prefill: bool


@dataclass(frozen=True)
class Attempt:
    """What a request's headers say of whether it has been sent before."""

    idempotency_key: str | None = None
    is_retry: bool | None = None

    def fingerprint(self, chat: ChatRequest, digests: Sequence[str]) -> Fingerprint:
        media = [part for message in chat.history for part in media_of(message)]
        content = hash_of([*digests, self.idempotency_key or media])
        return Fingerprint(content, hash_of([content, *chat.instructions]), chat.prefill is not None)


def digest_of(event: Event, salt: str) -> str:
    """A client may space or escape a reply differently, or add a time to it, when it sends it back."""
    time = None if event.role == "assistant" else event.time
    return hash_of([salt, event.role, "".join(unescaped(event.text).split()), str(time)])


def hash_of(parts: Sequence[object]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class Threads:
    """The journal's messages, each linked to the one before it in a client's history."""

    def __init__(self, messages: list[StoredMessage], proxy_started: float) -> None:
        """`messages` is the journal's own list. Each that joins or changes it must be given to `add`."""
        self._messages, self._proxy_started = messages, proxy_started
        self.rebuild()

    def rebuild(self) -> None:
        self._by_digest: dict[str, list[int]] = defaultdict(list)
        self._by_request: dict[str | None, int] = {}
        self._children: dict[int | None, dict[int, None]] = defaultdict(dict)
        for message in self._messages:
            self.add(message)

    def add(self, message: StoredMessage) -> None:
        self._by_digest[message.digest].append(message.id)
        self._by_request[message.request] = message.id
        self._children[message.parent][message.id] = None

    def unlink(self, message: StoredMessage) -> None:
        del self._children[message.parent][message.id]

    def edited_with(self, digest: str) -> Iterator[StoredMessage]:
        """Yields the edited messages whose old text has this digest, newest first."""
        found = (self._messages[each] for each in reversed(self._by_digest.get(digest, ())))
        return (each for each in found if each.edited and each.digest == digest)

    def child_with(self, parent: int, digest: str) -> StoredMessage | None:
        children = (self._messages[child] for child in self._children.get(parent, ()))
        return next((each for each in children if each.digest == digest), None)

    def last_reply(self, question: int) -> StoredMessage | None:
        """Returns the upstream's reply to a message, unless a client has continued from it."""
        replies = (self._messages[child] for child in self._children.get(question, ()))
        return next((each for each in replies if self._is_last_reply(each)), None)

    def is_last_question(self, message: int) -> bool:
        """Returns whether nothing follows it but the upstream's reply, if there is one."""
        return all(self._is_last_reply(self._messages[child]) for child in self._children.get(message, ()))

    def is_continued(self, message: int) -> bool:
        return bool(self._children.get(message))

    def ancestors(self, message: int) -> Iterator[int]:
        """Yields the messages before it, nearest first."""
        while (parent := self._messages[message].parent) is not None:
            yield (message := parent)

    def descendants(self, roots: Sequence[int]) -> set[int]:
        found, waiting = set(roots), list(roots)
        while waiting:
            new = self._children.get(waiting.pop(), {}).keys() - found
            found |= new
            waiting += new
        return found

    def match_retry(
        self, digests: Sequence[str], request: Fingerprint, attempt: Attempt, conversation: int
    ) -> Alignment | None:
        """Returns the ids of a request that has come before, unless the user is saying the same again."""
        question = self._by_request.get(request.content)
        if question is None:
            return None
        ids = self._align(question, digests)
        if attempt.idempotency_key:
            return ids
        if self._messages[question].event.conversation != conversation or not self.is_last_question(question):
            return None
        if any(each is not None and self._messages[each].generated for each in ids):
            if not attempt.is_retry and self._on_newer_branch(ids, digests):
                return None
            return None if attempt.is_retry is False and self._window_has_moved(ids, digests) else ids
        # The same words under other instructions, such as to write a title, must not replace the answer.
        is_other_task = request.instructions != self._messages[question].instructions
        # Nor must a request that is marked as no retry, if it could just as well belong to another chat.
        is_ambiguous = attempt.is_retry is False and self._was_asked_before(self._messages[question])
        may_replace = attempt.is_retry or request.has_prefill or not (is_other_task or is_ambiguous)
        if not may_replace and self.last_reply(question):
            return None
        return ids if self._is_lone_retry(self._messages[question], attempt) else None

    def match_history(self, digests: Sequence[str], conversation: int) -> Alignment:
        """Returns the ids of a request's earlier messages, up to the last that is known."""
        ids = self._longest_match(digests, conversation)
        ends_in_result = ids and self._messages[cast(int, ids[-1])].event.role == "tool"
        return (self._on_newer_branch(ids, digests) if ends_in_result else None) or ids

    def _longest_match(self, digests: Sequence[str], conversation: int) -> Alignment:
        best: Alignment = []
        tries = _MAX_TRIED
        for length in range(len(digests), 0, -1):
            for candidate in reversed(self._by_digest.get(digests[length - 1], [])[-_MAX_CANDIDATES:]):
                ids = self._align(candidate, digests[:length])
                # Of two that match as many, the shorter takes fewer new messages for known ones.
                if (_matched(ids), -length) > (_matched(best), -len(best)) and self._is_credible(
                    ids, conversation
                ):
                    best = ids
                if best and None not in best:
                    return best
            if best and not (tries := tries - 1):
                break
        return best

    def _align(self, last: int, digests: Sequence[str]) -> Alignment:
        """Pairs the request's messages with `last` and its ancestors. Either side may lack some."""
        ids: Alignment = [last]
        for digest in reversed(digests[:-1]):
            nearby = islice(self.ancestors(last), _MAX_SKIPPED)
            found = next((each for each in nearby if self._messages[each].digest == digest), None)
            ids.append(found)
            last = last if found is None else found
        return ids[::-1]

    def _on_newer_branch(self, ids: Alignment, digests: Sequence[str]) -> Alignment | None:
        """Returns the history up to our last reply in it, if a newer branch ends with the same messages.

        A regenerated turn tends to make the same call and to get the same result, which is then no retry.
        """
        ours = [
            (at, each) for at, each in enumerate(ids) if each is not None and self._messages[each].generated
        ]
        if not ours:
            return None
        at, reply = ours[-1]
        newer = (each for each in self._by_digest[digests[at]] if each > cast(int, ids[-1]))
        for twin in sorted(newer, reverse=True)[:_MAX_CANDIDATES]:
            if self._is_last_reply(self._messages[twin]) and reply not in self.ancestors(twin):
                found = self._align(twin, digests[: at + 1])
                if _matched(found) >= _matched(ids[: at + 1]):
                    return found
        return None

    def _is_credible(self, ids: Alignment, conversation: int) -> bool:
        """Tells a resent history from the same words said again."""
        last = self._messages[next(each for each in reversed(ids) if each is not None)]
        is_current = last.event.conversation == conversation
        is_open_question = last.event.role != "assistant" and is_current and self.is_last_question(last.id)
        if None not in ids:  # the whole history, or a window of it; a canned greeting alone is neither
            is_telling = is_distinctive(last) or not self.is_continued(last.id)
            is_left_open = last.request and is_telling and self.is_last_question(last.id)
            # The client has stopped its first turn, as in a tool loop, and sends the next without a reply.
            is_lone_question = len(ids) == 1 and last.request and is_current
            was_stopped = is_lone_question and (is_distinctive(last) or not self._has_next_turn(last.id))
            return any(
                [len(ids) > 1, last.generated, last.edited, is_open_question, is_left_open, was_stopped]
            )
        # The client has put in a summary, or sends its earlier messages in other words.
        if _matched(ids) > 1:
            return last.generated or is_open_question
        follows_edit = last.parent is not None and self._messages[last.parent].edited
        return (is_current or follows_edit) and is_distinctive(last) and self._is_last_reply(last)

    def _was_asked_before(self, question: StoredMessage) -> bool:
        earlier = (self._messages[each] for each in self._by_digest[question.digest] if each < question.id)
        key = question.request, question.event.conversation
        return any((each.request, each.event.conversation) == key for each in earlier)

    def _has_next_turn(self, question: int) -> bool:
        return any(
            self._messages[each].event.role == "user" for each in self.descendants([question]) - {question}
        )

    def _window_has_moved(self, ids: Alignment, digests: Sequence[str]) -> bool:
        """Returns whether the request is a window of its chat that fits just as well after our last reply."""
        first, reply = ids[0], self.last_reply(cast(int, ids[-1]))
        if first is None or self._messages[first].parent is None or reply is None:
            return False
        return reply.digest == digests[-2] and None not in self._align(reply.id, digests[:-1])

    def _is_lone_retry(self, question: StoredMessage, attempt: Attempt) -> bool:
        """Judges a repeated request with none of our replies, such as "yes", which may well be said again."""
        reply = self.last_reply(question.id)
        if (reply or question).id < len(self._messages) - 1:  # others have come since, so it takes two signs
            return sum([bool(attempt.is_retry), reply is None, is_distinctive(question)]) >= 2
        if attempt.is_retry or reply is None or is_distinctive(question):
            return True
        if attempt.is_retry is None and reply.received < self._proxy_started:
            return True  # a kill may have kept the reply from the client
        before = self._messages[max(0, question.id - 1)]
        return not (before.generated and before.event.conversation == question.event.conversation)

    def _is_last_reply(self, message: StoredMessage) -> bool:
        return message.generated and not self.is_continued(message.id)


def is_distinctive(message: StoredMessage) -> bool:
    return message.edited or len(message.event.text) >= _DISTINCTIVE_CHARS


def _matched(ids: Alignment) -> int:
    return len(ids) - ids.count(None)
