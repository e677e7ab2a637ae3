"""Measures how much of a file's evidence the input gate of `recurrent` puts in the slots.

python -m benchmarks.training.gates --data locomo10.json gates.safetensors

A passage is 256 tokens with a sentence that a question needs. Its best quarter gets the slots, as at the
default settings, and the measure is the share of the key sentences' tokens among those.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from benchmarks.training.evidence import Marked, gain, percent, read_marked
from memhorizon.backends.contexts import gates
from memhorizon.backends.models.local import LocalReader
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.backends.stores.retention.rules import split_with_rules
from memhorizon.core.text.transcript import Transcript
from memhorizon.tasks.training.arguments import training_for_model
from memhorizon.tasks.training.recurrent import encode_message

TOKENS, SLOTS = 256, 64


def passages(history: Marked, reader: LocalReader, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields the gates' inputs for passages that do not overlap, and which tokens are in key sentences."""
    keys = {(each.event.id, each.key) for _, evidence in history.questions for each in evidence}
    transcript, prefix = Transcript(), list(reader.tokenizer.prefix)
    cut: list[list[tuple[int, bool]]] = [[]]
    for event in history.events:
        if len(cut[-1]) >= TOKENS:
            cut.append([])
        if sentences := [text for text, _ in split_with_rules(event.text, ())]:
            for index, piece in enumerate(encode_message(transcript, event, sentences, reader.tokenizer), -1):
                cut[-1] += [(token, (event.id, index) in keys) for token in piece]
    marked = [each[:TOKENS] for each in cut if len(each) >= TOKENS and any(key for _, key in each[:TOKENS])]
    for passage in random.Random(1000).sample(marked, min(count, len(marked))):
        state = reader.engine.start()
        reader.engine.prefill(state, prefix + [token for token, _ in passage])
        inputs = gates.features([value[0] for _, value in state.layers.values()])
        yield inputs[len(prefix) :], torch.tensor([key for _, key in passage])


def main(arguments: argparse.Namespace) -> None:
    training = training_for_model("recurrent", arguments.model, 0)
    assert training.model and training.files
    reader = ModelCache().load({training.model: training.files})[training.model]
    weights = {path.name: load_file(path) for path in arguments.weights}
    kept, generator = defaultdict(list), torch.Generator().manual_seed(1000)
    for history in read_marked(arguments.data):
        own = defaultdict(list)
        for inputs, needed in passages(history, reader, arguments.passages):
            scores = {name: gates.log_gates(each, inputs)[:, 0] for name, each in weights.items()}
            for name, score in (scores | {"random slots": torch.rand(TOKENS, generator=generator)}).items():
                own[name].append(float(needed[score.topk(SLOTS).indices].sum() / needed.sum()))
        for name, values in own.items():
            kept[name].append(values)
    first = kept[arguments.weights[0].name]
    print(sum(map(len, first)), "passages of", len(first), "histories")
    for name, shares in kept.items():
        print(f"{name}: {percent(shares)} kept; the first weights gain {gain(first, shares)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, nargs="+", help="from `memhorizon train recurrent --out`")
    parser.add_argument(
        "--data", type=Path, required=True, help="a LoCoMo, LongMemEval or conversations file"
    )
    parser.add_argument("--passages", type=int, default=4, help="for each history")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    main(parser.parse_args())
