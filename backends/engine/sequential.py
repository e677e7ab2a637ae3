"""Engines that call a model's own forward method, one probe at a time."""

import copy
import inspect
import math
import sys
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

import torch
from torch import Tensor

from memhorizon.backends.engine.model.architecture import has_attention
from memhorizon.backends.engine.model.rope import RopeScaling
from memhorizon.core.engine import Engine, Probe, StateT, Tokens, check_finite
from memhorizon.core.errors import InputError, require


class SequentialEngine(Engine[StateT]):
    """An engine for any model that can give next-token log-probabilities from a state."""

    @abstractmethod
    def _log_probs(self, state: StateT, tokens: Tokens, last: int = 1) -> Tensor:
        """Adds `tokens` to the state, and returns [last, vocabulary] for the `last` of them."""

    @torch.inference_mode()
    def prefill(self, state: StateT, tokens: Tokens, targets: Tokens = ()) -> list[float]:
        losses: list[float] = []
        unscored = len(tokens) - len(targets)
        for start in range(0, len(tokens), self.chunk):
            part = tokens[start : start + self.chunk]
            if (scored := len(part) - max(0, unscored - start)) > 0:
                wanted = list(targets[len(losses) : len(losses) + scored])
                losses += (-self._log_probs(state, part, scored)[range(scored), wanted]).tolist()
            else:
                self._extend(state, part)
        return losses

    @torch.inference_mode()
    def score(self, state: StateT, tokens: Tokens, probes: Sequence[Probe]) -> list[list[float]]:
        done, scores = 0, []
        for probe in probes:
            self.prefill(state, tokens[done : len(tokens) - probe.from_end])
            done = len(tokens) - probe.from_end
            fork = self._fork_for(state, probe)
            first = latest = self._log_probs(fork, probe.prompt)[0]
            if probe.decoder:
                while generated := probe.decoder.step(latest):
                    latest = self._log_probs(fork, generated)[0]
                check_finite([float(latest.max())])
            scores.append([float(first[o[0]]) - self._loss_after_first(fork, o) for o in probe.options])
        self.prefill(state, tokens[done:])
        return scores

    @torch.inference_mode()
    def decode_one_token(self, state: StateT, tokens: Tokens) -> int:
        return int(self._log_probs(state, tokens).argmax())

    def _extend(self, state: StateT, tokens: Tokens) -> None:
        """Adds tokens whose predictions nobody needs."""
        self._log_probs(state, tokens)

    def _fork_for(self, state: StateT, probe: Probe) -> StateT:
        return state.fork()

    def _loss_after_first(self, state: StateT, option: Tokens) -> float:
        return sum(self.prefill(state.fork(), option[:-1], option[1:])) if len(option) > 1 else 0.0


@dataclass
class TransformersState:
    length: int = 0
    prompt_tokens: int = 0  # of a fixed prompt
    cache: Any = None  # the model's own: keys and values, recurrent states, or both
    cached: int = 0  # the length that the cache covers
    tokens: list[int] = field(default_factory=list)  # the latest, as far back as they may be read again
    counts_keys: bool = True  # False for a recurrent model under a window, which is metered by its bytes
    content: object = None  # in a bundle, the same object for states that have read the same tokens

    def fork(self) -> Self:
        return replace(self, cache=copy.deepcopy(self.cache), tokens=list(self.tokens))


