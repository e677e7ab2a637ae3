"""Chooses the engine and the chunk size for a model, and checks what it supports."""

import copy
from itertools import chain
from typing import Any

import torch

from memhorizon.backends.engine.model.rope import RopeScaling
from memhorizon.backends.engine.sequential import TransformersEngine
from memhorizon.core.context import Context
from memhorizon.core.engine import Engine
from memhorizon.core.errors import InputError, require

_FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "gpt_neox")
_STATIC_ROPE_TYPES = ("default", "linear", "llama3", "yarn")


def why_not_streamable(config: Any) -> str | None:
    if config.model_type not in _FAMILIES:
        return f'the streaming engine knows {", ".join(_FAMILIES)}, and this model is "{config.model_type}"'
    if (scheme := config.rope_parameters["rope_type"]) not in _STATIC_ROPE_TYPES:
        return (
            f'this model\'s rotary scheme, "{scheme}", changes with the length, so cached keys would go stale'
        )
    return None


def trained_length(config: Any) -> int | None:
    text = config.get_text_config()
    length = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)
    if not isinstance(length, int) or length <= 0:
        return None
    return max(length, RopeScaling.of(config).yarn_length)


def check_context(config: Any, context: Context, window: int, longest: int | None = None) -> None:
    """Raises InputError if the model cannot run this context at this window, on up to `longest` tokens."""
    if context.evicts_keys and (reason := why_not_streamable(config)):
        raise InputError(f"it drops cached keys, but {reason}; use the context recompute or dense")
    limit = trained_length(config)
    require(
        limit is None or min(window, longest or window) <= limit or context.role == "reference",
        f"window ({window}) is longer than the {limit} tokens that the model was trained on; lower it",
    )
    context.check(window)


def max_chunk(free_bytes: int, config: Any, item_bytes: int) -> int:
    """Returns the largest chunk whose activations fit in a quarter of this memory. The rest is for keys."""
    text = config.get_text_config()
    hidden = getattr(text, "hidden_size", 4096)
    per_token = 3 * (getattr(text, "intermediate_size", None) or 4 * hidden) + 8 * hidden
    if why_not_streamable(config):
        # The model's own forward pass keeps every token's logits, and we add a float copy.
        per_token += 5 * text.vocab_size
    fitting = free_bytes // (4 * per_token * item_bytes)
    # Powers of two, so that small changes in free memory seldom change the rounding of a result.
    return max([size for size in (128, 256, 512, 1024, 2048, 4096) if size <= fitting], default=64)


def _default_chunk(model: Any) -> int:
    if model.device.type != "cuda":
        return 256
    free, _ = torch.cuda.mem_get_info(model.device)
    cached = torch.cuda.memory_reserved(model.device) - torch.cuda.memory_allocated(model.device)
    return max_chunk(free + cached, model.config, model.dtype.itemsize)


def build_engine(
    model: Any, chunk: int | None = None, *, packed: bool = False, in_place: bool = False
) -> Engine[Any]:
    """Builds an engine on a copy of the model's modules, or `in_place` on a model that nothing else uses.

    A copy shares the weights. If they are `packed`, which is faster, it holds them a second time.
    """
    # These load transformers' model code, which planning does not need.
    from memhorizon.backends.engine.model.cpu_fusion import prepack
    from memhorizon.backends.engine.streaming import StreamingEngine

    if not in_place:
        shared = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
        model = copy.deepcopy(model, shared)
    model.eval()
    chunk = chunk or _default_chunk(model)
    if why_not_streamable(model.config):
        return TransformersEngine(model, chunk, trained_length(model.config))
    if packed:
        prepack(model)
    return StreamingEngine(model, chunk, trained_length(model.config))
