"""`memhorizon.stream_losses`, which runs the engine on one stream without a suite."""

from collections.abc import Sequence
from typing import Any

import torch

from memhorizon.backends.contexts.attention_sinks import Sinks, Window
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.contexts.recompute import Recompute
from memhorizon.backends.engine.factory import build_engine, check_context, trained_length
from memhorizon.core.errors import error_context, require, unknown_name

_MIN_TOKENS_TO_PACK = 2048  # from which a faster copy of the weights repays the time to make it


def stream_losses(
    model: Any,
    token_ids: Sequence[int] | torch.Tensor,
    context: str = "sinks",
    window: int = 256,
    sinks: int = 4,
    *,
    stride: int = 1,
    chunk: int | None = None,
) -> torch.Tensor:
    """Returns the `len(token_ids) - 1` next-token losses of a transformers model, as float32 on the CPU.

    `context` is "window", "sinks", "recompute" or "dense". `window` is the most keys a token attends to,
    itself included. A `stride` above 1 makes "recompute" faster and approximate. `chunk`, the tokens in
    one pass, changes speed, memory and rounding. The model is left as it was. For a long stream on a CPU,
    a second copy of its float32 weights is held during the call.
    """
    contexts = {
        "window": Window,
        "sinks": lambda: Sinks(sinks),
        "recompute": lambda: Recompute(stride),
        "dense": Dense,
    }
    if context not in contexts:
        raise unknown_name("context", context, contexts)
    require(window >= 1, f"window is {window}; it must be 1 or more")
    require(chunk is None or chunk >= 1, f"chunk is {chunk}; it must be 1 or more")
    ids = _validate_ids(token_ids, model.get_input_embeddings().num_embeddings)
    with error_context(f"context {context}"):
        chosen = contexts[context]()
        limit = trained_length(model.config)
        check_context(model.config, chosen, window, longest=len(ids))
        require(
            context != "dense" or limit is None or len(ids) <= limit,
            f"{len(ids)} tokens are more than the {limit} that the model was trained on",
        )
    # In 16 bits, packing speeds up little but decoding, and it would still hold the weights twice.
    engine = build_engine(
        model, chunk, packed=len(ids) >= _MIN_TOKENS_TO_PACK and model.dtype == torch.float32
    )
    return torch.tensor(chosen.open(engine, window).losses(ids)[1:], dtype=torch.float32)


def _validate_ids(token_ids: Sequence[int] | torch.Tensor, vocabulary: int) -> list[int]:
    tensor = torch.as_tensor(token_ids)
    if tensor.ndim == 2 and len(tensor) == 1:
        tensor = tensor[0]
    require(tensor.ndim == 1, f"token_ids has the shape {list(tensor.shape)}; give one stream")
    require(len(tensor), "token_ids is empty")
    require(not tensor.is_floating_point(), "token_ids must be integers")
    ids: list[int] = tensor.tolist()
    require(min(ids) >= 0 and max(ids) < vocabulary, f"token_ids must lie between 0 and {vocabulary - 1}")
    return ids
