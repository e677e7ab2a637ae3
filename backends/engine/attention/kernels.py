"""Grouped-query attention that copies no keys. Queries are [batch, kv heads, group, rows, dim]."""

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from memhorizon.backends.engine.model.layer import AttentionLayer


def fused_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """The additive bias is [rows, keys] or [1, kv heads or 1, group, rows, keys]. None is causal."""
    shape = (*query.shape[:-1], value.shape[-1])
    if bias is not None and bias.ndim > 2:  # a group's heads are folded into one longer run of queries
        folded = query.flatten(2, 3)
        output = scaled_dot_product_attention(folded, key, value, attn_mask=bias.flatten(2, 3), scale=scale)
        return output.reshape(shape)
    # Here each group is a batch of its own, so that a large mask is not repeated either.
    key, value = (part[0, :, None].expand(-1, query.shape[2], -1, -1) for part in (key, value))
    if bias is None:
        bias = causal = causal_lower_right(1, 1)  # given the real sizes, it would reserve a float a pair
        causal.seq_len_q, causal.seq_len_kv = query.shape[3], key.shape[2]
    return scaled_dot_product_attention(query[0], key, value, attn_mask=bias, scale=scale).reshape(shape)


def attention_scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    """Takes [batch, kv heads, keys, dim], and returns [batch, kv heads, group, rows, keys]."""
    return torch.unflatten((query * scale).flatten(2, 3) @ key.mT, 2, query.shape[2:4])


def attention_weights(layer: AttentionLayer, scores: Tensor, bias: Tensor) -> Tensor:
    """Returns the softmax of the scores, in float32, after the layer's soft cap and the additive bias."""
    scores = scores.float()
    if layer.softcap:
        scores = torch.tanh(scores / layer.softcap) * layer.softcap
    scores = scores + bias
    if layer.sink_logits is None:
        return scores.softmax(dim=-1)
    extra = layer.sink_logits.float().view(*scores.shape[1:3], 1, 1).expand(*scores.shape[:-1], 1)
    return torch.cat([scores, extra], dim=-1).softmax(dim=-1)[..., :-1]


def weighted_values(weights: Tensor, value: Tensor) -> Tensor:
    return torch.unflatten(weights.to(value.dtype).flatten(2, 3) @ value, 2, weights.shape[2:4])


def additive_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros(visible.shape, dtype=dtype, device=visible.device).masked_fill_(~visible, -torch.inf)
