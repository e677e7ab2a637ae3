"""Memory outside the model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Self

from memhorizon.core.episode import Event
from memhorizon.core.footprint import Shared

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, slots=True)
class Query:
    """What a store learns of a question. The options are left out: matching on them is not recall."""

    text: str
    time: datetime | None = None


@dataclass(frozen=True, slots=True)
class Note:
    """Text for the reader, with the ids of the events behind it."""

    text: str
    sources: tuple[str, ...] = ()


class Services(Shared, ABC):
    """What the harness lends to a store, and meters."""

    @abstractmethod
    def count(self, text: str) -> int:
        """The tokens that a note with this text takes from `max_tokens`."""

    @abstractmethod
    def embed(self, model: str, texts: Sequence[str]) -> "Tensor":
        """A unit vector for each text, as [texts, dimensions] on the CPU."""

    @abstractmethod
    def complete(self, prompt: str, max_tokens: int) -> str:
        """The reader's continuation of `prompt`, paid from `write_tokens` or `read_model_tokens`."""


class Store(ABC):
    """Subclass this as a dataclass: its `init` fields are its options. Each history gets a new instance."""

    def open(self, services: Services) -> None:
        """Called once, before the first write."""
        self.services = services

    @abstractmethod
    def write(self, event: Event) -> None:
        """Takes each event as it arrives."""

    @abstractmethod
    def read(self, query: Query, max_tokens: int) -> list[Note]:
        """Notes for a question, in the order to show them. What passes `max_tokens` is cut from the end."""

    def fork(self) -> Self:
        """A copy for one probe to read, so that asking cannot rehearse a memory.

        A store whose reads change nothing may return itself, which is quicker. One that holds what cannot
        be copied, such as a connection, is read as it is, and its reads must then change nothing.
        """
        try:
            return copy.deepcopy(self)
        except TypeError:
            return self

    def flush(self) -> None:
        """Finishes work put off by `write`. Called before reads and size checks, and charged as writing."""
        return

    def end_conversation(self) -> None:
        return

    def contents(self) -> Iterable[Note] | None:
        """All that it holds now. It tells evidence that was not stored from what was not retrieved."""
        return None

    def rank(self, query: Query, count: int) -> Sequence[str] | None:
        """The ids of the `count` events that best match the query, best first, for retrieval metrics."""
        return None

    def size(self) -> int:
        """Bytes kept where the meter cannot see them: in files, or in another process."""
        return 0

    def embedding_models(self) -> Sequence[str]:
        """The models that it will pass to `Services.embed`, so that the plan can check and pin them."""
        return ()
