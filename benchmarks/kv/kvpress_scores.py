"""Scores the caches that `against_kvpress.py` saved. It runs in kvpress's environment, without memhorizon."""

import sys
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import kvpress
import torch
from torch import Tensor
from transformers import AutoConfig
from transformers.models.llama.modeling_llama import (
    LlamaRotaryEmbedding,
    apply_rotary_pos_emb,
    eager_attention_forward,
)

PRESSES = {
    "h2o": kvpress.ObservedAttentionPress(),
    "tova": kvpress.TOVAPress(),
    "snapkv": kvpress.SnapKVPress(window_size=32),
    "knorm": kvpress.KnormPress(),
    "keydiff": kvpress.KeyDiffPress(),
    "expected_attention": kvpress.ExpectedAttentionPress(),
}


def score(config: Any, method: str, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Takes a stream's [1, tokens, heads * dim] queries before RoPE, and the cache that is left of it."""
    rotary, keys, values = LlamaRotaryEmbedding(config), keys[None], values[None]
    evicted, dim = queries.shape[1] - keys.shape[2], keys.shape[3]
    # A press projects hidden states to queries, so the queries go in as hidden states.
    module: Any = SimpleNamespace(
        config=config,
        head_dim=dim,
        q_proj=lambda x: x,
        rotary_emb=lambda x, positions: rotary(x, positions - evicted),
        num_key_value_groups=config.num_attention_heads // config.num_key_value_heads,
        training=False,
    )
    cos, sin = module.rotary_emb(queries, torch.arange(queries.shape[1])[None])
    weights = None
    if method == "h2o":
        heads = queries.unflatten(2, (-1, dim)).transpose(1, 2)
        rotated, _ = apply_rotary_pos_emb(heads, heads, cos, sin)
        mask = torch.full((1, 1, keys.shape[2], keys.shape[2]), -torch.inf).triu(1)
        _, weights = eager_attention_forward(module, rotated, keys, values, mask, dim**-0.5)
    extra = {"position_embeddings": (cos, sin)}
    scores: Tensor = PRESSES[method].score(module, queries, keys, values, weights, extra)
    return scores[0]


def main() -> None:
    model, inputs, outputs = sys.argv[1:]
    print(", ".join(f"{name} {version(name)}" for name in ("kvpress", "transformers", "torch")))
    config = AutoConfig.from_pretrained(model)
    torch.save([score(config, **case) for case in torch.load(inputs)], outputs)


if __name__ == "__main__":
    main()
