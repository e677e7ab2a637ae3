"""A bounded KV cache for models whose probes cannot be packed into one pass.

Those are hybrids, whose recurrent layers read tokens strictly in order, and models whose RoPE changes past
some length. Their attention layers use our `KVCache`, and all other layers transformers' own cache.
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from transformers import DynamicCache

from memhorizon.backends.engine.attention.forward_pass import ForwardPass
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.model.inspection import UnsupportedModelError, find_layers
from memhorizon.backends.engine.model.interface import attention_function, with_rope
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.backends.engine.sequential import TransformersEngine, TransformersState
from memhorizon.core.engine import Probe, Tokens
from memhorizon.core.errors import require


class _RecurrentCache(DynamicCache):
    """transformers' cache without the keys and values."""

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return key_states, value_states


@dataclass(kw_only=True)
class HybridState(TransformersState):
    kv: KVCache
    fixed: range = range(0)  # the positions of a probe's fixed prompt

    def fork(self) -> Self:
        fork = super().fork()
        fork.kv = self.kv.fork()
        return fork


class HybridEngine(TransformersEngine):
    """Adds windows to the stock engine, which still runs every state that has none."""

    def __init__(self, model: Any, chunk: int, max_length: int | None, limitation: str) -> None:
        super().__init__(model, chunk, max_length, limitation)
        if not self._chunks_are_exact:
            raise UnsupportedModelError("its layers cannot resume from their cache")
        self._layers = find_layers(model)

    def start(self, window: int | None = None, sinks: int = 0) -> TransformersState:
        if window is None:
            return super().start()
        self._check_span(window)
        return HybridState(cache=_RecurrentCache(config=self.model.config), kv=KVCache(window, sinks))

    def _fork_for(self, state: TransformersState, probe: Probe) -> TransformersState:
        fork = super()._fork_for(state, probe)
        if isinstance(fork, HybridState):
            self._check_span(min((fork.kv.window or 0) + len(probe.fixed), fork.length + probe.length))
            fork.fixed = range(fork.length + probe.fixed.start, fork.length + probe.fixed.stop)
        return fork

    def _check_span(self, tokens: int) -> None:
        limit = self._rope.static_length or tokens
        require(
            tokens <= limit,
            f"the window and the fixed prompt take {tokens:,} tokens, and past {limit:,} this model's RoPE "
            "changes, so cached keys would go stale; lower window",
        )

    def _log_probs(self, state: TransformersState, tokens: Tokens, last: int = 1) -> Tensor:
        if not isinstance(state, HybridState):
            return super()._log_probs(state, tokens, last)
        state.tokens += tokens
        state.length += len(tokens)
        if len(state.tokens) == 1 and state.kv.length and not self._steps_are_exact:
            # The token is read in a chunk with a dummy, and joins the state together with the next one.
            logits = self._pass(state.fork(), state.tokens, last=1, dummies=1)
        else:
            logits = self._pass(state, state.tokens, last)
            state.tokens.clear()
        return logits.float().log_softmax(dim=-1)

    def _extend(self, state: TransformersState, tokens: Tokens) -> None:
        if isinstance(state, HybridState):
            self._log_probs(state, tokens)
        else:
            super()._extend(state, tokens)

    def _pass(self, state: HybridState, tokens: Tokens, last: int, dummies: int = 0) -> Tensor:
        """Adds the tokens to both caches, and returns the [last, vocabulary] logits."""
        ids, start = (*tokens, *tokens[:dummies]), state.kv.length
        fixed = range(max(0, state.fixed.start - start), min(len(ids), state.fixed.stop - start))
        if fixed:  # only a probe's tokens can widen the window
            forward_pass = ForwardPass(state.kv, ProbeTree((), [Probe(ids, fixed=fixed)]))
            state.kv = forward_pass.fork(len(ids) - 1)
        else:
            forward_pass = ForwardPass(state.kv, ProbeTree(ids))
        self.keys_attended = max(self.keys_attended, int(forward_pass.key_counts[: len(tokens)].max()))
        zeros = torch.zeros(len(ids), dtype=torch.long, device=self.model.device)
        with attention_function(self.model, with_rope(self._layers, forward_pass.positions, forward_pass)):
            return self._forward(ids, state.cache, start, last + dummies, zeros)[0][:last]
