"""Times how fast each kind of KV cache reads a stream, with its default options and random weights."""

import argparse

import torch

from benchmarks.engine.shapes import SHAPES, default_device, random_model
from benchmarks.engine.timing import describe, timed
from memhorizon.backends.engine.factory import build_engine
from memhorizon.core.suite import registry
from memhorizon.tasks.catalog import load_catalog

CONTEXTS = "window sinks random_slots knorm keydiff tova snapkv h2o expected_attention kivi infllm"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CONTEXTS.split())
    parser.add_argument("--shape", choices=SHAPES, default="8b")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--window", type=int, default=2048)
    parser.add_argument("--tokens", type=int, default=4096, help="timed, once the window is full")
    args = parser.parse_args()
    load_catalog()
    device = default_device()
    model = random_model(args.shape, getattr(torch, args.dtype), device)
    engine = build_engine(model, packed=True, in_place=True)
    ids = torch.randint(model.config.vocab_size, (args.window + args.tokens,)).tolist()
    print(f"{args.shape}, {args.dtype}, {describe(device)}, W = {args.window}")
    for name in args.names:
        view = registry.context.get(name)().open(engine, args.window)
        view.losses(ids[: args.window])
        _, seconds = timed(view.losses, ids[args.window :])
        print(f"{name}: {args.tokens / seconds:,.0f} tokens/s")


if __name__ == "__main__":
    main()
