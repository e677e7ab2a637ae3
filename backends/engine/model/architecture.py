"""What a model's configuration tells of its layers. Planning has nothing else to go by."""

from typing import Any

from memhorizon.backends.engine.model.rope import RopeScaling

LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3")
_ATTENTION = {"full_attention", "sliding_attention", "hybrid", "hybrid_sliding"}
_RECURRENT = {"linear_attention", "conv", "hybrid", "hybrid_sliding"}
_STATELESS = {"mlp", "moe"}
_RNNS = ("rwkv", "xlstm")  # their configurations name no layer types
# Their recurrent layers start every chunk from zero, so the whole history would have to be read again.
_CANNOT_RESUME = ("recurrent_gemma", "zamba")


def trained_length(config: Any) -> int | None:
    text = config.get_text_config()
    length = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)
    if not isinstance(length, int) or length <= 0:
        return None
    return max(length, RopeScaling.of(config).yarn_length)


def has_attention(config: Any) -> bool:
    return bool(_layer_types(config) - (_RECURRENT - _ATTENTION) - _STATELESS)


def has_recurrent_state(config: Any) -> bool:
    """Returns whether some layer carries a state from token to token, as a convolution's is too."""
    return bool(_layer_types(config) & _RECURRENT)


def why_no_window(config: Any) -> str | None:
    """Returns why the model cannot run with a bounded KV cache, or None if it can."""
    text, name = config.get_text_config(), f'this model is "{config.model_type}"'
    if config.model_type in _CANNOT_RESUME:
        return f"{name}, whose recurrent layers cannot resume from their state"
    if config.model_type in LLAMA_LIKE or not has_attention(config):
        return None
    if other := sorted(_layer_types(config) - _ATTENTION - _RECURRENT - _STATELESS):
        return f"{name}, whose {other[0]} layers choose their keys themselves"
    has_rope = getattr(text, "rope_parameters", None) and not getattr(text, "alibi", False)
    if not (has_rope or has_recurrent_state(config)):  # a hybrid's attention may have no positions at all
        return f"{name}, whose positions cannot be moved, as its configuration has no RoPE"
    if not _takes_attention_function(config):
        return f"{name}, whose attention transformers does not let us replace"
    return None


def why_not_streamable(config: Any) -> str | None:
    """Returns why the model cannot run on `StreamingEngine`, which packs and batches, or None."""
    if reason := why_no_window(config):
        return reason
    if has_recurrent_state(config):
        return f'this model is "{config.model_type}", which has recurrent layers'
    if length := RopeScaling.of(config).static_length:
        return f"this model's RoPE changes with the length, past {length:,} tokens"
    return None


def _layer_types(config: Any) -> set[str]:
    if config.model_type in _RNNS:
        return {"linear_attention"}
    return set(getattr(config.get_text_config(), "layer_types", None) or ["full_attention"])


def _takes_attention_function(config: Any) -> bool:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING  # a look-up loads the model's code, in seconds

    classes: Any = MODEL_FOR_CAUSAL_LM_MAPPING
    kinds = (type(config.get_text_config()), type(config))
    return any(classes[kind]._can_set_attn_implementation() for kind in kinds if kind in classes)
