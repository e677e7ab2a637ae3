"""Finds out how a model of any family attends, by watching its layers on a few tokens.

In these passes each token attends only to itself. A layer's input then does not depend on the position, so
its queries and keys at two positions differ by its RoPE alone.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from memhorizon.backends.engine.model.architecture import has_recurrent_state, trained_length
from memhorizon.backends.engine.model.interface import WINDOW_AS_MASK, attention_function
from memhorizon.backends.engine.model.layer import AttentionLayer
from memhorizon.backends.engine.model.rope import Rope, RopeScaling

_FARTHEST = 2**16  # beyond it, the model's own float32 angles are too coarse to compare with
_TOLERANCE = {4: 0.01, 2: 0.05}  # of a vector's length, by the bytes of the dtype
_KNOWN_TENSORS = ("s_aux", "position_ids")  # among the keyword arguments of an attention function


class UnsupportedModelError(Exception):
    """Our attention cannot stand in for the model's own. The message says why."""


class _Call(NamedTuple):
    """What one layer gave to its attention function."""

    query_and_key: Tensor  # [tokens, heads + kv heads, dim], in float32 on the host
    mask: Any
    options: dict[str, Any]


def sample_tokens(model: Any, count: int) -> list[int]:
    """Returns ordinary tokens. The special ones lie at the ends of a vocabulary."""
    size = model.get_input_embeddings().weight.shape[0]
    return [size // 8 + index * size // (2 * count) for index in range(count)]


@torch.inference_mode()
def find_layers(model: Any) -> list[AttentionLayer]:
    """Returns the model's attention layers, in the order in which a forward pass calls them."""
    tokens, tolerance = sample_tokens(model, 8), _TOLERANCE.get(model.dtype.itemsize, _TOLERANCE[4])
    limits = (trained_length(model.config), RopeScaling.of(model.config).static_length, _FARTHEST)
    farthest = min(filter(None, limits)) - 1
    positions = torch.tensor([farthest // 3**power for power in range(len(tokens))]).clamp(min=1)
    unmoved, hidden = _watch(model, tokens, torch.zeros_like(positions))
    moved, _ = _watch(model, tokens, positions)
    if not unmoved:
        raise UnsupportedModelError("its layers do not call transformers' attention interface")
    if not hidden.isfinite().all():
        raise UnsupportedModelError("its output is not finite, which a wider model.dtype may mend")
    if not has_recurrent_state(model.config):
        _, backwards = _watch(model, tokens[::-1], torch.zeros_like(positions))
        if _errors(backwards.flip(0), hidden).median() > tolerance:
            raise UnsupportedModelError("its layers mix tokens outside their attention")

    candidates = {dim: list(_ropes(model, dim)) for dim in {call.query_and_key.shape[-1] for call in moved}}
    layers = []
    for index, (before, after) in enumerate(zip(unmoved, moved, strict=True)):
        ropes = candidates[before.query_and_key.shape[-1]]
        errors = {rope: _rope_errors(rope, positions, before, after) for rope in ropes}
        rope = min(ropes, key=lambda rope: float(errors[rope].mean()))
        # In 16 bits, a token may go to other experts from one pass to the next, so the worst two are let off.
        if errors[rope].sort().values[-1 if model.dtype.itemsize > 2 else -3] > tolerance:
            raise UnsupportedModelError(
                f"the queries and keys of its attention layer {index} do not move with position as RoPE's do"
            )
        layers.append(_describe(index, rope, before))
    return layers


def _watch(model: Any, tokens: list[int], positions: Tensor) -> tuple[list[_Call], Tensor]:
    """Returns each attention layer's call, and the model's [tokens, hidden] output."""
    calls = []

    def attend(query: Tensor, key: Tensor, value: Tensor, mask: Any, options: dict[str, Any]) -> Tensor:
        calls.append(_Call(torch.cat([query, key], dim=1)[0].transpose(0, 1).float().cpu(), mask, options))
        return value.repeat_interleave(query.shape[1] // value.shape[1], dim=1).transpose(1, 2).contiguous()

    ids, positions = torch.tensor([tokens], device=model.device), positions[None].to(model.device)
    with attention_function(model, attend, WINDOW_AS_MASK):
        output = model.base_model(input_ids=ids, position_ids=positions, use_cache=False)
    return calls, output.last_hidden_state[0].float().cpu()


def _ropes(model: Any, dim: int) -> Iterator[Rope]:
    """Yields NoPE, and each way to lay out each of the model's sets of frequencies in a head of this size."""
    yield Rope(torch.empty(0, dtype=torch.float64))
    buffers = (buffer for name, buffer in model.named_buffers() if name.endswith("inv_freq"))
    for values in dict.fromkeys(tuple(buffer.flatten().tolist()) for buffer in buffers):
        if (spare := dim - 2 * len(values)) >= 0:
            for sign, interleaved, start in product((1, -1), (False, True), sorted({0, spare})):
                yield Rope(sign * torch.tensor(values, dtype=torch.float64), interleaved, start)


def _rope_errors(rope: Rope, positions: Tensor, before: _Call, after: _Call) -> Tensor:
    rotate = rope.rotation(positions[:, None], like=before.query_and_key)
    return _errors(rotate(before.query_and_key), after.query_and_key)


def _errors(found: Tensor, expected: Tensor) -> Tensor:
    """Returns the relative error of each token."""
    difference, size = (each.flatten(1).norm(dim=1) for each in (found - expected, expected))
    errors: Tensor = difference / size.clamp(min=1e-12)
    return errors


def _describe(index: int, rope: Rope, call: _Call) -> AttentionLayer:
    options, mask = call.options, call.mask
    for name in (name for name, value in options.items() if isinstance(value, Tensor)):
        if name not in _KNOWN_TENSORS:
            raise UnsupportedModelError(f"its attention also takes {name}, which ours does not know")
    if not isinstance(mask, Tensor) or mask.numel() != 1:
        raise UnsupportedModelError("it builds an attention mask of its own")
    scale = options.get("scaling") or call.query_and_key.shape[-1] ** -0.5
    # The window is taken from the mask, since not every family also gives it as an argument.
    return AttentionLayer(index, scale, rope, int(mask) or None, options.get("softcap"), options.get("s_aux"))
