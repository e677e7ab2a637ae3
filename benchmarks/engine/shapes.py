"""Models of real shapes with random weights. Speed and memory need no trained ones, and so no download."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

# SmolLM2-135M, Qwen3-4B and Llama-3.1-8B. The last is for counting tokens.
_FIELDS = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim"
SHAPES = {
    "135m": ("llama", 49152, (576, 1536, 30, 9, 3, 64)),
    "4b": ("qwen3", 151936, (2560, 9728, 36, 32, 8, 128)),
    "8b": ("llama", 128256, (4096, 14336, 32, 32, 8, 128)),
    "minimal": ("llama", 49152, (8, 8, 1, 1, 1, 8)),
}


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def random_model(shape: str, dtype: torch.dtype, device: str) -> Any:
    family, vocabulary, sizes = SHAPES[shape]
    config = AutoConfig.for_model(
        family,
        **dict(zip(_FIELDS.split(), sizes, strict=True)),
        vocab_size=vocabulary,
        max_position_embeddings=2**18,
        tie_word_embeddings=shape != "8b",
    )
    torch.manual_seed(0)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def matmul_parameters(model: Any) -> int:
    """Counts the parameters of the matrix products. An input embedding is only looked up."""
    return sum(module.weight.numel() for module in model.modules() if isinstance(module, torch.nn.Linear))
