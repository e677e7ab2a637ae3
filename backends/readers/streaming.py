"""The streaming engine: the model's own layers, with our attention in them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from memhorizon.backends.readers.attention import IMPLEMENTATION, Cache, Pass, rotation
from memhorizon.backends.readers.tree import Tree, grow, passes
from memhorizon.core.engine import Engine, Probe, Tokens


class StreamingEngine(Engine[Cache]):
    """Runs a model that `architecture.refusal` accepts. It takes the model over: give it a copy."""

    def __init__(self, model: Any, chunk: int, max_length: int | None) -> None:
        model.config._attn_implementation = IMPLEMENTATION
        body = model.base_model
        self.chunk = chunk
        self.max_length = max_length
        self._embed = model.get_input_embeddings()
        self._layers = body.layers
        self._norm = body.norm if hasattr(body, "norm") else body.final_layer_norm
        self._head = model.get_output_embeddings()
        self._frequencies = body.rotary_emb.inv_freq.cpu().double()
        self._rotary_scale = body.rotary_emb.attention_scaling

    def start(self, window: int | None = None, sinks: int = 0) -> Cache:
        return Cache(window, sinks)

    def reach(self, state: Cache) -> int | None:
        # Each layer carries a token's influence at most one band farther.
        return None if state.window is None else len(self._layers) * (state.window - state.sinks - 1) + 1

    @torch.inference_mode()
    def feed(self, state: Cache, tokens: Tokens, targets: Tokens = ()) -> list[float]:
        losses: list[float] = []
        unscored = len(tokens) - len(targets)
        for start in range(0, len(tokens), self.chunk):
            hidden = self._run(state, grow(tokens[start : start + self.chunk]))[max(0, unscored - start) :]
            if len(hidden):
                wanted = torch.tensor(targets[len(losses) : len(losses) + len(hidden)], device=hidden.device)
                losses += torch.nn.functional.cross_entropy(
                    self._logits(hidden), wanted, reduction="none"
                ).tolist()
        return losses

    @torch.inference_mode()
    def score(self, state: Cache, tokens: Tokens, probes: Sequence[Probe]) -> list[list[float]]:
        scores: list[list[float]] = []
        for trunk, batch in passes(tokens, probes, self.chunk):
            tree = grow(trunk, batch)
            hidden = self._run(state, tree)
            scores += self._score_tree(hidden, tree, batch) if batch else []
        return scores

    @torch.inference_mode()
    def next_token(self, state: Cache, tokens: Tokens) -> int:
        split = max(0, len(tokens) - 1) // self.chunk * self.chunk
        self.feed(state, tokens[:split])
        return int(self._logits(self._run(state, grow(tokens[split:]))[-1:]).argmax())

    def _score_tree(self, hidden: Tensor, tree: Tree, probes: Sequence[Probe]) -> list[list[float]]:
        rows = [row for probe in tree.rows for option in probe for row in option]
        targets = [token for probe in probes for option in probe.options for token in option]
        distinct, index = torch.tensor(rows, device=hidden.device).unique(return_inverse=True)
        values = iter(self._logits(hidden[distinct]).log_softmax(dim=-1)[index, targets].tolist())
        return [[sum(next(values) for _ in option) for option in probe.options] for probe in probes]

    def _run(self, cache: Cache, tree: Tree) -> Tensor:
        """The last layer's output, as [tokens, hidden]."""
        hidden: Tensor = self._embed(torch.tensor([tree.tokens], device=self._embed.weight.device))
        step = Pass(cache, tree, self._frequencies, like=hidden)
        cos, sin = (
            (part * self._rotary_scale).to(hidden)[None]
            for part in rotation(step.positions, self._frequencies)
        )
        for layer in self._layers:
            hidden = layer(hidden, attention_mask=None, position_embeddings=(cos, sin), stream_pass=step)
        step.finish()
        self.keys_attended = max(self.keys_attended, step.keys_attended)
        return hidden[0]

    def _logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self._head(self._norm(hidden))
        return logits.float()
