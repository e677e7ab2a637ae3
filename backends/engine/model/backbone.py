"""A model from its tokens to its logits, with the attention left to the caller."""

from typing import Any

from torch import Tensor

from memhorizon.backends.engine.model.cpu_fusion import fuse
from memhorizon.backends.engine.model.layer import ATTN_IMPLEMENTATION, Attention
from memhorizon.backends.engine.model.rope import Rope, rope_cos_sin
from memhorizon.backends.engine.transfer import to_device
from memhorizon.core.engine import Tokens


class Backbone:
    """It changes the model, so give it a copy."""

    def __init__(self, model: Any) -> None:
        model.config._attn_implementation = ATTN_IMPLEMENTATION
        body = model.base_model
        self.model = model
        self._embed = model.get_input_embeddings()
        self._layers = [fuse(layer) for layer in body.layers]
        self._norm = body.norm if hasattr(body, "norm") else body.final_layer_norm
        self._head = model.get_output_embeddings()
        self._rope = Rope(body.rotary_emb.inv_freq.cpu().double())
        self._rope_scale = body.rotary_emb.attention_scaling
        self.ropes = dict.fromkeys(range(len(self._layers)), self._rope)  # of each attention layer
        self.device = self._embed.weight.device  # that takes the tokens
        self.vocabulary: int = self._embed.num_embeddings

    def forward(self, tokens: Tokens, positions: Tensor, attention: Attention) -> Tensor:
        """Returns [tokens, hidden]. `positions` is [tokens], on the host. Nothing here waits for a GPU."""
        hidden: Tensor = self._embed(to_device(tokens, self.device)[None])
        rope = rope_cos_sin(positions, self._rope.frequencies)
        cos, sin = (to_device((part * self._rope_scale).to(hidden.dtype), self.device)[None] for part in rope)
        for layer in self._layers:
            hidden = layer(hidden, position_embeddings=(cos, sin), attention=attention, ropes=self.ropes)
        return hidden[0]

    def logits(self, hidden: Tensor) -> Tensor:
        """Maps rows of `forward`'s output to [rows, vocabulary], in float32."""
        logits: Tensor = self._head(self._norm(hidden))
        return logits.float()
