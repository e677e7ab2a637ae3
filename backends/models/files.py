"""Finds a model on the hub or in a folder, and pins its exact version."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.utils.hub import cached_file

from memhorizon.backends.models.tokenizer import StreamTokenizer
from memhorizon.core.errors import InputError, first_line, require
from memhorizon.core.suite.model import ModelFiles
from memhorizon.core.suite.paths import find_path

_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_OTHER_SUFFIXES = (".json", ".txt", ".model", ".jinja")
# Embedding models keep their pooling in numbered folders.
_GLOBS = ("*", "[0-9]_*/*", "additional_chat_templates/*")


def locate_model(name: str, revision: str | None, folder: Path, *, pin: bool = True) -> ModelFiles:
    """Finds a model by its path, which may be relative to `folder`, or else by its name on the hub.

    Without `pin`, a folder gets no revision, which saves hashing its weights.
    """
    if (path := find_path(name, folder)) and path.is_dir():
        path = path.resolve()
        require(
            (path / "config.json").is_file(),
            f"{path} has no config.json; name a folder that save_pretrained wrote",
        )
        require(revision is None, f"{path} is a folder, which has no revisions; remove revision")
        has_weights = any(file.suffix in _WEIGHT_SUFFIXES for file in path.iterdir())
        require(has_weights, f"{path} has no weights (*.safetensors)")
        return _hash_folder(path, weights=True) if pin else ModelFiles(str(path), "", local=True)
    require(not name.startswith(("/", ".", "~")), f"there is no folder {name}; check the path")
    with _as_input_error(f'"{name}" is not a folder and could not be fetched from the hub'):
        config = cached_file(name, "config.json", revision=revision)
    require(config, f'"{name}" has no config.json on the hub; name a transformers model')
    return ModelFiles(name, Path(str(config)).parent.name, local=False)


def locate_tokenizer(name: str, folder: Path) -> ModelFiles:
    """Finds a tokenizer as `locate_model` finds a model, but needs no weights."""
    if (path := find_path(name, folder)) and path.is_dir():
        return _hash_folder(path.resolve(), weights=False)
    with _as_input_error(
        f'there is no tokenizer "{name}" to count tokens with; set tokenizer to a hub name or a folder'
    ):
        config = cached_file(name, "tokenizer_config.json")
    require(config, f'"{name}" has no tokenizer on the hub; set tokenizer to one that has')
    return ModelFiles(name, Path(str(config)).parent.name, local=False, weights=False)


def pretrained_kwargs(files: ModelFiles) -> dict[str, Any]:
    """Returns the arguments that make `from_pretrained` load this exact version and run none of its code."""
    return {"trust_remote_code": False} | ({} if files.local else {"revision": files.revision})


def load_config(files: ModelFiles) -> Any:
    with _as_input_error(f"cannot read the configuration of {files.location}"):
        config = AutoConfig.from_pretrained(files.location, **pretrained_kwargs(files))
    causal = set(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values())
    # Encoders have a causal variant too, but without `is_decoder` it looks ahead.
    encoder = getattr(config, "is_decoder", True) is False and not causal & set(config.architectures or ())
    require(
        config.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not encoder,
        f'{files.location} is a "{config.model_type}" model; name a causal language model',
    )
    return config


@functools.cache
def is_quantised(files: ModelFiles) -> bool:
    return bool(getattr(load_config(files), "quantization_config", None))


def load_model(files: ModelFiles, dtype: str, gpu_memory: dict[int, int] | None = None) -> Any:
    """Loads a model on the CPU, or spreads its layers evenly over GPUs that have so many bytes free."""
    options = {"dtype": dtype, "output_loading_info": True} | pretrained_kwargs(files)
    # By default transformers fetches kernels from the Hub and runs them. Only quantised models need them.
    options["use_kernels"] = None if is_quantised(files) else False
    if gpu_memory:
        options |= {"device_map": "balanced", "max_memory": gpu_memory}
    loaded: Any = AutoModelForCausalLM.from_pretrained(files.location, **options)
    model, report = loaded
    # transformers fills missing weights with random ones, which would give plausible wrong scores.
    missing = sorted(report["missing_keys"])
    require(not missing, f"{files.location} lacks {len(missing)} weights, such as {', '.join(missing[:2])}")
    return model


def load_tokenizer(files: ModelFiles) -> StreamTokenizer:
    with _as_input_error(f"cannot read the tokenizer of {files.location}"):
        inner = AutoTokenizer.from_pretrained(files.location, **pretrained_kwargs(files))
    if files.weights:
        config = load_config(files)
        ends = _end_tokens(files, config)
        templated = files.chat_template
        if templated is None:
            templated = not _is_base_model(files, config, inner, ends)
        else:
            has_template = bool(getattr(inner, "chat_template", None))
            require(
                has_template or not templated, f"{files.location} has no chat template; remove chat_template"
            )
        tokenizer = StreamTokenizer(inner, chat_template=templated, ends=ends)
    else:  # it counts for an endpoint, whose server applies the template
        tokenizer = StreamTokenizer(inner, chat_template=False)
    require(tokenizer.encode("a word"), f"{files.location} has no tokenizer; save one beside the model")
    return tokenizer


def _end_tokens(files: ModelFiles, config: Any) -> list[int]:
    """Returns the tokens at which transformers' `generate` stops."""
    with _as_input_error(f"cannot read generation_config.json of {files.location}"):
        options = pretrained_kwargs(files) | {"_raise_exceptions_for_missing_entries": False}
        path = cached_file(files.location, "generation_config.json", **options)
        ends = json.loads(Path(path).read_bytes()).get("eos_token_id") if path else None
    if ends is None:
        ends = getattr(config.get_text_config(), "eos_token_id", None)
    return [end for end in (ends if isinstance(ends, list) else [ends]) if isinstance(end, int) and end >= 0]


