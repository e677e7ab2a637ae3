"""Attention weights in full, which a fused kernel never writes out, for caches that choose by them."""

from collections.abc import Iterator

import torch
from torch import Tensor

from memhorizon.backends.engine.attention import kernels
from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.backends.engine.transfer import to_device

_MAX_ELEMENTS = 2**25  # of one intermediate tensor


def row_slices(rows: int, elements_per_row: int) -> Iterator[slice]:
    """Splits queries into runs that are small enough to be scored at once."""
    size = max(1, _MAX_ELEMENTS // elements_per_row)
    return (slice(start, min(rows, start + size)) for start in range(0, rows, size))


def causal_weights(
    layer: AttentionLayer, query: Tensor, key: Tensor, positions: Tensor, sinks: int, window: int
) -> Tensor:
    """Returns [kv heads, group, rows, keys] weights for the [heads, rows, dim] queries of the last keys.

    The [kv heads, keys, dim] keys lie at `positions`. The first `sinks` seem no farther than a full `window`.
    """
    own = positions[-query.shape[1] :]
    shift = (own - (window - 1)).clamp(min=0)
    query, key = query.unflatten(0, (len(key), -1))[None], key[None]
    scores = kernels.attention_scores(query, key, layer.scale)
    if shift.any():
        shifted = layer.rope.rotation(-shift, like=query)(query)
        scores[..., :sinks] = kernels.attention_scores(shifted, key[:, :, :sinks], layer.scale)
    own, shift, positions = (
        to_device(part, key.device) for part in (own[:, None], shift[:, None], positions)
    )
    visible = positions <= own
    if layer.sliding_window:
        visible &= own - positions - shift * (positions < sinks) < layer.sliding_window
    return kernels.attention_weights(layer, scores, kernels.additive_bias(visible, torch.float32))[0]
