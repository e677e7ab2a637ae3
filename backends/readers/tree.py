"""Packs probes into one pass as a prefix tree, so that tokens they share are read once."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from memhorizon.core.engine import Probe, Tokens


@dataclass
class Tree:
    """Tokens in depth-first order: token j is an ancestor of token i if `j <= i < ends[j]`.

    The first `trunk` tokens continue the stream, and the probes branch from them.
    """

    trunk: int
    tokens: list[int]
    depths: list[int]
    ends: list[int]
    # For each probe and option: the rows that predict the option's tokens.
    rows: list[list[list[int]]] = field(default_factory=list)


def grow(trunk: Tokens, probes: Sequence[Probe] = ()) -> Tree:
    tree = Tree(len(trunk), list(trunk), list(range(len(trunk))), [len(trunk)] * len(trunk))
    paths: dict[int, dict[tuple[int, ...], list[int]]] = {}
    for back in sorted({probe.back for probe in probes}):  # depth first: the latest fork comes first
        branches = {p.prompt + option[:-1] for p in probes if p.back == back for option in p.options}
        paths[back] = _branch(tree, len(trunk) - back, branches)
    tree.rows = [
        [paths[p.back][p.prompt + option[:-1]][len(p.prompt) - 1 :] for option in p.options] for p in probes
    ]
    return tree


def _branch(tree: Tree, fork: int, branches: set[tuple[int, ...]]) -> dict[tuple[int, ...], list[int]]:
    """Adds branches after the trunk's first `fork` tokens, and returns the rows of each."""
    tokens = tree.tokens
    paths = {}
    path: list[int] = []
    for branch in sorted(branches):
        shared = 0
        while shared < min(len(path), len(branch)) and tokens[path[shared]] == branch[shared]:
            shared += 1
        path = path[:shared] + list(range(len(tokens), len(tokens) + len(branch) - shared))
        tokens += branch[shared:]
        tree.depths += range(fork + shared, fork + len(branch))
        tree.ends += [0] * (len(branch) - shared)
        for row in path:
            tree.ends[row] = len(tokens)
        paths[branch] = path
    tree.ends[:fork] = [len(tokens)] * fork
    return paths


def passes(tokens: Tokens, probes: Sequence[Probe], size: int) -> Iterator[tuple[Tokens, list[Probe]]]:
    """Cuts a stream and its probes into trees of at most `size` tokens. A longer probe goes alone."""
    waiting, start = deque(probes), 0
    while waiting or start < len(tokens):
        end, room, batch = start, size, []
        while room > 0:
            place = len(tokens) - (waiting[0].back if waiting else 0)
            step = min(place - end, room)
            end, room = end + step, room - step
            if not waiting or end < place or room < min(size, _size(waiting[0])):
                break
            room -= _size(waiting[0])
            batch.append(waiting.popleft())
        yield tokens[start:end], [replace(probe, back=probe.back - len(tokens) + end) for probe in batch]
        start = end


def _size(probe: Probe) -> int:
    return len(probe.prompt) + sum(len(option) - 1 for option in probe.options)
