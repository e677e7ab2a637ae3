"""Finds the messages of a request that the journal already has, since a client resends its history."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence

from memhorizon.backends.journal.messages import StoredMessage
from memhorizon.core.episode import Event

_MAX_CANDIDATES = 1000  # of the messages with one text, the newest


def digest_of(event: Event) -> str:
    """A client may space a reply differently, or add a time to it, when it sends it back."""
    time = None if event.role == "assistant" else event.time
    said = json.dumps([event.role, "".join(event.text.split()), str(time)])
    return hashlib.sha256(said.encode()).hexdigest()[:16]


class Threads:
    """The journal's messages, linked as the clients' histories had them."""

    def __init__(self, messages: list[StoredMessage]) -> None:
        """`messages` is the journal's own list. Each that joins or changes it must be given to `add`."""
        self._messages = messages
        self._by_digest: dict[str, list[int]] = defaultdict(list)
        self._children: dict[int | None, dict[int, None]] = defaultdict(dict)
        for message in messages:
            self.add(message)

    def add(self, message: StoredMessage) -> None:
        self._by_digest[message.digest].append(message.id)
        self._children[message.parent][message.id] = None

    def last_reply(self, question: int) -> StoredMessage | None:
        """Returns the upstream's reply to a message, unless a client has continued from it."""
        replies = (self._messages[child] for child in self._children.get(question, ()))
        return next((each for each in replies if each.generated and not self._children.get(each.id)), None)

    def is_last_question(self, message: int) -> bool:
        return len(self._children.get(message, ())) == bool(self.last_reply(message))

    def descendants(self, roots: Sequence[int]) -> set[int]:
        found, waiting = set(roots), list(roots)
        while waiting:
            new = self._children.get(waiting.pop(), {}).keys() - found
            found |= new
            waiting += new
        return found

    def match(self, digests: Sequence[str], conversation: int) -> list[int | None]:
        """Returns the ids of a request's messages, up to the last that is known.

        One before those that match, such as a client's own summary, has None.
        """
        for last in reversed(range(len(digests))):
            candidates = reversed(self._by_digest.get(digests[last], [])[-_MAX_CANDIDATES:])
            best: list[int] = []
            for candidate in candidates:
                ids = self._walk_back(candidate, digests, last)
                if len(ids) > len(best) and self._is_same_thread(ids, last, len(digests), conversation):
                    best = ids
                if len(best) > last:
                    break
            if best:
                return [*[None] * (last + 1 - len(best)), *best]
        return []

    def _walk_back(self, start: int, digests: Sequence[str], last: int) -> list[int]:
        ids: list[int] = []
        at: int | None = start
        while at is not None and len(ids) <= last and self._messages[at].digest == digests[last - len(ids)]:
            ids.append(at)
            at = self._messages[at].parent
        return ids[::-1]

    def _is_same_thread(self, ids: list[int], last: int, length: int, conversation: int) -> bool:
        """Tells a resent history from the same words said again."""
        message, unmatched = self._messages[ids[-1]], last + 1 - len(ids)
        is_current = message.event.conversation == conversation
        is_long = len(ids) > 1 and unmatched <= 1
        if last == length - 1:  # the request would be a retry
            is_opening = not unmatched and message.parent is None and is_current
            return self.is_last_question(message.id) and (is_long or is_opening)
        if message.generated and not self._children.get(message.id):
            return is_current or len(ids) > 1 or not unmatched
        is_question = message.event.role != "assistant" and self.is_last_question(message.id)
        return (len(ids) > 1 and not unmatched) or (is_question and (is_long or not unmatched))
