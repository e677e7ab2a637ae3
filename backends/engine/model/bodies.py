"""Runs a model's layers with our attention in them: a Llama's one by one, and any other's as a whole."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from memhorizon.backends.engine.gpu.support import has_kernels
from memhorizon.backends.engine.model.architecture import LLAMA_LIKE
from memhorizon.backends.engine.model.cpu_fusion import CpuLayer, PackedLinear
from memhorizon.backends.engine.model.fused_layer import FusedLayer
from memhorizon.backends.engine.model.inspection import find_layers, sample_tokens
from memhorizon.backends.engine.model.interface import attention_function, with_rope
from memhorizon.backends.engine.model.layer import Attention, AttentionLayer
from memhorizon.backends.engine.model.rope import Rope, rope_cos_sin
from memhorizon.backends.engine.transfer import to_device

if TYPE_CHECKING:
    from memhorizon.backends.engine.model.cuda_graphs import GraphedLayers

_LINEARS = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("gate", "up", "down")]


def is_llama_like(model: Any) -> bool:
    """Returns whether the model is one that `LlamaBody` knows, and not a subclass that may differ from it."""
    is_stock = type(model).__module__.startswith("transformers.models.")
    return is_stock and model.config.model_type in LLAMA_LIKE


class LlamaBody:
    """Calls each decoder layer itself, which saves a second RoPE, and fuses those that it can."""

    def __init__(self, model: Any) -> None:
        self._model, body = model, model.base_model
        self._rope = Rope(body.rotary_emb.inv_freq.cpu().double())
        self.layers = [self._describe(layer.self_attn) for layer in body.layers]
        self._fused = [_fuse(*pair) for pair in zip(body.layers, self.layers, strict=True)]
        self._graphs: GraphedLayers | None = None

    def capture_graphs(self) -> None:
        """Speeds up short passes, if every layer is fused on a GPU."""
        if has_kernels(embeddings := self._model.get_input_embeddings().weight):
            from memhorizon.backends.engine.model.cuda_graphs import GraphedLayers
            from memhorizon.backends.engine.model.gpu_fusion import GpuLayer

            layers = [each for each in self._fused if isinstance(each, GpuLayer)]
            if len(layers) == len(self.layers):
                with suppress(torch.OutOfMemoryError):  # the same kernels are then launched one by one
                    self._graphs = GraphedLayers(layers, embeddings, 2 * len(self._rope.frequencies))

    def forward(self, ids: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        body = self._model.base_model
        hidden: Tensor = self._model.get_input_embeddings()(ids)
        scale, rope = body.rotary_emb.attention_scaling, rope_cos_sin(positions, self._rope.frequencies)
        cos, sin = (to_device((part * scale).to(hidden.dtype), hidden.device)[None] for part in rope)

        def attend(query: Tensor, key: Tensor, value: Tensor, _mask: None, options: dict[str, Any]) -> Tensor:
            return attention.attend(options["layer"], query, key, value)

        with attention_function(self._model, attend):
            if self._graphs and self._graphs.fits(len(positions)):
                return self._graphs(hidden, cos, sin, attention)
            for module, fused, layer in zip(body.layers, self._fused, self.layers, strict=True):
                if fused and not fused.skips_hooks:
                    hidden = fused(hidden, (cos, sin), attention)
                else:
                    hidden = module(hidden, position_embeddings=(cos, sin), layer=layer)
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self._model.get_output_embeddings()(self._model.base_model.norm(hidden))
        return logits.float()

    def _describe(self, attn: Any) -> AttentionLayer:
        # Mistral has one sliding window for all layers, Qwen one for each, and Llama none.
        owner = attn.config if attn.config.model_type == "mistral" else attn
        return AttentionLayer(
            attn.layer_idx, attn.scaling, self._rope, getattr(owner, "sliding_window", None)
        )


def _fuse(layer: Any, options: AttentionLayer) -> FusedLayer | None:
    kinds = {type(layer.get_submodule(name)) for name in _LINEARS}
    if layer.mlp.config.hidden_act != "silu":
        return None
    if kinds == {PackedLinear}:  # its norms compute in the model's dtype, which 16 bits would make coarse
        return CpuLayer(layer, options) if layer.input_layernorm.weight.dtype == torch.float32 else None
    # Accelerate moves tensors between GPUs in a replaced `forward`, and torchao quantises by a subclass.
    is_moved = any(hasattr(module, "_hf_hook") for module in layer.modules())
    are_plain = all(
        type(weight) is torch.nn.Parameter and has_kernels(weight) for weight in layer.parameters()
    )
    rotates_all = 2 * len(options.rope.frequencies) == layer.self_attn.head_dim
    if kinds == {torch.nn.Linear} and are_plain and rotates_all and not is_moved:
        from memhorizon.backends.engine.model.gpu_fusion import GpuLayer

        return GpuLayer(layer, options)
    return None


class GeneralBody:
    """Calls the base model's own forward method, so its embeddings, norms and experts need no code here."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.layers = find_layers(model)
        self._softcap = getattr(model.config.get_text_config(), "final_logit_softcapping", None)
        self._logit_scale = self._find_logit_scale()

    def forward(self, ids: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        with attention_function(self._model, with_rope(self.layers, positions, attention)):
            output = self._model.base_model(
                input_ids=ids, position_ids=torch.zeros_like(ids), use_cache=False
            )
        hidden: Tensor = output.last_hidden_state
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        return self._logits(hidden, self._logit_scale)

    def _logits(self, hidden: Tensor, scale: float) -> Tensor:
        logits: Tensor = self._model.get_output_embeddings()(hidden).float()
        if scale != 1:
            logits = logits * scale
        return (logits / self._softcap).tanh_().mul_(self._softcap) if self._softcap else logits

    @torch.inference_mode()
    def _find_logit_scale(self) -> float:
        """Tries the configuration's factors, since some families multiply by theirs and others divide."""
        config = self._model.config.get_text_config()
        factors = [value for name in ("logit_scale", "logits_scaling") if (value := getattr(config, name, 0))]
        if not factors:
            return 1
        ids = torch.tensor([sample_tokens(self._model, 1)], device=self._model.device)
        hidden = self._model.base_model(input_ids=ids, use_cache=False).last_hidden_state
        stock = self._model(input_ids=ids, use_cache=False).logits
        scales: list[float] = [1, *factors, *(1 / factor for factor in factors)]
        return min(scales, key=lambda scale: float((self._logits(hidden, scale).to(stock) - stock).norm()))
