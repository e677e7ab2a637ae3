"""What MemGPT has in its window for one user: the core memory, and a FIFO queue of the latest messages."""

from collections.abc import Callable
from dataclasses import dataclass, field

from memhorizon.backends.stores.common.records import Record
from memhorizon.core.episode import Event


class ToolError(Exception):
    """Says why a call failed, in words for the memory model."""


@dataclass
class MainContext:
    core: list[Record] = field(default_factory=list)
    queue: list[tuple[Event, int]] = field(default_factory=list)  # each with its tokens
    warned: bool = False  # since the last flush

    @property
    def queued_tokens(self) -> int:
        return sum(tokens for _, tokens in self.queue)

    def evict(self, keep_tokens: float) -> list[Event]:
        """Removes and returns the oldest messages, until the rest fit in so many tokens."""
        left, count = self.queued_tokens, 0
        while left > keep_tokens:
            left -= self.queue[count][1]
            count += 1
        evicted, self.queue, self.warned = self.queue[:count], self.queue[count:], False
        return [event for event, _ in evicted]

    def find_line(self, text: str) -> int:
        for index, line in enumerate(self.core):
            if text in line.text:
                return index
        raise ToolError(f'core memory does not have "{text}"')

    def set_core(self, lines: list[Record], limit: int, count: Callable[[str], int]) -> None:
        if sum(count(line.text) for line in lines) > limit:
            raise ToolError("core memory is full; use the archive, or delete a line first")
        self.core = lines

    def forget(self, event_id: str) -> None:
        self.core = [line for line in self.core if not line.came_from(event_id)]
        self.queue = [pair for pair in self.queue if pair[0].id != event_id]
