"""A tiny random model of each decoder family, with what sets the family apart switched on."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests.tiny import ROPE

SIZES = {
    "vocab_size": 97,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 4096,
    "initializer_range": 0.3,  # sharp attention, so that a wrong mask or angle shows in the losses
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
ORIGINAL = 16  # the length past which a RoPE below changes
LONGROPE = ROPE | {
    "rope_type": "longrope",
    "factor": 4.0,
    "short_factor": [1.0, 1.1, 1.2, 1.3],
    "long_factor": [2.0, 4.0, 6.0, 8.0],
    "original_max_position_embeddings": ORIGINAL,
}
_HALF_ROPE = {"rope_parameters": ROPE | {"partial_rotary_factor": 0.5}}
_SLIDING = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 7}
_TWO_ROPES = {
    "rope_parameters": {
        "sliding_attention": ROPE | {"rope_theta": 50.0},
        "full_attention": ROPE | {"rope_type": "linear", "factor": 8.0},
    }
}
_GEMMA3 = _SLIDING | _TWO_ROPES | {"query_pre_attn_scalar": 6}
_EXPERTS = dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4) | {
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
}
_GROUPED_EXPERTS = _EXPERTS | {"n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
_MLA = {
    "num_key_value_heads": 4,
    "q_lora_rank": 16,
    "kv_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 4,
    "v_head_dim": 6,
}
_DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
_MAMBA2 = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_d_state": 8, "mamba_chunk_size": 8}
_VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}

# Each is a model type with its settings. What follows a slash only tells two of one type apart.
ATTENTION = {
    "gemma": {},
    "gemma2": _SLIDING
    | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 4.0, "query_pre_attn_scalar": 6},
    "gemma3_text": _GEMMA3,
    "gemma3": {
        "text_config": SIZES | _GEMMA3,
        "vision_config": _VISION | {"image_size": 28, "patch_size": 7},
        "mm_tokens_per_image": 4,
    },
    "gemma4_text": {
        "num_hidden_layers": 4,
        "layer_types": _SLIDING["layer_types"] * 2,
        "sliding_window": 7,
        "num_kv_shared_layers": 2,
        "global_head_dim": 16,
        "vocab_size_per_layer_input": 97,
        "hidden_size_per_layer_input": 8,
    },
    "phi": _HALF_ROPE,
    "phi3": _HALF_ROPE | {"sliding_window": 9},
    "phimoe": _EXPERTS | {"sliding_window": 9},
    "mixtral": _EXPERTS,
    "qwen2_moe": _EXPERTS | _SLIDING | {"use_sliding_window": True},
    "qwen3_moe": _EXPERTS,
    "olmoe": _EXPERTS,
    "gpt_oss": _EXPERTS | _SLIDING,
    "deepseek_v2": _GROUPED_EXPERTS | _MLA,
    "deepseek_v3": _GROUPED_EXPERTS | _MLA,
    "minicpm3": _MLA,
    "cohere": {"logit_scale": 0.5},
    "cohere2": _SLIDING | {"logit_scale": 0.5},
    "glm": {},
    "glm4": {},
    "glm4_moe": _GROUPED_EXPERTS,
    "smollm3": {"no_rope_layers": [1, 0]},
    "granite": {
        "embedding_multiplier": 2.0,
        "residual_multiplier": 0.7,
        "attention_multiplier": 0.2,
        "logits_scaling": 2.0,
    },
    "granitemoe": _EXPERTS | {"logits_scaling": 2.0},
    "olmo": {"clip_qkv": 2.0},
    "olmo2": {},
    "olmo3": _SLIDING | _TWO_ROPES,
    "ernie4_5": {},
    "exaone4": _SLIDING,
    "nemotron": {},
    "stablelm": _HALF_ROPE,
    "starcoder2": {"sliding_window": 9},
}
HYBRID = {
    "qwen3_5_text": _DELTA_NET | {"head_dim": 16},
    "qwen3_5_moe_text": _DELTA_NET | _EXPERTS | {"head_dim": 16},
    "qwen3_next": _DELTA_NET | _EXPERTS | {"head_dim": 16},
    "lfm2": {"full_attn_idxs": [1]},
    "jamba": _EXPERTS | {"attn_layer_period": 2, "attn_layer_offset": 1},
    "bamba": _MAMBA2 | {"attn_layer_indices": [1]},
    "bamba/clamped": _MAMBA2 | {"attn_layer_indices": [1], "time_step_limit": (0.0, 0.5)},
    "falcon_h1": _MAMBA2 | {"mamba_d_ssm": 64},
    "granitemoehybrid": _MAMBA2
    | _EXPERTS
    | {"layer_types": ["mamba", "attention"], "shared_intermediate_size": 16},
    "nemotron_h": {
        "hybrid_override_pattern": "M*-",
        "num_hidden_layers": 3,
        "mamba_num_heads": 8,
        "mamba_head_dim": 8,
        "ssm_state_size": 8,
        "n_groups": 1,
        "chunk_size": 8,
    },
}
CHANGING_ROPE = {
    "phi3/longrope": {
        "rope_parameters": LONGROPE,
        "original_max_position_embeddings": ORIGINAL,
        "max_position_embeddings": 4 * ORIGINAL,
    },
    "llama/dynamic": {
        "rope_parameters": ROPE | {"rope_type": "dynamic", "factor": 2.0},
        "max_position_embeddings": ORIGINAL,
    },
    "ministral3": {
        "rope_parameters": ROPE
        | {
            "rope_type": "yarn",
            "factor": 4.0,
            "original_max_position_embeddings": ORIGINAL,
            "llama_4_scaling_beta": 0.5,
        },
        "max_position_embeddings": 4 * ORIGINAL,
    },
}
RECURRENT = {
    "mamba": {},
    "falcon_mamba": {},
    "mamba2": {"num_heads": 8, "n_groups": 1, "state_size": 8, "chunk_size": 8},
    "rwkv": {},
}
_QUICK = ("gemma2", "gemma3", "gpt_oss", "deepseek_v3", "cohere2", "qwen3_5_text", "phi3/longrope", "mamba")


def cases(*groups):
    """`make test` runs one family for each path through the engine."""
    names = (name for group in groups for name in group)
    return [pytest.param(name, marks=() if name in _QUICK else pytest.mark.slow) for name in names]


def config(name, **changes):
    special = (ATTENTION | HYBRID | CHANGING_ROPE | RECURRENT).get(name, {})
    settings = copy.deepcopy(special if "text_config" in special else SIZES | special)
    return AutoConfig.for_model(name.partition("/")[0], **settings | changes)


def model(name, **changes):
    torch.manual_seed(0)
    built = AutoModelForCausalLM.from_config(config(name, **changes), attn_implementation="eager").eval()
    for key, parameter in built.named_parameters():
        if "norm" in key or key.endswith(".bias"):  # they start as constants, which would hide a mistake
            parameter.data += 0.2 * torch.randn_like(parameter)
    return built
