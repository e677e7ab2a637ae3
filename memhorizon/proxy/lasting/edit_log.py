"""A user's recent edits, against which late text is checked. They hold deleted words, so none is stored."""

from memhorizon.core.episode import Event
from memhorizon.proxy.lasting.repeats import Repeats


class EditLog:
    """It lasts while the user is open, or a reply to them is on its way."""

    def __init__(self) -> None:
        self._edits: list[tuple[int, Repeats]] = []  # each with the number of messages at its time
        self._complete_from: int | None = None  # it has every edit that was made after this message came

    def __len__(self) -> int:
        return len(self._edits)

    def open(self, messages_at_edit: int) -> None:
        """Notes that a new log lacks the edits that the journal has had so far."""
        if self._complete_from is None:
            self._complete_from = messages_at_edit

    def clear(self) -> None:
        self._edits, self._complete_from = [], None

    def add(self, messages: int, repeats: Repeats) -> None:
        self._edits.append((messages, repeats.including_similar()))

    def apply(self, event: Event, *, start: int) -> Event:
        """Takes out the repeats of each edit from the index `start` on."""
        for _, repeats in self._edits[start:]:
            event = repeats.without(event)
        return event

    def apply_since(self, event: Event, message: int) -> Event | None:
        """Takes out the repeats of the edits since a message came, or returns None if some are unknown."""
        if self._complete_from is None or message < self._complete_from:
            return None
        return self.apply(event, start=sum(messages <= message for messages, _ in self._edits))
