"""Piecewise CUDA graphs, for passes so short that launching their kernels takes longer than running them.

All that lies between one layer's attention and the next one's is a graph. Attention stays outside, since its
keys move and grow. A pass is padded to the next captured size, and no step here mixes rows.
"""

import functools
from bisect import bisect_left
from collections.abc import Sequence

import torch
from torch import Tensor

from memhorizon.backends.engine.model.gpu_fusion import GpuLayer
from memhorizon.backends.engine.model.layer import Attention

_SIZES = (1, 2, 4, 8, 16, 32, 64, 96, 128, 192, 256)  # tokens


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all models, since cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


class GraphedLayers:
    """The graphs hold the weights' addresses, so the model must not move. Only one pass may run at once."""

    @torch.inference_mode()
    def __init__(self, layers: Sequence[GpuLayer], embeddings: Tensor, head_dim: int) -> None:
        self._layers = layers
        self._hidden = embeddings.new_zeros(_SIZES[-1], embeddings.shape[1])
        self._cos, self._sin = embeddings.new_zeros(2, _SIZES[-1], head_dim)
        self._projections = layers[0].before_attention(self._hidden, self._cos, self._sin)
        self._attended = torch.zeros_like(self._projections[0])
        stream, pool = _capture_stream(embeddings.device), torch.cuda.graph_pool_handle()
        torch.cuda.synchronize(embeddings.device)
        with torch.cuda.stream(stream):
            self._graphs = {size: self._capture(size, pool) for size in reversed(_SIZES)}
        stream.synchronize()

    def fits(self, tokens: int) -> bool:
        return tokens <= _SIZES[-1] and not any(layer.skips_hooks for layer in self._layers)

    def __call__(self, hidden: Tensor, cos: Tensor, sin: Tensor, attention: Attention) -> Tensor:
        """Runs every layer on [1, tokens, hidden]."""
        tokens = hidden.shape[1]
        first, *graphs = self._graphs[_SIZES[bisect_left(_SIZES, tokens)]]
        query, key, value = (part[None, :tokens].transpose(1, 2) for part in self._projections)
        attended = self._attended[None, :tokens]
        with torch.cuda.device_of(hidden):
            for buffer, given in ((self._hidden, hidden), (self._cos, cos), (self._sin, sin)):
                buffer[:tokens] = given[0]
            first.replay()
            for layer, graph in zip(self._layers, graphs, strict=True):
                attended.copy_(attention.attend(layer.options, query, key, value))
                graph.replay()
            return self._hidden[None, :tokens].clone()

    def _capture(self, size: int, pool: "torch.cuda._POOL_HANDLE") -> list[torch.cuda.CUDAGraph]:
        for index in (0, 1):  # compiles the kernels and gives cuBLAS its workspace, which no capture may do
            self._run_piece(index, size)
        graphs = [torch.cuda.CUDAGraph() for _ in range(len(self._layers) + 1)]
        for index, graph in enumerate(graphs):
            # Not `torch.cuda.graph`, which empties the allocator's cache each time.
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                self._run_piece(index, size)
            finally:
                graph.capture_end()
        return graphs

    def _run_piece(self, index: int, size: int) -> None:
        """Runs from the attention of the layer before `index` to that of the layer at it."""
        hidden = self._hidden[:size]
        if index:
            self._layers[index - 1].after_attention(hidden, self._attended[:size])
        if index < len(self._layers):
            parts = self._layers[index].before_attention(hidden, self._cos[:size], self._sin[:size])
            for buffer, part in zip(self._projections, parts, strict=True):
                buffer[:size] = part