class TransformersEngine(SequentialEngine[TransformersState]):
    """Runs any causal model with its own attention and cache. `limitation` says why it gets no other engine.

    Each prediction equals that of one pass over the tokens up to it, wherever the chunks end. The model's
    cache is used where it gives that, and otherwise the history is read again.
    """

    def __init__(self, model: Any, chunk: int, max_length: int | None, limitation: str) -> None:
        self.model: Any = model
        self._limitation = limitation
        self.empty_contents: dict[tuple[int | None, int], object] = defaultdict(object)  # by window and sinks
        self.chunk = chunk
        self.max_length = max_length
        self._arguments = inspect.signature(model.forward).parameters
        self._cache_name = "state" if "state" in self._arguments else "cache"  # the first is RWKV's
        self._rope = RopeScaling.of(model.config)
        # Mamba 2 layers clamp their time step in a chunk, but not in a step of one token.
        limits = {tuple(getattr(module, "time_step_limit", None) or ()) for module in model.modules()}
        self._steps_are_exact = limits <= {(), (0, math.inf)}
        self._scans_by_token = False
        self._has_cache, self._chunks_are_exact = self._inspect_cache()

    def start(self, window: int | None = None, sinks: int = 0) -> TransformersState:
        carries_state = self._chunks_are_exact and not has_attention(self.model.config)
        require(
            window is None or carries_state,
            f"the context drops cached keys, but {self._limitation}; use the context recompute or dense",
        )
        return TransformersState(counts_keys=window is None)

    def receptive_field(self, state: TransformersState) -> None:
        """Every view asks this first, so a context that brings a `KVCache` of its own is refused here."""
        if not isinstance(state, TransformersState):
            self.refuse_own_cache()

    @property
    def backbone(self) -> NoReturn:
        """A cache that moves keys is built from `StreamingEngine.backbone`, and so is refused sooner."""
        self.refuse_own_cache()

    def refuse_own_cache(self) -> NoReturn:
        raise InputError(f"the context has a KV cache of its own kind, but {self._limitation}; use another")

    def _fork_for(self, state: TransformersState, probe: Probe) -> TransformersState:
        fork = state.fork()
        fork.prompt_tokens = len(probe.fixed)
        return fork

    def _extend(self, state: TransformersState, tokens: Tokens) -> None:
        self._add(state, tokens)
        if self._chunks_are_exact:  # or else the next prediction reads them anyway
            self._read(state, 1)

    def _log_probs(self, state: TransformersState, tokens: Tokens, last: int = 1) -> Tensor:
        start, end, rows = state.length, state.length + len(tokens), []
        # One pass has one set of RoPE frequencies, so it ends where a prediction needs others.
        for stop in [*(n for n in range(end - last + 1, end) if self._rope.changes(n, n + 1)), end]:
            count = stop - max(state.length, end - last)
            self._add(state, tokens[state.length - start : stop - start])
            rows.append(self._read(state, count))
        return torch.cat(rows).float().log_softmax(dim=-1)

    def _add(self, state: TransformersState, tokens: Tokens) -> None:
        state.tokens += tokens
        state.length += len(tokens)
        if state.counts_keys:
            self.keys_attended = max(self.keys_attended, state.length - state.prompt_tokens)

    def _read(self, state: TransformersState, last: int) -> Tensor:
        """Reads the tokens that the cache lacks, and returns the [last, vocabulary] logits."""
        is_step = state.length - state.cached == 1
        if self._rope.changes(state.cached, state.length) or not (is_step or self._chunks_are_exact):
            state.cache, state.cached = None, 0
        if state.length >= (self._rope.dynamic_after or sys.maxsize):
            self._forward([0], None, 0)  # dynamic NTK keeps its longest pass's frequencies until a short one
        tokens = state.tokens[state.cached - state.length :]
        if is_step and state.cached and not self._steps_are_exact:
            # The token is read in a chunk with a dummy, and joins the cache together with the next one.
            return self._forward(tokens * 2, copy.deepcopy(state.cache), state.cached, 2)[0][:1]
        logits, cache = self._forward(tokens, state.cache, state.cached, last)
        if self._has_cache:
            state.cache, state.cached = cache, state.length
        if self._chunks_are_exact and self._rope.is_static:
            state.tokens.clear()
        return logits

    def _forward(
        self, tokens: Tokens, cache: Any, start: int, last: int = 1, positions: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        options: dict[str, Any] = {"logits_to_keep": last} if "logits_to_keep" in self._arguments else {}
        ids = torch.tensor([tokens], device=self.model.device)
        if cache is not None:
            options[self._cache_name] = cache
        if positions is None and _recurrent_states(cache):  # Bamba would start at 0 again
            positions = torch.arange(start, start + len(tokens), device=ids.device)
        if positions is not None and "position_ids" in self._arguments:
            options["position_ids"] = positions[None]
        if cache is not None and self._scans_by_token:
            cache.get_recurrent_states_to_keep = _all_states
        output = self.model(input_ids=ids, use_cache=True, **options)
        return output.logits[0, -last:], getattr(output, self._cache_name, None)

    @torch.inference_mode()
    def _inspect_cache(self) -> tuple[bool, bool]:
        """Returns whether the model gives a cache, and whether a chunk of tokens resumes from it.

        A layer that ignores its recurrent state is found by filling that with NaN, which needs no tolerance.
        Mamba 1's scan starts every chunk from zero, unless it is asked for the state after each token.
        """
        chunk = [self.model.get_input_embeddings().weight.shape[0] // 2] * 2  # an ordinary token
        _, cache = self._forward(chunk, None, 0)
        if cache is None:
            return False, False
        if states := _recurrent_states(cache):
            states[0].fill_(torch.nan)
        for by_token in (False, True):
            self._scans_by_token = by_token
            try:
                logits, _ = self._forward(chunk, copy.deepcopy(cache), len(chunk))
            except (AssertionError, IndexError, RuntimeError):  # a few models' caches serve only `generate`
                return False, False
            if not states or logits.isnan().any():
                return True, True
        self._scans_by_token = False
        return True, False


def _recurrent_states(cache: Any) -> list[Tensor]:
    layers = (getattr(layer, "recurrent_states", {}) for layer in getattr(cache, "layers", ()))
    return [state for states in layers for state in states.values() if state is not None]


def _all_states(_layer: int | None = None) -> int:
    return sys.maxsize
