"""Times streaming loss against stock transformers and against the matrix-product limit, in one run.

Both read the same tokens with the same model, dtype and threads. Stock transformers decodes the stream's
start one token at a time, where its cache is smallest and its losses must equal ours. With --random, the
weights and tokens are random, and nothing but torch and transformers is needed.
"""

import argparse
import cProfile
import re
from itertools import pairwise
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.engine.shapes import SHAPES, default_device, matmul_parameters, random_model
from benchmarks.engine.timing import describe, peak_flops, print_kernels, timed
from memhorizon import stream_losses
from memhorizon.backends.contexts.dense import Dense
from memhorizon.backends.engine.factory import build_engine
from memhorizon.core.engine import Probe

STOCK_TOKENS = 256
MIN_TOLERANCE = 1e-3  # of a token's loss
KERNELS = {
    "linear layers": r"mkldnn\.(?!_reorder)|_nn\.linear",
    "fused attention": "scaled_dot_product_attention",
    "packing the weights": "_reorder_linear_weight",
}


@torch.inference_mode()
def token_by_token(model: Any, ids: torch.Tensor) -> torch.Tensor:
    cache, losses = None, []
    for token, target in pairwise(ids):
        output = model(token.view(1, 1), cache=cache, use_cache=True)
        cache = output.cache
        losses.append(-output.logits[0, -1].float().log_softmax(-1)[target])
    return torch.stack(losses).cpu()


@torch.inference_mode()
def tolerance(model: Any, ids: torch.Tensor, stepwise: torch.Tensor) -> float:
    """Returns twice the rounding error of the stock model: its one pass against its own steps."""
    logits = model(ids[None, :-1], use_cache=False).logits[0].float()
    at_once = torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none").cpu()
    return max(MIN_TOLERANCE, 2 * float((at_once - stepwise).abs().max()))


def text_ids(name: str, count: int) -> torch.Tensor:
    from memhorizon.tasks.benchmarks.threeh.text import default_text

    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    return torch.tensor(tokenizer.encode("\n".join(default_text()), verbose=False)[:count])


def time_dense(model: Any, count: int) -> None:
    """Times a history with four probes along it."""
    quarters = torch.randint(model.config.vocab_size, (4, count // 4)).tolist()
    view, probe = Dense().open(build_engine(model), 1), Probe((1,) * 32, ((2, 3), (4, 5)))
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    _, seconds = timed(view.score_segments, [(ids, [probe]) for ids in quarters])
    peak = f", peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if torch.cuda.is_available() else ""
    print(f"dense on {count:,} tokens: {count / seconds:.0f} tokens/s{peak}")


def profile(model: Any, ids: torch.Tensor, window: int, limit: float) -> None:
    """Prints where the time goes."""
    if ids.is_cuda:
        print_kernels(lambda: stream_losses(model, ids[: 16 * window], "sinks", window))
        return
    with cProfile.Profile() as profiler:
        losses, seconds = timed(stream_losses, model, ids, "sinks", window)
    print(f"Profiled: {seconds:.1f} s, {len(losses) / seconds / limit:.0%} of the last round's limit")
    # Not by pstats, which keeps only one of the kernels that share a name, as oneDNN's do.
    calls = [(call.code, call.inlinetime) for call in profiler.getstats() if isinstance(call.code, str)]
    shares = {
        part: sum(own for name, own in calls if re.search(pattern, name)) / seconds
        for part, pattern in KERNELS.items()
    }
    for part, share in (shares | {"the rest": 1 - sum(shares.values())}).items():
        print(f"{part}: {share:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--random", choices=SHAPES, help="a model of this shape, in place of --model")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--window", type=int, default=256)
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dense", type=int, metavar="TOKENS", help="also time dense on this many")
    parser.add_argument("--profile", action="store_true", help="also show where the time goes")
    args = parser.parse_args()

    device, dtype = default_device(), getattr(torch, args.dtype)
    if args.random:
        model = random_model(args.random, dtype, device)
        ids = torch.randint(model.config.vocab_size, (args.tokens + 1,))
    else:
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype)
        ids = text_ids(args.model, args.tokens + 1)
    model, ids = model.to(device), ids.to(device)
    token_by_token(model, ids[:8])  # both are warmed up
    stream_losses(model, ids[: 8 * args.window if ids.is_cuda else 64], window=args.window)
    start = ids[: min(args.window, STOCK_TOKENS) + 1]

    name = f"random {args.random}" if args.random else args.model
    print(f"{name}, {args.dtype}, {describe(device)}, W = {args.window}")
    ratios, shares = [], []
    for _ in range(args.repeats):
        stock, stock_seconds = timed(token_by_token, model, start)
        ours, our_seconds = timed(stream_losses, model, ids, "sinks", args.window)
        flops = peak_flops(device, dtype)
        stock_rate, rate = len(stock) / stock_seconds, len(ours) / our_seconds
        limit, error = flops / (2 * matmul_parameters(model)), float((ours[: len(stock)] - stock).abs().max())
        ratios.append(rate / stock_rate)
        shares.append(rate / limit)
        print(
            f"tokens/s: stock {stock_rate:.1f}, streaming {rate:.0f}, limit {limit:.0f} "
            f"({flops / 1e9:.0f} GFLOP/s); losses differ by {error:.1e}"
        )
        if not error <= tolerance(model, start, stock):
            raise SystemExit("the losses disagree, so the speeds cannot be compared")
    print(f"{median(ratios):.1f} times stock, {median(shares):.0%} of the limit (medians of {args.repeats})")
    if args.profile:
        profile(model, ids, args.window, limit)
    if args.dense:
        time_dense(model, args.dense)


if __name__ == "__main__":
    main()
