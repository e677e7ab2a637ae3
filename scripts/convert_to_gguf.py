"""Converts a SmolLM2 model from the hub to an 8-bit GGUF file, which llama.cpp reads.

It handles the plain Llama architecture with SmolLM's tokenizer, and refuses any other.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open

_Q8_0 = gguf.GGMLQuantizationType.Q8_0  # conda-forge's build has no AVX, and decodes Q4_0 more slowly
_PRE_TOKENIZERS = ["Digits", "ByteLevel"]  # llama.cpp has this sequence built in, as "smollm"


def convert(model: str, target: Path) -> None:
    """Writes `target`, which appears only once it is whole."""
    folder = Path(snapshot_download(model, allow_patterns=["config.json", "tokenizer.json"]))
    config = json.loads((folder / "config.json").read_bytes())
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    if not _is_supported(config, tokenizer):
        raise SystemExit(f"{model} is not a plain Llama with SmolLM's tokenizer; give a SmolLM2 model")
    snapshot_download(model, revision=folder.name, allow_patterns=["model*.safetensors"])

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        partial = Path(scratch, target.name)
        writer = gguf.GGUFWriter(partial, "llama")
        writer.add_name(model)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_sizes(writer, config)
        _add_tokenizer(writer, config, tokenizer)
        _add_weights(writer, config, folder)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        partial.replace(target)


def _is_supported(config: dict[str, Any], tokenizer: dict[str, Any]) -> bool:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return (
        config.get("model_type") == "llama"
        and not any(map(config.get, ("rope_scaling", "attention_bias", "mlp_bias")))
        and [step["type"] for step in steps] == _PRE_TOKENIZERS
    )


def _add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if each in special else "NORMAL"] for each in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], folder: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for path in sorted(folder.glob("model*.safetensors")):
        with safe_open(path, "pt") as tensors:  # NumPy has no bfloat16
            for source in sorted(tensors.keys()):
                name = f"{names[source.removesuffix('.weight')]}.weight"
                weight = tensors.get_tensor(source).float().numpy()
                if ".attn_q." in name or ".attn_k." in name:
                    weight = _interleave_halves(weight, head_size)
                if weight.ndim == 1:
                    writer.add_tensor(name, weight)
                else:
                    writer.add_tensor(name, gguf.quantize(weight, _Q8_0), raw_dtype=_Q8_0)


def _interleave_halves(weight: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """RoPE pairs a head's row i with row i + half in transformers, and with the next row in llama.cpp."""
    order = np.arange(head_size).reshape(2, -1).T.ravel()
    return weight.reshape(-1, head_size, weight.shape[1]).take(order, axis=1).reshape(weight.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its name on the hub")
    parser.add_argument("target", type=Path, help="the file to write")
    given = parser.parse_args()
    convert(given.model, given.target)


if __name__ == "__main__":
    main()
