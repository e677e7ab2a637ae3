"""Packs probes into one pass as a prefix tree, so that tokens they share are read once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from memhorizon.core.engine import Probe, Tokens


@dataclass
class Tree:
    """Tokens in depth-first order: token j is an ancestor of token i if `j <= i < ends[j]`.

    The first `trunk` tokens continue the stream, and the probes branch from the last of them.
    """

    trunk: int
    tokens: list[int]
    depths: list[int]
    ends: list[int]
    # For each probe and option: the rows that predict the option's tokens.
    rows: list[list[list[int]]] = field(default_factory=list)


def grow(trunk: Tokens, probes: Sequence[Probe] = ()) -> Tree:
    tokens, depths = list(trunk), list(range(len(trunk)))
    ends = [0] * len(trunk)
    paths: dict[tuple[int, ...], list[int]] = {}
    path: list[int] = []
    for branch in sorted({probe.prompt + option[:-1] for probe in probes for option in probe.options}):
        shared = 0
        while shared < min(len(path), len(branch)) and tokens[path[shared]] == branch[shared]:
            shared += 1
        path = path[:shared] + list(range(len(tokens), len(tokens) + len(branch) - shared))
        tokens += branch[shared:]
        depths += range(len(trunk) + shared, len(trunk) + len(branch))
        ends += [0] * (len(branch) - shared)
        for row in path:
            ends[row] = len(tokens)
        paths[branch] = path
    ends[: len(trunk)] = [len(tokens)] * len(trunk)
    rows = [[paths[p.prompt + option[:-1]][len(p.prompt) - 1 :] for option in p.options] for p in probes]
    return Tree(len(trunk), tokens, depths, ends, rows)


def batches(probes: Sequence[Probe], size: int) -> Iterator[list[Probe]]:
    """Runs of probes with about `size` tokens. A longer probe goes alone."""
    batch: list[Probe] = []
    used = 0
    for probe in probes:
        length = len(probe.prompt) + sum(len(option) - 1 for option in probe.options)
        if batch and used + length > size:
            yield batch
            batch, used = [], 0
        batch.append(probe)
        used += length
    if batch:
        yield batch
