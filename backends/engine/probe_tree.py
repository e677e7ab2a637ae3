"""Packs probes into one forward pass as a prefix tree, so that the tokens they share are read once."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise, takewhile
from typing import TypeAlias

from memhorizon.core.engine import Probe, Tokens

_Branch: TypeAlias = tuple[tuple[int, int], ...]  # each token, with its `prompt_tokens`


class ProbeTree:
    """Tokens in depth-first order: token j is an ancestor of token i if `j <= i < ends[j]`.

    The first `trunk` tokens continue the stream, and the probes branch from them.
    """

    def __init__(self, trunk: Tokens, probes: Sequence[Probe] = ()) -> None:
        self.trunk = len(trunk)
        self.tokens = list(trunk)
        self.depths = list(range(self.trunk))
        self.ends = [self.trunk] * self.trunk
        self.prompt_tokens = [0] * self.trunk  # of a fixed prompt, on the path to each token
        paths: dict[int, dict[_Branch, list[int]]] = {}
        for from_end in sorted({probe.from_end for probe in probes}):  # depth first, so the latest fork first
            branches = {branch for p in probes if p.from_end == from_end for branch in _branches(p)}
            paths[from_end] = self._add_branches(self.trunk - from_end, branches)
        # For each probe and option: all its rows, and those that predict the option's tokens.
        self.paths = [[paths[probe.from_end][branch] for branch in _branches(probe)] for probe in probes]
        self.rows = [
            [rows[len(probe.prompt) - 1 :] for rows in own]
            for probe, own in zip(probes, self.paths, strict=True)
        ]

    def _add_branches(self, fork: int, branches: set[_Branch]) -> dict[_Branch, list[int]]:
        """Adds branches after the trunk's first `fork` tokens, and returns the rows of each."""
        paths: dict[_Branch, list[int]] = {(): []}
        for previous, branch in pairwise([(), *sorted(branches)]):
            shared, start = common_prefix_length(previous, branch), len(self.tokens)
            self.tokens += [token for token, _ in branch[shared:]]
            self.prompt_tokens += [count for _, count in branch[shared:]]
            self.depths += range(fork + shared, fork + len(branch))
            self.ends += [0] * (len(branch) - shared)
            paths[branch] = [*paths[previous][:shared], *range(start, len(self.tokens))]
            for row in paths[branch]:
                self.ends[row] = len(self.tokens)
        self.ends[:fork] = [len(self.tokens)] * fork
        return paths


def _branches(probe: Probe) -> list[_Branch]:
    """Returns the model's input for each option, or the prompt alone for a probe with a decoder."""
    inputs = [probe.prompt + option[:-1] for option in probe.options] or [probe.prompt]
    start, fixed = probe.fixed.start, len(probe.fixed)
    return [tuple((t, min(fixed, max(0, i + 1 - start))) for i, t in enumerate(ids)) for ids in inputs]


def common_prefix_length(*sequences: Iterable[Hashable]) -> int:
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))
