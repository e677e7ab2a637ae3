"""Finds the histories that are long enough, and draws them in an order that only their text decides."""

import functools
import hashlib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Event
from memhorizon.core.text.transcript import Transcript
from memhorizon.tasks.datasets.history import REPLY_ROLES, Conversation
from memhorizon.tasks.datasets.logs import LogHistory

_MESSAGE_CHARACTERS = 20  # what a message's role and separators are worth
_MEASURED_HISTORIES, _MEASURED_MESSAGES, _MEASURED_CHARACTERS = 32, 16, 4000
_JOINED_TURNS = 16  # the least that a joined history has of people's messages


class _Size(NamedTuple):
    characters: int
    turns: int  # messages by people
    number: int  # the history's place in the logs


class HistoryPool:
    """Keeps only the size of each history. Tokens are estimated, at the rate that a sample has."""

    def __init__(self, histories: Sequence[LogHistory], tokenizer: Tokenizer, seed: int) -> None:
        # A log may be one huge history, of which every excerpt is a stretch.
        self._load = functools.lru_cache(maxsize=1)(histories.__getitem__)
        sizes: dict[bytes, _Size] = {}
        for number in range(len(histories)):
            messages = [message for each in self._load(number).conversations for message in each.messages]
            digest = hashlib.sha256(str(seed).encode())
            for message in messages:
                digest.update(f"\0{message.role}\0{message.text}".encode(errors="replace"))
            sizes[digest.digest()] = _Size(
                sum(len(message.text) + _MESSAGE_CHARACTERS for message in messages),
                sum(message.role not in REPLY_ROLES for message in messages),
                number,
            )
        self.copies = len(histories) - len(sizes)
        self._sizes = [sizes[key] for key in sorted(sizes)]
        self._rate = self._tokens_per_character(tokenizer)

    def __len__(self) -> int:
        return len(self._sizes)

    def longest(self, *, joined: bool) -> int:
        lengths = [size.characters for size in self._sizes]
        return round(self._rate * (sum(lengths) if joined else max(lengths, default=0)))

    def estimate(self, event: Event) -> float:
        return self._rate * (len(event.text) + _MESSAGE_CHARACTERS)

    def long_enough(self, tokens: int, *, joined: bool) -> list[tuple[int, ...]]:
        """Returns the histories to use. Each is given by its number, or by those of the joined ones."""
        needed = tokens / self._rate
        if not joined:
            return [(size.number,) for size in self._sizes if size.characters >= needed and size.turns > 1]
        groups: list[tuple[int, ...]] = []
        group, characters, turns = list[int](), 0, 0
        for size in self._sizes:
            group.append(size.number)
            characters, turns = characters + size.characters, turns + size.turns
            is_alone = size.characters >= needed and size.turns > 1 and len(group) == 1
            if is_alone or (characters >= 2 * needed and turns >= _JOINED_TURNS):
                groups.append(tuple(group))
                group, characters, turns = [], 0, 0
        return [*groups, tuple(group)] if characters >= needed else groups

    def events(self, numbers: Sequence[int], limit: int, rng: random.Random | None = None) -> list[Event]:
        """Returns up to `limit` messages in a row, from a random place or else from the history's start.

        They do not have the ids of their users. Joined histories are put in time's order.
        """
        conversations = [each for number in numbers for each in self._load(number).conversations]
        if len(numbers) > 1 and all(each.time for each in conversations):
            conversations.sort(key=lambda each: each.time.timestamp() if each.time else 0)
        spare = sum(len(each.messages) for each in conversations) - limit
        return list(islice(_events(conversations, rng.randint(0, spare) if rng and spare > 0 else 0), limit))

    def _tokens_per_character(self, tokenizer: Tokenizer) -> float:
        tokens = characters = 0
        for size in self._sizes[:_MEASURED_HISTORIES]:
            transcript = Transcript()
            for event in self.events([size.number], _MEASURED_MESSAGES):
                start = Event(event.text[:_MEASURED_CHARACTERS], role=event.role, time=event.time)
                tokens += len(transcript.entry(start).tokens(tokenizer))
                characters += len(start.text) + _MESSAGE_CHARACTERS
        return max(1, tokens) / max(1, characters)


def main_speaker(events: Sequence[Event]) -> str:
    """Returns the role of the person who writes most messages."""
    roles = Counter(event.role for event in events if event.role and event.role not in REPLY_ROLES)
    return max(roles, key=roles.__getitem__, default="user")


def _events(conversations: Sequence[Conversation], start: int) -> Iterator[Event]:
    for number, conversation in enumerate(conversations):
        for message in islice(conversation.messages, start, None):
            time = message.time or conversation.time
            yield Event(message.text, "", message.role, time, number, message.calls, message.tool)
        start = max(0, start - len(conversation.messages))
