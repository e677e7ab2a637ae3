"""Checks an engine against the stock model at load, so that an unknown family is right or refused."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from memhorizon.backends.engine.model.inspection import UnsupportedModelError, sample_tokens
from memhorizon.backends.engine.model.interface import attention_implementation
from memhorizon.backends.engine.model.rope import RopeScaling
from memhorizon.core.engine import Engine

_TOKENS, _CHUNK = 12, 4
# The mean difference in loss that is put down to rounding in any model, by the bytes of the dtype.
_TOLERANCE = {4: 2e-3, 2: 0.1}


@torch.inference_mode()
def check_against_stock(engine: Engine[Any]) -> None:
    """Raises UnsupportedModelError unless a few short passes give the losses of one stock pass."""
    model: Any = engine.model
    limits = (_TOKENS + 1, engine.max_length, RopeScaling.of(model.config).static_length)
    tokens = sample_tokens(model, min(filter(None, limits)))
    inputs, targets = tokens[:-1], tokens[1:]
    with attention_implementation(model, "eager"):  # the only one that has every soft cap and sink
        stock, same = (_stock_losses(model, tokens, first_position) for first_position in (0, 1))
    # Under RoPE a later start changes only the rounding. In 16 bits a fused kernel, whose scores are wider,
    # changes it far more: it moves Pythia's losses by 0.5.
    others = [same, _stock_losses(model, tokens, 0)] if model.dtype.itemsize == 2 else [same]
    if not stock.isfinite().all():  # eager scores may overflow float16 where a fused kernel's do not
        stock, others = others[-1], [_stock_losses(model, tokens, 1)]
    rounding = max(float((other - stock).abs().mean()) for other in others)

    state, losses = engine.start(window=len(tokens)), []
    for start in range(0, len(inputs), _CHUNK):
        losses += engine.prefill(state, inputs[start : start + _CHUNK], targets[start : start + _CHUNK])
    engine.keys_attended = 0
    difference = float((torch.tensor(losses) - stock).abs().mean())
    if not difference <= _TOLERANCE.get(model.dtype.itemsize, _TOLERANCE[4]) + 4 * rounding:
        raise UnsupportedModelError(f"with our attention its losses are {difference:.2g} from its own")


def _stock_losses(model: Any, tokens: list[int], first_position: int) -> Tensor:
    ids = torch.tensor([tokens[:-1]], device=model.device)
    positions = first_position + torch.arange(ids.shape[1], device=ids.device)[None]
    logits = model(input_ids=ids, position_ids=positions, use_cache=False).logits[0]
    return cross_entropy(logits.float().cpu(), torch.tensor(tokens[1:]), reduction="none")
