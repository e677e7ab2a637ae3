"""Chooses the engine for a model, from its configuration."""

import copy
from itertools import chain
from typing import Any

from memhorizon.backends.readers.prepack import prepack
from memhorizon.backends.readers.stock import StockEngine
from memhorizon.backends.readers.streaming import StreamingEngine
from memhorizon.core.context import Context
from memhorizon.core.engine import Engine
from memhorizon.core.errors import InputError, require

_FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "gpt_neox")
_FIXED_ROTARY = ("default", "linear", "llama3", "yarn")


def refusal(config: Any) -> str | None:
    """Why the streaming engine cannot run this model, or None if it can."""
    if config.model_type not in _FAMILIES:
        return f'the streaming engine knows {", ".join(_FAMILIES)}, and this model is "{config.model_type}"'
    if (scheme := config.rope_parameters["rope_type"]) not in _FIXED_ROTARY:
        return (
            f'this model\'s rotary scheme, "{scheme}", changes with the length, so cached keys would go stale'
        )
    return None


def trained_length(config: Any) -> int | None:
    text = config.get_text_config()
    length = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)
    return length if isinstance(length, int) and length > 0 else None


def check_context(config: Any, context: Context, window: int, longest: int | None = None) -> None:
    """Raises InputError if the model cannot run this context at this window, on up to `longest` tokens."""
    if context.evicts_keys and (reason := refusal(config)):
        raise InputError(f"it drops cached keys, but {reason}; use the context recompute or dense")
    limit = trained_length(config)
    require(
        limit is None or min(window, longest or window) <= limit or context.role == "reference",
        f"window ({window}) is longer than the {limit} tokens that the model was trained on; lower it",
    )
    context.check(window)


def engine_for(model: Any, chunk: int | None = None, *, packed: bool = False) -> Engine[Any]:
    """An engine on a copy of the model's modules, so the model is not changed.

    The weights are shared unless they are `packed`, which is faster but takes a second copy of them.
    """
    shared = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    own = copy.deepcopy(model, shared).eval()
    chunk = chunk or (2048 if model.device.type == "cuda" else 256)
    if refusal(model.config):
        return StockEngine(own, chunk, trained_length(model.config))
    if packed:
        prepack(own)
    return StreamingEngine(own, chunk, trained_length(model.config))
