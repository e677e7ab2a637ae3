"""Tiny random models and a tokenizer trained on the spot, so that the tests need no download."""

import copy
import functools
import random
from pathlib import Path

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.tokenizer import StreamTokenizer

ROPE = {"rope_theta": 500.0, "rope_type": "default"}
FAMILIES = {
    "llama": ("llama", {}),
    "llama3-rope": (
        "llama",
        {
            "rope_parameters": ROPE
            | {
                "rope_type": "llama3",
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 32,
            }
        },
    ),
    "mistral": ("mistral", {"sliding_window": None}),
    "mistral-sliding": ("mistral", {"sliding_window": 14}),
    "qwen2": ("qwen2", {}),
    "qwen2-sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "qwen3-yarn": (
        "qwen3",
        {
            "head_dim": 16,
            "rope_parameters": ROPE
            | {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024},
        },
    ),
    "gpt_neox": ("gpt_neox", {"rope_parameters": ROPE | {"partial_rotary_factor": 0.5}}),
}
OTHERS = {
    "gpt2": ("gpt2", {}),
    "mamba": ("mamba", {}),
    "dynamic-rope": ("llama", {"rope_parameters": ROPE | {"rope_type": "dynamic", "factor": 2.0}}),
}


def case(family, *rest):
    """Parameters for a costly test. `make test` runs it on one family for each path through the engine."""
    quick = family in ("llama", "qwen2-sliding", "gpt_neox", "gpt2")
    return pytest.param(family, *rest, marks=() if quick else pytest.mark.slow)


def model(name="llama", vocabulary=97, **changes):
    kind, special = (FAMILIES | OTHERS)[name]
    settings = {
        "vocab_size": vocabulary,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 4096,
        # Large weights make attention sharp, so that a wrong mask or angle shows in the losses.
        "initializer_range": 0.3,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    if kind in ("llama", "mistral", "qwen2", "qwen3"):
        settings |= {"num_key_value_heads": 2, "rope_parameters": dict(ROPE)}
    torch.manual_seed(0)
    built = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind, **settings | special | changes)
    ).eval()
    for key, parameter in built.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.2)
    return built


def ids(count, seed=0):
    rng = random.Random(seed)
    return [rng.randrange(97) for _ in range(count)]


@functools.cache
def hf_tokenizer():
    """Byte-level BPE in which ThreeH's names and values are mostly single tokens.

    Its words are a fixed file, so that a new wording changes no test's model.
    """
    from pydoc_data.topics import topics

    words = Path(__file__).with_name("tiny_words.txt").read_text().split()
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=3500, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), special_tokens=["<end>"]
    )
    tokenizer.train_from_iterator([*topics.values(), *[" ".join(words)] * 20], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")


@functools.cache
def tokenizer():
    return StreamTokenizer(hf_tokenizer())


def reader(name="llama", **changes):
    return LocalReader(build_engine(model(name, len(hf_tokenizer()), **changes)), tokenizer())


def save_embedder(folder):
    """sentence-transformers takes the mean of any model's outputs."""
    save(folder)
    padded = copy.deepcopy(hf_tokenizer())
    padded.pad_token, padded.model_max_length = "<end>", 128
    padded.save_pretrained(folder)
    return folder


def save(folder, name="llama", **changes):
    model(name, len(hf_tokenizer()), **changes).save_pretrained(folder)
    hf_tokenizer().save_pretrained(folder)
    return folder
