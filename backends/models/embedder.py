"""The sentence-transformers models with which stores embed text, and read pairs of texts."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor

from memhorizon.backends.models.files import pretrained_kwargs
from memhorizon.core.errors import require
from memhorizon.core.process import heartbeat
from memhorizon.core.suite.model import ModelFiles
from memhorizon.core.text.words import NOT_LATIN

Side: TypeAlias = Literal["query", "document"] | None
_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}
_FOREIGN_SHARE = 0.3  # of a text's letters that are not Latin, or of its tokens that are the unknown token
_MULTILINGUAL_TOKENS = 2000  # not Latin, in the vocabulary; English BERT has about 1,300
_SAMPLE_CHARS = 100


class Encoded(NamedTuple):
    outputs: Tensor
    tokens: int  # that the model read
    cut: int = 0  # texts that were longer than the model reads
    unreadable: int = 0  # texts that its vocabulary does not cover
    saved_seconds: float = 0.0  # that an equal call took, if this one was answered from it


@dataclass(frozen=True)
class Embedder:
    """The embedding models of one system."""

    files: Mapping[str, ModelFiles]  # by the name that a store uses
    device: str = "cpu"
    # Overlapping jobs may use more models than the cache holds, and a store's time must include no load.
    _held: dict[str, Any] = field(default_factory=dict, compare=False)

    def load(self) -> int:
        """Loads the models now, so that no store's time includes that. Returns the bytes of their weights."""
        models = [self._model(name) for name in self.files]
        return sum(weight.nbytes for model in models for weight in model.parameters())

    def embed(self, name: str, texts: Sequence[str], side: Side = None) -> Encoded:
        """Returns [texts, dim] unit vectors, with the model's prompt for this side of a search."""
        model = self._model(name)
        encode = {"query": model.encode_query, "document": model.encode_document, None: model.encode}[side]
        prompt = _prompt(model, side)
        vectors = encode(
            list(texts),
            prompt=prompt,
            normalize_embeddings=True,
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        limit = model.max_seq_length
        rows = model.tokenizer([prompt + text for text in texts], truncation=True, max_length=limit + 1)
        lengths = [*map(len, rows["input_ids"])]
        return Encoded(
            vectors.float().cpu(),
            tokens=sum(min(length, limit) for length in lengths),
            cut=sum(length > limit for length in lengths),
            unreadable=sum(not self.can_read(name, text) for text in texts),
        )

    def encode_pairs(self, name: str, pairs: Sequence[tuple[str, str]]) -> Encoded:
        """Returns a cross-encoder's hidden states, averaged over each pair's tokens: [pairs, layers, dim]."""
        encoder = self._model(name)
        batch = encoder.tokenizer(list(pairs), padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            layers = encoder.model(**batch.to(self.device), output_hidden_states=True).hidden_states
        mask = batch["attention_mask"][:, None, :, None]
        means = (torch.stack(layers, dim=1) * mask).sum(dim=2) / mask.sum(dim=2)
        return Encoded(means.float().cpu(), int(mask.sum()))

    def score_pairs(self, name: str, pairs: Sequence[tuple[str, str]]) -> Encoded:
        """Returns a reranker's logit for each pair: [pairs]."""
        reranker = self._model(name)
        require(
            getattr(reranker, "num_labels", None) == 1,
            f"{name} is no reranker; name a cross-encoder that gives one score for a query and a text",
        )
        # The default sigmoid would round the best scores to 1, and so tie them.
        scores = reranker.predict(
            list(pairs), activation_fn=torch.nn.Identity(), convert_to_tensor=True, show_progress_bar=False
        )
        limit = reranker.max_seq_length
        lengths = [
            *map(len, reranker.tokenizer(list(pairs), truncation=True, max_length=limit + 1)["input_ids"])
        ]
        tokens, cut = sum(min(length, limit) for length in lengths), sum(n > limit for n in lengths)
        return Encoded(scores.float().cpu(), tokens, cut)

    def can_read(self, name: str, text: str) -> bool:
        """Returns False for a text that is largely in a script which the model was not made for."""
        if text.isascii():
            return True
        foreign = len(NOT_LATIN.findall(text))
        if foreign <= _FOREIGN_SHARE * sum(map(str.isalpha, text)):
            return True
        tokenizer = self._model(name).tokenizer
        ids = tokenizer.encode(text[:_SAMPLE_CHARS], add_special_tokens=False)
        return _knows_other_scripts(tokenizer) and ids.count(tokenizer.unk_token_id) <= _FOREIGN_SHARE * len(
            ids
        )

    def _model(self, name: str) -> Any:
        require(name in self.files, f'a store uses "{name}"; return that name from its embedding_models()')
        if name not in self._held:
            self._held[name] = _load(self.files[name], self.device)
        return self._held[name]


@functools.lru_cache(maxsize=4)
def _knows_other_scripts(tokenizer: Any) -> bool:
    """An English model spells other scripts out letter by letter, so it has few tokens for them."""
    tokens = tokenizer.batch_decode([[index] for index in range(len(tokenizer))])
    return sum(bool(NOT_LATIN.search(token)) for token in tokens) >= _MULTILINGUAL_TOKENS


def _prompt(model: Any, side: Side) -> str:
    """Returns the first prompt that is set. `encode_document` would prefer an empty one to "passage"."""
    names = _PROMPT_NAMES[side] if side else (model.default_prompt_name,)
    return next(filter(None, map(model.prompts.get, names)), "")


@functools.lru_cache(maxsize=4)
def _load(files: ModelFiles, device: str) -> Any:
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from transformers import PreTrainedConfig

    config, _ = PreTrainedConfig.get_config_dict(files.location, **pretrained_kwargs(files))
    classifies = any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ())
    kind = CrossEncoder if classifies else SentenceTransformer
    model = kind(
        files.location, device=device, model_kwargs={"use_kernels": False}, **pretrained_kwargs(files)
    )
    model.eval()
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):  # so that each batch of a long call counts as progress
            module.register_forward_pre_hook(heartbeat.beat)
    return model
