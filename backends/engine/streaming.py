"""The streaming engine: chunked prefill, packed probes and batched decoding over a bounded KV cache."""

import math
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memhorizon.backends.engine.attention.forward_pass import ForwardPass, PackedPasses
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.model.backbone import Backbone
from memhorizon.backends.engine.probe_tree import ProbeTree, common_prefix_length, split_into_passes
from memhorizon.core.engine import Decoder, Engine, Probe, Tokens, check_finite

_BATCH_KEY_CHUNKS = 40  # a decoding batch grows until its caches hold this many chunks of keys
# The most logits computed at once. On a CPU, a larger tensor would be mmapped afresh, and page-fault.
_MAX_LOGITS = {"cpu": 7 * 2**20, "cuda": 2**27}
_MAX_NGRAM = 8  # that prompt lookup matches


class _Generation(NamedTuple):
    decoder: Decoder
    cache: KVCache
    hidden: Tensor  # [hidden], of its last token


class StreamingEngine(Engine[KVCache]):
    """Runs a model's own layers with our attention in them. It changes the model, so give it a copy."""

    def __init__(self, model: Any, chunk: int, max_length: int | None) -> None:
        self.backbone = Backbone(model)
        self.model = model
        self.chunk = chunk
        self.max_length = max_length
        self._logits = self.backbone.logits
        self._logit_rows = max(1, _MAX_LOGITS.get(model.device.type, 2**27) // self.backbone.vocabulary)

    def start(self, window: int | None = None, sinks: int = 0) -> KVCache:
        return KVCache(window, sinks)

    def receptive_field(self, state: KVCache) -> int | None:
        if state.window is None or type(state) is not KVCache:
            return None
        # Each layer carries a token's influence at most one window farther.
        return len(self.backbone.ropes) * (state.window - state.sinks - 1) + 1

    @torch.inference_mode()
    def prefill(self, state: KVCache, tokens: Tokens, targets: Tokens = ()) -> list[float]:
        losses: list[float] = []
        unscored = len(tokens) - len(targets)
        for hidden in self._append_chunks(state, tokens):
            scored = hidden[unscored:]
            unscored = max(0, unscored - len(hidden))
            for rows in scored.tensor_split(math.ceil(len(scored) / self._logit_rows)) if len(scored) else ():
                wanted = torch.tensor(targets[len(losses) : len(losses) + len(rows)], device=rows.device)
                losses += cross_entropy(self._logits(rows), wanted, reduction="none").tolist()
        return losses

    @torch.inference_mode()
    def score(self, state: KVCache, tokens: Tokens, probes: Sequence[Probe]) -> list[list[float]]:
        # Each generation holds its own copy of the keys, which limits the size of a batch.
        keys = min(state.window or sys.maxsize, state.length + len(tokens)) + self.chunk // 4
        batch_size = max(1, _BATCH_KEY_CHUNKS * self.chunk // max(1, keys))
        scores: list[list[float]] = []
        batch: list[_Generation] = []
        for trunk, packed in split_into_passes(tokens, probes, self.chunk, batch_size, state.max_append):
            tree = ProbeTree(trunk, packed)
            forward_pass = self._pass(state, tree)
            forks = [
                (probe.decoder, forward_pass.fork(rows[0][0]), rows[0][0])
                for probe, rows in zip(packed, tree.rows, strict=True)
                if probe.decoder
            ]
            hidden = self._forward(tree.tokens, [forward_pass])
            scores += self._score_options(hidden, tree, packed)
            batch += [_Generation(decoder, cache, hidden[row].clone()) for decoder, cache, row in forks]
            while len(batch) >= batch_size:
                batch = self._decode_step(batch)
        while batch:
            batch = self._decode_step(batch)
        return scores

    @torch.inference_mode()
    def generate(self, prompt: Tokens, decoder: Decoder, limit: int) -> None:
        """Decodes speculatively: each pass also verifies a draft, so the reply is still the greedy one."""
        cache, tokens = self.start(), list(prompt)
        last_chunk = (len(prompt) - 1) // self.chunk * self.chunk
        self.prefill(cache, prompt[:last_chunk])
        inputs = prompt[last_chunk:]
        while inputs:
            draft = draft_tokens(tokens, min(self.chunk, len(prompt) + limit - len(tokens)) - 1)
            logits = self._logits(self._append(cache, [*inputs, *draft])[len(inputs) - 1 :])
            for row, drafted in zip(logits, [*draft, None], strict=True):
                check_finite([float(row.max())])
                inputs = decoder.step(row)
                tokens += inputs
                if list(inputs) != [drafted]:
                    break
            cache.truncate(len(tokens) - len(inputs))

    @torch.inference_mode()
    def decode_one_token(self, state: KVCache, tokens: Tokens) -> int:
        (hidden,) = deque(self._append_chunks(state, tokens), maxlen=1)
        return int(self._logits(hidden[-1:]).argmax())

    def _append_chunks(self, cache: KVCache, tokens: Tokens) -> Iterator[Tensor]:
        """Adds the tokens in as many passes as they need, and yields each pass's [tokens, hidden]."""
        for trunk, _ in split_into_passes(tokens, (), self.chunk, 1, cache.max_append):
            yield self._append(cache, trunk)

    def _decode_step(self, batch: Sequence[_Generation]) -> list[_Generation]:
        """Advances every generation in one pass, and returns the unfinished ones."""
        logits = self._logits(torch.stack([generation.hidden for generation in batch]))
        check_finite(logits.max(dim=-1).values.tolist())
        decoders, passes = [], []
        tokens: list[int] = []
        for (decoder, cache, _), row in zip(batch, logits, strict=True):
            if inputs := decoder.step(row):
                decoders.append(decoder)
                passes.append(self._pass(cache, ProbeTree(inputs)))
                tokens += inputs
        if not passes:
            return []
        hidden = self._forward(tokens, passes)
        running = zip(decoders, passes, accumulate(each.trunk for each in passes), strict=True)
        return [_Generation(decoder, each.cache, hidden[end - 1]) for decoder, each, end in running]

    def _score_options(self, hidden: Tensor, tree: ProbeTree, probes: Sequence[Probe]) -> list[list[float]]:
        """Returns each option's log-probability, with logits only for the rows that predict an option."""
        scored = (rows for probe, rows in zip(probes, tree.rows, strict=True) if probe.options)
        if not (rows := [row for probe in scored for option in probe for row in option]):
            return [[] for _ in probes]
        targets = [token for probe in probes for option in probe.options for token in option]
        distinct, index = torch.tensor(rows, device=hidden.device).unique(return_inverse=True)
        log_probs = iter(self._logits(hidden[distinct]).log_softmax(dim=-1)[index, targets].tolist())
        return [[sum(next(log_probs) for _ in option) for option in probe.options] for probe in probes]

    def _pass(self, cache: KVCache, tree: ProbeTree) -> ForwardPass:
        return cast(ForwardPass, (cache.pass_class() or ForwardPass)(cache, tree))

    def _append(self, cache: KVCache, tokens: Tokens) -> Tensor:
        return self._forward(tokens, [self._pass(cache, ProbeTree(tokens))])

    def _forward(self, tokens: Tokens, passes: Sequence[ForwardPass]) -> Tensor:
        """Runs the passes' tokens through the layers together, and returns [tokens, hidden]."""
        packed = PackedPasses(passes)
        hidden = self.backbone.forward(tokens, packed.positions, packed)
        start = 0
        for each in passes:
            if each.trunk:
                trunk = slice(start, start + each.trunk)
                each.cache.after_pass(tokens[trunk], hidden[trunk], self._logits)
            start += len(each.positions)
            self.keys_attended = max(self.keys_attended, int(each.key_counts.max()))
        return hidden


def draft_tokens(tokens: Tokens, limit: int) -> list[int]:
    """Prompt lookup: returns what followed the longest earlier match of the last n-gram, up to 3n tokens.

    A model that keeps notes copies much of its prompt, and a few drafted tokens add little to a pass.
    """
    matches = [
        (common_prefix_length(reversed(tokens[max(0, end - _MAX_NGRAM) : end]), reversed(tokens)), end)
        for end in range(1, len(tokens))
        if tokens[end - 1] == tokens[-1]
    ]
    length, end = max(matches, default=(0, 0))
    following = tokens[end:]
    # A match that runs into the end is a loop, which goes on.
    return [following[index % len(following)] for index in range(min(limit, 3 * length))]
