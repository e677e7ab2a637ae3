"""Finds the longest window at which a context's state fits in `state_bytes`."""

from bisect import bisect_right
from dataclasses import replace
from typing import Any

import torch

from memhorizon.backends.engine.model.architecture import has_recurrent_state
from memhorizon.core.budget import Budget
from memhorizon.core.context import CacheShape
from memhorizon.core.errors import error_context, require
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.system import System
from memhorizon.tasks.planning.planned_model import PlannedModel

# Settings of MLA, and of layers whose heads differ.
_UNEVEN_HEADS = ("kv_lora_rank", "global_head_dim", "is_heterogeneous")


def fitted_budget(model: PlannedModel, system: System, budget: Budget, longest_question: int) -> Budget:
    """Returns the budget that a system's jobs run under. It is the suite's, unless `fit_window` is set."""
    context, limit = system.context.build(), budget.state_bytes
    # `recompute` holds no keys between questions, but needs those of its window for each.
    has_window = context.remembers and context.in_view(budget.window) is not None
    if not (budget.fit_window and has_window and model.config) or model.scratch or limit is None:
        return budget
    assert isinstance(model.spec, ModelSpec)
    shape = cache_shape(model.config, model.spec.dtype)
    notes = (budget.read_tokens or 0) if system.stores and longest_question else 0

    def size(window: int) -> int:
        return context.state_bytes(shape, window, notes + longest_question)

    window = bisect_right(range(1, budget.window + 1), limit, key=size)
    require(window >= 2, f"it needs at least {size(2):,} bytes, and state_bytes is {limit:,}; raise it")
    with error_context(f"state_bytes ({limit:,}) leaves it a window of {window}"):
        context.check(window)
        # A system without stores has no notes, which need not fit in its window.
        return replace(budget, window=window, read_tokens=budget.read_tokens if system.stores else None)


def cache_shape(config: Any, dtype: str | None) -> CacheShape:
    text = config.get_text_config()
    require(
        not has_recurrent_state(config) and not any(getattr(text, name, None) for name in _UNEVEN_HEADS),
        "fit_window needs a model that holds only keys and values of one size; remove it, and set window",
    )
    item_bytes = getattr(getattr(torch, str(dtype), None), "itemsize", 0)
    require(item_bytes, "fit_window needs keys of one size on every device; set model.dtype")
    heads = text.num_attention_heads
    return CacheShape(
        layers=text.num_hidden_layers,
        heads=heads,
        kv_heads=getattr(text, "num_key_value_heads", None) or heads,
        head_dim=getattr(text, "head_dim", None) or text.hidden_size // heads,
        item_bytes=item_bytes,
    )
