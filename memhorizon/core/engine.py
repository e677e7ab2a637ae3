"""A local model at the level of tokens: what a context is built on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeAlias, TypeVar

from memhorizon.core.footprint import Shared

Tokens: TypeAlias = Sequence[int]


@dataclass(frozen=True, slots=True)
class Probe:
    """A prompt and the continuations to score after it. None of them is empty."""

    prompt: tuple[int, ...]
    options: tuple[tuple[int, ...], ...]
    back: int = 0  # it branches off this many tokens before the end of those that are fed with it

    @property
    def length(self) -> int:
        """The tokens that the model reads for the longest option, whose last token it only predicts."""
        return len(self.prompt) + max(map(len, self.options)) - 1


class State(Protocol):
    """What the model keeps of the tokens fed so far."""

    length: int

    def fork(self) -> Self:
        """A state that can be fed without changing this one."""


StateT = TypeVar("StateT", bound=State)


class Engine(Shared, ABC, Generic[StateT]):
    max_length: int | None  # the length that the model was trained on
    keys_attended: int = 0  # the most keys any query has seen; the meter reads and resets it

    @abstractmethod
    def start(self, window: int | None = None, sinks: int = 0) -> StateT:
        """An empty state that keeps every key, or the first `sinks` and the newest up to `window` in all."""

    @abstractmethod
    def reach(self, state: StateT) -> int | None:
        """How many of the latest tokens can influence the next one, apart from the sinks. None for all."""

    @abstractmethod
    def feed(self, state: StateT, tokens: Tokens, targets: Tokens = ()) -> list[float]:
        """Adds `tokens` to the state, and returns the loss of each target.

        The targets are what follows each of the last `len(targets)` tokens.
        """

    @abstractmethod
    def score(self, state: StateT, tokens: Tokens, probes: Sequence[Probe]) -> list[list[float]]:
        """Adds `tokens` to the state, and gives each option's log-probability.

        The probes come in the order of their places, and leave no trace.
        """

    @abstractmethod
    def next_token(self, state: StateT, tokens: Tokens) -> int:
        """Adds `tokens` to the state, and returns the likeliest token after them."""
