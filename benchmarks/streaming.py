"""Times streaming loss against stock transformers decoding one token at a time, in one run.

Both read the same tokens with the same model, dtype and threads. Stock transformers is timed on the first
window, where its cache is smallest and its losses must equal ours.
"""

import argparse
import statistics
import time
from itertools import pairwise
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from memhorizon import stream_losses
from memhorizon.tasks.threeh.text import default_text


@torch.inference_mode()
def token_by_token(model: Any, ids: torch.Tensor) -> torch.Tensor:
    cache, losses = None, []
    for token, target in pairwise(ids):
        output = model(token.view(1, 1), cache=cache, use_cache=True)
        cache = output.cache
        losses.append(-output.logits[0, -1].float().log_softmax(-1)[target])
    return torch.stack(losses).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--window", type=int, default=256)
    parser.add_argument("--tokens", type=int, default=4096)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    model.to(device)
    tokenizer: Any = AutoTokenizer.from_pretrained(args.model)
    tokens = tokenizer.encode("\n".join(default_text()), verbose=False)
    ids = torch.tensor(tokens[: args.tokens + 1], device=device)
    token_by_token(model, ids[:8])  # both are warmed up
    stream_losses(model, ids[:64], window=args.window)

    print(f"{args.model}, float32, {device}, {torch.get_num_threads()} threads, W = {args.window}")
    ratios = []
    for _ in range(args.repeats):
        start = time.perf_counter()
        stock = token_by_token(model, ids[: args.window + 1])
        middle = time.perf_counter()
        ours = stream_losses(model, ids, context="sinks", window=args.window)
        stock_rate, our_rate = len(stock) / (middle - start), len(ours) / (time.perf_counter() - middle)
        error = float((ours[: len(stock)] - stock).abs().max())
        ratios.append(our_rate / stock_rate)
        print(f"stock {stock_rate:.1f} tokens/s, streaming {our_rate:.0f}; losses differ by {error:.1e}")
        if error > 1e-3:
            raise SystemExit("the losses disagree, so the speeds cannot be compared")
    print(f"streaming is {statistics.median(ratios):.1f} times as fast (median of {args.repeats})")


if __name__ == "__main__":
    main()
