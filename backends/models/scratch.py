"""The tokenizer and the engine for a network that was trained from scratch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from memhorizon.backends.engine.sequential import SequentialEngine
from memhorizon.backends.models.tokenizer import StreamTokenizer
from memhorizon.backends.networks.base import Network, State
from memhorizon.core.engine import Tokens
from memhorizon.core.errors import require
from memhorizon.core.process import heartbeat


class SymbolTokenizer(StreamTokenizer):
    """A tokenizer in which each word is one token."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self.prefix, self.end, self.timing_prompt = [], None, [0]
        self.ends = frozenset()
        self._symbols = symbols
        self._ids = {symbol: number for number, symbol in enumerate(symbols)}

    def encode(self, text: str) -> list[int]:
        unknown = set(words := text.split()) - self._ids.keys()
        require(not unknown, f"the network was not trained on {', '.join(sorted(unknown)[:3])}")
        return [self._ids[word] for word in words]

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(f" {self._symbols[token]}" for token in tokens)


@dataclass
class NetworkState:
    layers: list[State]
    length: int = 0

    def fork(self) -> Self:
        return replace(self)


class NetworkEngine(SequentialEngine[NetworkState]):
    model: Network

    def __init__(self, network: Network, chunk: int) -> None:
        self.model, self.chunk, self.max_length = network.eval(), chunk, None

    def start(self, window: int | None = None, sinks: int = 0) -> NetworkState:
        return NetworkState(self.model.start(1))

    def _log_probs(self, state: NetworkState, tokens: Tokens, last: int = 1) -> Tensor:
        chunks = []
        for ids in torch.tensor([tokens], device=self.model.embed.weight.device).split(self.chunk, 1):
            logits, state.layers = self.model(ids, state.layers)
            chunks.append(logits[0])
            heartbeat.beat()
            self.keys_attended = max(self.keys_attended, *(each.keys_attended for each in self.model.layers))
        state.length += len(tokens)
        return torch.cat(chunks)[-last:].log_softmax(-1)
