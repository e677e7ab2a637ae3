"""The streaming engine: chunked prefill, packed probes and batched decoding over a bounded KV cache."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import torch

from memhorizon.backends.engine.attention.forward_pass import ForwardPass
from memhorizon.backends.engine.attention.packed_passes import PackedPasses
from memhorizon.backends.engine.batch.execution import BatchLimits, Execution
from memhorizon.backends.engine.batch.request_engine import RequestEngine
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.memory import least_free_memory
from memhorizon.backends.engine.model.backbone import Backbone
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.core.engine import Decoder, Probe, Request, Tokens

RunRequests: TypeAlias = Callable[[Sequence[Request[KVCache]]], None]
_CPU_BATCH_BYTES = 2**30


class StreamingEngine(RequestEngine[KVCache]):
    """Runs a model's own layers with our attention in them."""

    def __init__(self, model: Any, chunk: int, max_length: int | None, *, graphs: bool = False) -> None:
        self.backbone = Backbone(model, graphs=graphs)
        self.model = model
        self.chunk = chunk
        self.max_length = max_length
        self.batch_keys = _batch_bytes(model) // self._bytes_per_key()
        self._submit: RunRequests | None = None

    def submitting_to(self, submit: RunRequests) -> Self:
        """Returns an engine for one history, which leaves it to `submit` to run its requests."""
        own = copy.copy(self)
        own.keys_attended, own._submit = 0, submit
        return own

    @torch.inference_mode()
    def _bytes_per_key(self) -> int:
        """Keeps one key. The window overflows, so that every kernel is compiled before any timed call."""
        cache, tokens = self.start(window=2, sinks=1), [0, 0, 0]
        attention = PackedPasses([ForwardPass(cache, ProbeTree(tokens))])
        self.backbone.forward(tokens, attention.positions, attention)
        return sum(part.nbytes for pair in cache.layers.values() for part in pair)

    def start(self, window: int | None = None, sinks: int = 0) -> KVCache:
        return KVCache(window, sinks)

    def receptive_field(self, state: KVCache) -> int | None:
        if state.window is None or type(state) is not KVCache:
            return None
        # Each layer carries a token's influence at most one window farther.
        return len(self.backbone.ropes) * (state.window - state.sinks - 1) + 1

    def _complete(self, requests: Sequence[Request[KVCache]]) -> None:
        (self._submit or self.execute)(requests)

    @torch.inference_mode()
    def execute(self, requests: Sequence[Request[KVCache]]) -> None:
        """Runs requests now. Their common tokens are read once, and the rest share passes."""
        Execution(self.backbone, BatchLimits(self.chunk, self.batch_keys)).run(requests)

    def generate(self, prompt: Tokens, decoder: Decoder, limit: int) -> None:
        probe = Probe(tuple(prompt[-1:]), decoder=decoder, limit=limit)
        self.run([Request(self.start(), prompt[:-1], probes=[probe], keeps_state=False, drafts=True)])

    @torch.inference_mode()
    def decode_one_token(self, state: KVCache, tokens: Tokens) -> int:
        """It is for timing, so it never waits for a batch."""
        while True:
            size = min(self.chunk, state.max_append())
            chunk, tokens = tokens[:size], tokens[size:]
            attention = (state.pass_class() or ForwardPass)(state, ProbeTree(chunk))
            hidden = self.backbone.forward(chunk, attention.positions, PackedPasses([attention]))
            state.after_pass(chunk, hidden, self.backbone.logits)
            self.keys_attended = max(self.keys_attended, int(attention.key_counts.max()))
            if not tokens:
                return int(self.backbone.logits(hidden[-1:]).argmax())


def _batch_bytes(model: Any) -> int:
    """Returns the bytes of keys for a batch: on a GPU a quarter of the free memory, or a little less."""
    if (free := least_free_memory(model)) is None:
        return _CPU_BATCH_BYTES
    # A power of two, so that small changes in free memory seldom change the rounding of a result.
    return 1 << (free // 8).bit_length()
