"""The interface of a context, which decides what stays inside the model's attention."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from memhorizon.core.benchmark import Work
from memhorizon.core.engine import Engine, Probe, Tokens

# Only a "system" is ranked. A "reference" ignores the budget, and a "control" checks the benchmark.
Role: TypeAlias = Literal["system", "reference", "control"]
Segment: TypeAlias = tuple[Tokens, Sequence[Probe]]  # a part of the history, and the probes at its end


@dataclass(frozen=True)
class SlotContents:
    """The tokens that a context had in its slots at one point of the history."""

    positions: Sequence[int]
    tokens: Tokens
    recent: int  # how many of the latest tokens were still in the window


@dataclass(frozen=True)
class CacheShape:
    """The sizes of a model's KV cache."""

    POSITION_BYTES: ClassVar[int] = 8  # for each token

    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    item_bytes: int

    def bytes_for(self, tokens: int) -> int:
        """Returns the size of a plain cache of so many tokens, with room for its counters and options."""
        keys_and_values = 2 * self.layers * self.kv_heads * self.head_dim * self.item_bytes
        counters = 256 + 32 * self.layers
        return tokens * (keys_and_values + self.POSITION_BYTES) + counters


class View(ABC):
    """One history as a context shows it to the model. A loss or score that it cannot give is None."""

    @abstractmethod
    def append(self, tokens: Tokens) -> None:
        """Adds to the history. The prefill is put off until another method needs it."""

    @abstractmethod
    def losses(self, tokens: Tokens) -> list[float | None]:
        """Adds to the history, and returns each token's loss."""

    @abstractmethod
    def score(self, probes: Sequence[Probe]) -> list[list[float] | None]:
        """Returns each option's log-probability and runs each decoder, without changing the history."""

    def score_segments(self, segments: Sequence[Segment]) -> list[list[float] | None]:
        """Appends each segment's tokens and scores its probes. A subclass may batch them."""
        scores = []
        for tokens, probes in segments:
            self.append(tokens)
            scores += self.score(probes)
        return scores

    @abstractmethod
    def decode(self, prompt: Tokens) -> Iterator[int]:
        """Yields the greedy continuation of `prompt`, one pass a token, without changing the history."""

    def slot_contents(self, length: int) -> SlotContents | None:
        """Returns the slots, if any, that the last `score_segments` had after `length` tokens of history."""
        return None

    def external_bytes(self) -> int:
        """Returns the size of what it has offloaded, which is charged like a store."""
        return 0

    def flush(self) -> None:
        """Runs the prefill that `append` put off, so that it is not timed as part of a question."""
        return


class Context(ABC):
    """A rule for what the model attends to. Subclass it as a dataclass, whose fields are its options."""

    role: ClassVar[Role] = "system"
    evicts_keys: ClassVar[bool] = False  # needs a model whose attention can be replaced
    keeps_slots: ClassVar[bool] = False  # it has its own kind of KV cache, which must read every token
    quantizes: ClassVar[bool] = False  # its cache is coarse, so a rounding error can move a key a whole level
    traceable: ClassVar[bool] = True  # False if it keeps older tokens, and cannot say which the model sees
    plain_text: ClassVar[bool] = False  # it only truncates to `in_view`, so an endpoint can run it
    remembers: ClassVar[bool] = True  # False if answers never depend on the history

    @abstractmethod
    def open(self, engine: Engine[Any], window: int, prefix: Tokens = (), pinned: Tokens = ()) -> View:
        """Starts a history with `prefix`, the BOS tokens.

        Before it comes `pinned`, a fixed prompt that stays in view and takes no room in the window.
        """

    def reserved(self) -> int:
        """Returns how many of the first tokens are never evicted."""
        return 0

    def in_view(self, window: int) -> int | None:
        """Returns how many of the latest tokens the model sees, a question's included. None is all."""
        return window - self.reserved()

    def state_bytes(self, shape: CacheShape, window: int, question: int) -> int:
        """Returns the most that it holds at this window, with `question` tokens of a question and its answer.

        `fit_window` asks the contexts that have a window. The meter still measures what they really hold.
        """
        return shape.bytes_for(window)

    def check(self, window: int) -> None:
        """Raises InputError if the options do not fit the window."""
        return

    def model_tokens(self, work: Work, window: int) -> int:
        """Estimates how many tokens the model reads for `work`."""
        return work.stream_tokens + work.question_tokens