def _is_base_model(files: ModelFiles, config: Any, tokenizer: Any, ends: list[int]) -> bool:
    """Recognises a base model that ships with a chat template which it was never trained on."""
    if not files.local and re.search(r"[-_](base|pt)(-|$)", files.location.rpartition("/")[2], re.I):
        return True
    # Qwen's do, and differ from its instruct models in not stopping at the end of a turn.
    stops = {tokenizer.eos_token, *map(tokenizer.convert_ids_to_tokens, ends)}
    return config.model_type.startswith("qwen") and stops == {"<|endoftext|>"}


@contextmanager
def _as_input_error(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"{problem}: {first_line(error)}") from error


def list_model_files(folder: Path, *, weights: bool) -> list[Path]:
    suffixes = _OTHER_SUFFIXES + _WEIGHT_SUFFIXES if weights else _OTHER_SUFFIXES
    files = sorted(file for pattern in _GLOBS for file in folder.glob(pattern))
    return [file for file in files if file.suffix in suffixes and file.is_file()]


def is_unchanged(files: ModelFiles) -> bool:
    """Checks that a folder still holds the planned version. It is hashed again only if it was touched."""
    stats = ((file, file.stat()) for file in list_model_files(Path(files.location), weights=files.weights))
    return _matches(files, tuple((file, s.st_ino, s.st_size, s.st_ctime_ns) for file, s in stats))


def require_unchanged(planned: Iterable[ModelFiles]) -> None:
    for files in planned:
        require(
            not files.local or is_unchanged(files),
            f"{files.location} has changed since the run was planned; run it again",
        )


@functools.lru_cache(maxsize=64)
def _matches(files: ModelFiles, _cache_key: object) -> bool:
    return _hash_folder(Path(files.location), weights=files.weights).revision == files.revision


def _hash_folder(path: Path, *, weights: bool) -> ModelFiles:
    digest = hashlib.sha256()
    for file in list_model_files(path, weights=weights):
        with file.open("rb") as stream:
            digest.update(str(file.relative_to(path)).encode())
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return ModelFiles(str(path), digest.hexdigest(), local=True, weights=weights)
