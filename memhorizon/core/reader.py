"""The model that answers, at the level of text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from memhorizon.core.context import Context
from memhorizon.core.episode import Answer, Event
from memhorizon.core.footprint import Shared


@dataclass(frozen=True, slots=True)
class Prompt:
    """All that the reader is told of a question. The notes come just before the text."""

    notes: tuple[str, ...]
    text: str
    options: tuple[str, ...] = ()
    max_tokens: int = 32


class Session(Protocol):
    """One history, read under one context."""

    length: int  # tokens of history so far
    keys_attended: int  # the most keys any query has seen

    def observe(self, event: Event) -> None: ...

    def losses(self, events: Sequence[Event]) -> list[float | None]:
        """Observes the events and returns the loss of each of their tokens."""

    def answer(self, steps: Sequence[Event | Prompt]) -> list[Answer]:
        """Observes the events, and answers each prompt from the history before it. Prompts leave no trace."""

    def time_answer(self, prompt: Prompt) -> float | None:
        """Seconds to answer one prompt on its own."""

    def time_tokens(self, count: int) -> list[float]:
        """Seconds for each of up to `count` tokens, decoded one at a time."""

    def device_bytes(self) -> int:
        """The size of the state that the context keeps between tokens."""


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]:
        """Tokens of `text` in the middle of a stream."""

    def decode(self, tokens: Sequence[int]) -> str: ...


class Reader(Shared, ABC):
    tokenizer: Tokenizer
    device: str

    @abstractmethod
    def open(self, context: Context, window: int) -> Session: ...

    @abstractmethod
    def complete(self, prompt: str, max_tokens: int) -> str:
        """Continues a prompt outside any history, for a store."""
