"""The interface of a local model at the level of tokens, on which contexts are built."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, Protocol, Self, TypeAlias, TypeVar

from memhorizon.core.meter import Unmetered

if TYPE_CHECKING:
    from torch import Tensor, nn

Tokens: TypeAlias = Sequence[int]


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]:
        """Returns the tokens that `text` has in the middle of a stream."""

    def decode(self, tokens: Sequence[int]) -> str: ...


class Decoder(Protocol):
    """Chooses and collects the tokens of one generated answer."""

    def step(self, logits: "Tensor") -> Tokens:
        """Takes [vocabulary] logits and returns the next input tokens, or none when it is done."""


@dataclass(frozen=True, slots=True)
class Probe:
    """A prompt, with either continuations to score or a decoder. No prompt or option is empty."""

    prompt: tuple[int, ...]
    options: tuple[tuple[int, ...], ...] = ()
    from_end: int = 0  # it forks this many tokens before the end of those given to `Engine.score`
    fixed: range = range(0)  # where the fixed prompt lies in `prompt`; it takes no room in the window
    decoder: Decoder | None = None
    limit: int = 1  # the most tokens that the decoder generates

    @property
    def length(self) -> int:
        """The number of input tokens for the longest answer, whose last token is only predicted."""
        return len(self.prompt) + max(map(len, self.options), default=self.limit) - 1

    def with_prefix(self, tokens: Tokens, from_end: int = 0) -> Self:
        fixed = range(self.fixed.start + len(tokens), self.fixed.stop + len(tokens))
        return replace(self, prompt=(*tokens, *self.prompt), from_end=from_end, fixed=fixed)


class EngineState(Protocol):
    """What a model keeps of the tokens so far, such as a KV cache."""

    length: int

    def fork(self) -> Self:
        """Returns a state that can be extended without changing this one."""


StateT = TypeVar("StateT", bound=EngineState)


@dataclass(eq=False)
class Request(Generic[StateT]):
    """The arguments of `Engine.prefill` or `Engine.score`, and then its results."""

    state: StateT
    tokens: Tokens
    targets: Tokens = ()
    probes: Sequence[Probe] = ()
    keeps_state: bool = True  # False leaves the state as it was
    drafts: bool = False  # whether its one probe's decoder is likely to copy from the prompt
    losses: list[float] = field(default_factory=list)
    scores: list[list[float]] = field(default_factory=list)
    keys_attended: int = 0


class Engine(Unmetered, ABC, Generic[StateT]):
    """Runs prefill, scoring and decoding. Each method adds its `tokens` to the state that it is given."""

    model: "nn.Module"
    max_length: int | None  # the length that the model was trained on
    chunk: int  # the most tokens in one forward pass
    batch_keys: int = 0  # the most keys that the caches of one batch hold, if it runs batches
    keys_attended: int = 0  # the most keys any query has seen; the meter reads and resets it

    @abstractmethod
    def start(self, window: int | None = None, sinks: int = 0) -> StateT:
        """Returns an empty state that keeps every key, or `window` keys: the first `sinks` and the newest."""

    @abstractmethod
    def prefill(self, state: StateT, tokens: Tokens, targets: Tokens = ()) -> list[float]:
        """Returns the loss of each target. The targets follow the last `len(targets)` tokens, one each."""

    @abstractmethod
    def score(self, state: StateT, tokens: Tokens, probes: Sequence[Probe]) -> list[list[float]]:
        """Returns each option's log-probability, and runs each decoder to its end.

        The probes must be in stream order. They run on forks, so they leave no trace in the state.
        """

    @abstractmethod
    def decode_one_token(self, state: StateT, tokens: Tokens) -> int:
        """Returns the likeliest token after `tokens`."""

    def run(self, requests: Sequence[Request[StateT]]) -> None:
        """Gives each request its results. Only requests that keep no state may start from the same one."""
        for request in requests:
            state = request.state if request.keeps_state else request.state.fork()
            if request.probes:
                request.scores = self.score(state, request.tokens, request.probes)
            else:
                request.losses = self.prefill(state, request.tokens, request.targets)

    def generate(self, prompt: Tokens, decoder: Decoder, limit: int) -> None:
        """Runs a decoder of at most `limit` tokens on a prompt that has no history."""
        self.score(self.start(), prompt[:-1], [Probe(tuple(prompt[-1:]), decoder=decoder, limit=limit)])

    def receptive_field(self, state: StateT) -> int | None:
        """Returns how many of the latest tokens, besides the sinks, can affect the next one. None is all."""
        return None


def check_finite(values: Iterable[float]) -> None:
    if not all(map(math.isfinite, values)):
        raise FloatingPointError("the model's output is not finite; try a wider model.dtype")
