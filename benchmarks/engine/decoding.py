"""Times 64 replies of 64 tokens in one batch against one at a time, on a model with random weights."""

import argparse
import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from benchmarks.engine.shapes import SHAPES, default_device, random_model
from benchmarks.engine.timing import describe, print_kernels, timed
from memhorizon.backends.engine.decoding.text import GreedyDecoder
from memhorizon.backends.engine.factory import build_engine
from memhorizon.core.engine import Engine, Probe, Request


class _NoText:
    """A tokenizer without an end token, so that every reply runs to its limit."""

    ends = frozenset[int]()
    for_grammars = None

    def encode(self, text: str) -> list[int]:
        return []

    def decode(self, tokens: Sequence[int]) -> str:
        return ""


def replies(engine: Engine[Any], count: int, prompt: int, tokens: int, *, together: bool) -> list[list[int]]:
    """Each reply follows `prompt` tokens of its own, under `sinks`."""
    rng, decoders = random.Random(0), [GreedyDecoder(_NoText(), tokens, one_line=False) for _ in range(count)]
    requests = [
        Request(
            engine.start(2048, 4),
            [rng.randrange(90) for _ in range(prompt - 1)],
            probes=[Probe((1,), decoder=decoder, limit=tokens)],
        )
        for decoder in decoders
    ]
    for batch in [requests] if together else ([request] for request in requests):
        engine.run(batch)
    return [decoder.tokens for decoder in decoders]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="4b")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--prompt", type=int, default=64, help="tokens before each reply")
    parser.add_argument("--alone", type=int, default=8, help="how many replies are timed one at a time")
    parser.add_argument("--profile", action="store_true", help="also show where a GPU's time goes")
    args = parser.parse_args()
    device = default_device()
    model = random_model(args.shape, getattr(torch, args.dtype), device)
    engine = build_engine(model, packed=True, in_place=True)
    for together in (False, True):  # warms both up
        replies(engine, 64 if together else 1, args.prompt, 2, together=together)
    alone, alone_seconds = timed(lambda: replies(engine, args.alone, args.prompt, 64, together=False))
    batch, seconds = timed(lambda: replies(engine, 64, args.prompt, 64, together=True))
    one_at_a_time, equal = alone_seconds * 64 / args.alone, sum(map(list.__eq__, alone, batch))
    print(f"{args.shape}, {args.dtype}, {describe(device)}; {equal} of {args.alone} replies are equal")
    print(
        f"{seconds:.2f} s together, {one_at_a_time:.1f} s one at a time: {one_at_a_time / seconds:.1f} times"
    )
    for count in (1, 64) if args.profile else ():
        print_kernels(partial(replies, engine, count, args.prompt, 16, together=True))


if __name__ == "__main__":
    main()
