"""The scorer's two small models: one for entailment, and one that finds where a text answers a question.

Each input runs alone, in float32 on the CPU, so that no verdict depends on a batch or a GPU.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

from memhorizon.core.errors import InputError, first_line

_MAX_PAIR_TOKENS, _MAX_TEXT_TOKENS, _MAX_SPAN_TOKENS = 256, 384, 20
_MAX_QUESTION_CHARACTERS = 400  # its end, where a long one asks


class HubModel(NamedTuple):
    name: str
    revision: str
    head: str  # its Auto class in transformers
    tokenizer_files: tuple[str, ...]


ENTAILMENT = HubModel(
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
    "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    "AutoModelForSequenceClassification",
    ("tokenizer.json",),
)
EXTRACTION = HubModel(
    "deepset/roberta-base-squad2",
    "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4",
    "AutoModelForQuestionAnswering",
    ("vocab.json", "merges.txt"),
)


class Relation(NamedTuple):
    """The probabilities that an answer entails the gold, and that it contradicts it."""

    entails: float
    contradicts: float


@functools.lru_cache(maxsize=10_000)
def relate(question: str, answer: str, gold: str) -> Relation:
    import torch  # slow to import

    (tokenizer, model), asked = _load(ENTAILMENT), question[-_MAX_QUESTION_CHARACTERS:]
    pair = f"{asked} {answer}", f"{asked} {gold}"
    inputs = tokenizer(*pair, truncation=True, max_length=_MAX_PAIR_TOKENS, return_tensors="pt")
    with torch.inference_mode():
        probabilities = model(**inputs).logits[0].softmax(-1).tolist()
    return Relation(*(probabilities[model.config.label2id[name]] for name in ("entailment", "contradiction")))


@functools.lru_cache(maxsize=10_000)
def answer_probabilities(question: str, text: str, spans: tuple[tuple[int, int], ...]) -> list[float]:
    """Returns for each span of the text the probability that the answer reaches it before any other.

    Only the end of a long text is read, and earlier spans get 0.
    """
    import torch

    tokenizer, model = _load(EXTRACTION)
    inputs = tokenizer(
        question[-_MAX_QUESTION_CHARACTERS:],
        text,
        truncation=True,
        max_length=_MAX_TEXT_TOKENS,
        return_offsets_mapping=True,
        return_tensors="pt",
    )
    in_text = torch.tensor([part == 1 for part in inputs.sequence_ids()])
    starts, ends = inputs.pop("offset_mapping")[0][in_text].T
    with torch.inference_mode():
        output = model(**inputs)
    logits = output.start_logits[0][in_text, None] + output.end_logits[0][None, in_text]
    is_span = torch.ones_like(logits, dtype=torch.bool).triu().tril(_MAX_SPAN_TOKENS)
    by_first_and_last = logits.masked_fill(~is_span, -torch.inf).flatten().softmax(0).view_as(logits)
    found, after_previous = [], 0
    for start, end in spans:
        first, after = int((ends <= start).sum()), int((starts < end).sum())
        found.append(float(by_first_and_last[after_previous:after, first:].sum()))
        after_previous = after
    return found


def download(model: HubModel) -> Path:
    """Returns the model's folder in the hub's cache. Once it is there, this needs no network."""
    from huggingface_hub import hf_hub_download

    files = ("config.json", "tokenizer_config.json", "model.safetensors", *model.tokenizer_files)
    try:
        paths = [hf_hub_download(model.name, name, revision=model.revision) for name in files]
    except Exception as error:
        raise InputError(
            f"the offline scorer needs {model.name}, which could not be fetched: {first_line(error)}\n"
            f"Run `hf download {model.name} {' '.join(files)} --revision {model.revision}` where the hub "
            "can be reached, and copy it into this machine's Hugging Face cache"
        ) from error
    return Path(paths[0]).parent


@functools.cache
def _load(model: HubModel) -> tuple[Any, Any]:
    folder = download(model)
    import transformers

    transformers.utils.logging.disable_progress_bar()
    network = getattr(transformers, model.head).from_pretrained(folder, dtype="float32", use_kernels=False)
    side = "left" if model == EXTRACTION else "right"
    return transformers.AutoTokenizer.from_pretrained(folder, truncation_side=side), network.eval()
