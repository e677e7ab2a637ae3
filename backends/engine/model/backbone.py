"""A model from its tokens to its logits, with the attention left to the caller."""

from typing import Any

import torch
from torch import Tensor

from memhorizon.backends.engine.model.bodies import GeneralBody, LlamaBody, is_llama_like
from memhorizon.backends.engine.model.layer import Attention
from memhorizon.backends.engine.transfer import to_device
from memhorizon.core.engine import Tokens


class Backbone:
    """Runs a model whose tokens meet only in attention. It raises UnsupportedModelError for any other."""

    def __init__(self, model: Any, *, graphs: bool = False) -> None:
        """With `graphs`, short passes on a GPU replay CUDA graphs, and the model must stay where it is."""
        self.model = model
        self._embed = model.get_input_embeddings()
        self._body = LlamaBody(model) if is_llama_like(model) else GeneralBody(model)
        if graphs and isinstance(self._body, LlamaBody):
            self._body.capture_graphs()
        self.ropes = {layer.index: layer.rope for layer in self._body.layers}  # of each attention layer
        self.vocabulary: int = self._embed.num_embeddings

    @property
    def device(self) -> torch.device:
        """Where the tokens go, and where the results come back, even if the layers span several GPUs."""
        device: torch.device = self._embed.weight.device
        return device

    def forward(self, tokens: Tokens, positions: Tensor, attention: Attention) -> Tensor:
        """Returns [tokens, hidden]. `positions` is [tokens], on the host. Nothing here waits for a GPU."""
        hidden = self._body.forward(to_device(tokens, self.device)[None], positions, attention)
        return hidden[0].to(self.device)

    def logits(self, hidden: Tensor) -> Tensor:
        """Maps rows of `forward`'s output to [rows, vocabulary], in float32."""
        return self._body.logits(hidden).to(self.device)
