"""Compares the eviction scores with kvpress's, on the same keys, values and queries of a Llama model.

kvpress needs an older transformers, so `kvpress_scores.py` runs under the Python of another environment. It
gets the cache at a stream's first and last eviction, and the queries as the model's own layers gave them.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from memhorizon import CachedLayer, HeadEviction
from memhorizon.backends.contexts.kv.expected_attention import ExpectedAttention
from memhorizon.backends.contexts.kv.h2o import H2O
from memhorizon.backends.contexts.kv.keydiff import KeyDiff
from memhorizon.backends.contexts.kv.knorm import KeyNorm
from memhorizon.backends.contexts.kv.snapkv import SnapKV
from memhorizon.backends.contexts.kv.tova import TOVA
from memhorizon.backends.engine.factory import build_engine
from memhorizon.tasks.benchmarks.threeh.text import default_text

WINDOW, SINKS, SLOTS, BLOCK = 256, 4, 128, 32
EVICTIONS = 9
POLICIES: dict[str, type[HeadEviction]] = {
    "h2o": H2O,
    "tova": TOVA,
    "snapkv": SnapKV,
    "knorm": KeyNorm,
    "keydiff": KeyDiff,
    "expected_attention": ExpectedAttention,
}


def record(name: str, model: Any, tokens: list[int]) -> list[dict[str, Any]]:
    """Streams the tokens under a policy, and returns each layer's inputs and scores at two evictions."""
    engine = build_engine(model)
    queries: dict[Any, list[Tensor]] = defaultdict(list)
    projections = [layer.self_attn.q_proj for layer in engine.model.get_submodule("model.layers").children()]
    for projection in projections:
        projection.register_forward_hook(lambda module, _, output: queries[module].append(output))  # type: ignore[union-attr]
    policy = POLICIES[name](SLOTS, BLOCK, SINKS)
    cases, score = [], policy.score

    def recording(layer: CachedLayer) -> Tensor:
        scores, seen = score(layer), torch.cat(queries[projections[layer.module.index]], dim=1)
        # kvpress sums attention over one prefill, so it has nothing like a later sum.
        if seen.shape[1] == WINDOW - 1 or (seen.shape[1] == len(tokens) - 1 and name != "h2o"):
            own = scores.float().expand(layer.keys.shape[:2])
            if name == "h2o":  # kvpress divides each sum by its number of queries
                own = own / torch.arange(WINDOW - 1, 0, -1)
            cases.append(
                {"method": name, "queries": seen, "keys": layer.keys, "values": layer.values, "scores": own}
            )
        return scores

    policy.score = recording  # type: ignore[method-assign]
    policy.open(engine, WINDOW).losses(tokens)
    return cases


def evicted(scores: Tensor) -> Tensor:
    """Marks each head's lowest block."""
    lowest = scores.argsort(stable=True)[:, :BLOCK]
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, lowest, True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="of an environment that has kvpress")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    text = "\n\n".join(list(default_text())[:50])
    tokens = AutoTokenizer.from_pretrained(args.model).encode(text)[: WINDOW + (EVICTIONS - 1) * BLOCK]
    cases = [case for name in POLICIES for case in record(name, model, tokens)]
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.pt"), Path(folder, "scores.pt")
        torch.save([{key: value for key, value in case.items() if key != "scores"} for case in cases], inputs)
        script = Path(__file__).with_name("kvpress_scores.py")
        subprocess.run([args.python, "-I", script, args.model, inputs, outputs], check=True)
        theirs = torch.load(outputs)

    print(f"{'method':20}{'heads':>8}{'largest difference':>20}{'same evictions':>20}")
    candidates = slice(SINKS, SINKS + SLOTS + BLOCK)
    for name in POLICIES:
        pairs = [
            (case["scores"], other)
            for case, other in zip(cases, theirs, strict=True)
            if case["method"] == name
        ]
        own, other = (torch.cat(side)[:, candidates] for side in zip(*pairs, strict=True))
        difference = ((own - other).abs().amax(dim=1) / other.abs().amax(dim=1)).max()
        same = f"{int((evicted(own) & evicted(other)).sum()):,} of {len(own) * BLOCK:,}"
        print(f"{name:20}{len(own):8}{difference:20.1e}{same:>20}")


if __name__ == "__main__":
    main()
