"""Chooses the engine and the chunk size for a model, and checks what it supports."""

import copy
from itertools import chain
from typing import Any

import torch

from memhorizon.backends.engine.memory import least_free_memory
from memhorizon.backends.engine.model.architecture import (
    has_attention,
    trained_length,
    why_no_window,
    why_not_streamable,
)
from memhorizon.backends.engine.model.rope import RopeScaling
from memhorizon.backends.engine.sequential import TransformersEngine
from memhorizon.core.context import Context
from memhorizon.core.engine import Engine
from memhorizon.core.errors import InputError, first_line, require

__all__ = ["build_engine", "check_context", "max_chunk", "trained_length", "why_not_streamable"]

_CPU_CHUNK = 512  # from here on, activations leave the L2 cache


def check_context(config: Any, context: Context, window: int, longest: int | None = None) -> None:
    """Raises InputError if the model cannot run this context at this window, on up to `longest` tokens."""
    if context.evicts_keys and (reason := why_no_window(config)):
        raise InputError(f"it drops cached keys, but {reason}; use the context recompute or dense")
    if context.keeps_slots and (reason := why_not_streamable(config)):
        raise InputError(f"it has its own kind of KV cache, but {reason}; use the context sinks or window")
    limit, static = trained_length(config), RopeScaling.of(config).static_length
    require(
        limit is None or min(window, longest or window) <= limit or context.role == "reference",
        f"window ({window}) is longer than the {limit} tokens that the model was trained on; lower it",
    )
    require(
        static is None or window <= static or not context.evicts_keys,
        f"window ({window}) is longer than the {static} tokens past which the model's RoPE changes, so "
        "cached keys would go stale; lower it, or use the context recompute",
    )
    context.check(window)


def max_chunk(free_bytes: int, config: Any, item_bytes: int) -> int:
    """Returns the largest chunk whose activations fit in a quarter of this memory. The rest is for keys."""
    text = config.get_text_config()
    hidden = getattr(text, "hidden_size", 4096)
    widths = [getattr(text, name, None) for name in ("moe_intermediate_size", "intermediate_size")]
    width = next((each for each in widths if isinstance(each, int) and each > 0), 4 * hidden)
    experts = getattr(text, "num_experts_per_tok", None)  # each gets its own copy of the token
    per_token = 8 * hidden + (experts * (3 * width + 2 * hidden) if isinstance(experts, int) else 3 * width)
    if why_not_streamable(config):
        # The model's own forward pass keeps every token's logits, and we add a float copy.
        per_token += 5 * text.vocab_size
    fitting = free_bytes // (4 * per_token * item_bytes)
    # Powers of two, so that small changes in free memory seldom change the rounding of a result.
    return max([size for size in (128, 256, 512, 1024, 2048, 4096) if size <= fitting], default=64)


def _default_chunk(model: Any) -> int:
    free = least_free_memory(model)
    return _CPU_CHUNK if free is None else max_chunk(free, model.config, model.dtype.itemsize)


def build_engine(
    model: Any, chunk: int | None = None, *, packed: bool = False, in_place: bool = False
) -> Engine[Any]:
    """Builds an engine on a copy of the model's modules, or `in_place` on a model that nothing else uses.

    A copy shares the weights. If they are `packed`, which is faster, it holds them a second time.
    A model on which our attention does not give the stock losses gets the stock engine, which has no window.
    """
    # These load transformers' model code, which planning does not need.
    from memhorizon.backends.engine.hybrid import HybridEngine
    from memhorizon.backends.engine.model.bodies import is_llama_like
    from memhorizon.backends.engine.model.cpu_fusion import prepack
    from memhorizon.backends.engine.model.inspection import UnsupportedModelError
    from memhorizon.backends.engine.stock_check import check_against_stock
    from memhorizon.backends.engine.streaming import StreamingEngine

    if not in_place:
        shared = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
        model = copy.deepcopy(model, shared)
    model.eval()
    config, chunk = model.config, chunk or _default_chunk(model)
    length, limitation = trained_length(config), why_not_streamable(config)
    if limitation and (why_no_window(config) or not has_attention(config)):
        return TransformersEngine(model, chunk, length, limitation)
    if not limitation and is_llama_like(model):
        if packed:
            prepack(model)
        return StreamingEngine(model, chunk, length, graphs=in_place)
    engine: Engine[Any]
    try:
        if limitation:
            engine = HybridEngine(model, chunk, length, limitation)
        else:
            engine = StreamingEngine(model, chunk, length)
        check_against_stock(engine)
    except torch.OutOfMemoryError:
        raise
    except UnsupportedModelError as error:
        reason = str(error)
    except Exception as error:  # a family that we have never seen may fail in any way
        reason = f"with our attention it fails ({first_line(error)})"
    else:
        if packed and not limitation:
            prepack(model)
        return engine
    return TransformersEngine(model, chunk, length, f'this model is "{config.model_type}", and {reason}')
