"""Runs a tree of requests: it fills each forward pass from several branches, and decodes in batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from memhorizon.backends.engine.attention.forward_pass import ForwardPass
from memhorizon.backends.engine.attention.packed_passes import PackedPasses
from memhorizon.backends.engine.batch.decode import Generation, Reply, decode
from memhorizon.backends.engine.batch.log_probs import LogProbs
from memhorizon.backends.engine.batch.prefix_tree import Branch, Chunk, root_branches
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.model.backbone import Backbone
from memhorizon.backends.engine.probe_tree import ProbeTree
from memhorizon.core.engine import Request

_MAX_GENERATIONS = 256  # in one batch
_MIN_SHARE = 4  # a long branch joins a pass only if this part of it is free, since each adds attention calls
_MAX_PADDING = 2  # the ratio of a decoding batch's columns to its shortest row's, apart from short ones
_SHORT_KEYS = 256


class _Part(NamedTuple):
    """One branch's part of a forward pass."""

    branch: Branch
    chunk: Chunk
    tree: ProbeTree
    attention: ForwardPass
    offset: int  # of its first row


@dataclass(frozen=True)
class BatchLimits:
    tokens: int  # in one forward pass
    keys: int  # that waiting generations hold together


class Execution:
    def __init__(self, backbone: Backbone, limits: BatchLimits) -> None:
        self._backbone, self._limits = backbone, limits
        self._log_probs = LogProbs(backbone)
        self._losses: list[tuple[Request[KVCache], slice]] = []
        self._scores: list[tuple[list[float], slice]] = []  # an option's list, and its tokens' places
        self._waiting: list[Generation] = []

    def run(self, requests: Sequence[Request[KVCache]]) -> None:
        for request in requests:
            request.scores = [[] for _ in request.probes]
        stack = root_branches(requests)[::-1]  # depth first, so that few caches are held at once
        while stack:
            if parts := self._fill_pass(stack):
                self._forward(parts)
        self._decode()
        values = self._log_probs.read()
        for request, place in self._losses:
            request.losses += [-value for value in values[place]]
        for scores, place in self._scores:
            scores.append(sum(values[place]))

    def _fill_pass(self, stack: list[Branch]) -> list[_Part]:
        """Takes chunks from the top of the stack. Finished branches give way to those that follow them."""
        parts: list[_Part] = []
        started: list[Branch] = []
        used, decoders = 0, _MAX_GENERATIONS
        while stack and used < self._limits.tokens and decoders > 0:
            branch, room = stack.pop(), self._limits.tokens - used
            if branch.is_done:
                stack += [*branch.finish()][::-1]
                continue
            started.append(branch)
            if parts and room < min(branch.tokens_left, self._limits.tokens // _MIN_SHARE):
                break
            cache = branch.cache
            keys = min(cache.window or cache.length + room, cache.length + room) + branch.longest_reply
            if branch.longest_reply and not parts and self._decoders_left(keys) <= 0:
                self._decode()
            decoders = self._decoders_left(keys) if branch.longest_reply else _MAX_GENERATIONS
            chunk = branch.next_chunk(room, decoders if parts else max(1, decoders), is_alone=not parts)
            if not (chunk.tokens or chunk.probes):
                break
            tree = ProbeTree(chunk.tokens, chunk.forked_probes)
            parts.append(_Part(branch, chunk, tree, (cache.pass_class() or ForwardPass)(cache, tree), used))
            self._fork_generations(parts[-1])
            used += len(tree.tokens)
        stack += started[::-1]
        return parts

    def _decoders_left(self, keys: int) -> int:
        """Returns how many more generations of so many keys fit. Each holds its own copy of them."""
        free = self._limits.keys - sum(generation.most_keys for generation in self._waiting)
        return min(_MAX_GENERATIONS - len(self._waiting), free // max(1, keys))

    def _fork_generations(self, part: _Part) -> None:
        by_row: dict[int, Generation] = {}
        for placed, rows in zip(part.chunk.probes, part.tree.rows, strict=True):
            if decoder := placed.probe.decoder:
                if (row := rows[0][0]) not in by_row:
                    by_row[row] = Generation(part.attention.fork(row), [], part.offset + row)
                by_row[row].replies.append(Reply(decoder, placed.probe.limit, placed.request))
        self._waiting += by_row.values()

    def _forward(self, parts: Sequence[_Part]) -> None:
        attention = PackedPasses([part.attention for part in parts])
        tokens = [token for part in parts for token in part.tree.tokens]
        hidden = self._backbone.forward(tokens, attention.positions, attention)
        for part in parts:
            if part.chunk.tokens:
                trunk = hidden[part.offset : part.offset + len(part.chunk.tokens)]
                part.branch.cache.after_pass(part.chunk.tokens, trunk, self._backbone.logits)
            self._want_losses(part)
            self._want_scores(part)
            _meter_keys(part)
        self._log_probs.compute(hidden)
        _keep_last_rows(self._waiting, hidden)

    def _want_losses(self, part: _Part) -> None:
        start, end = part.chunk.start, part.chunk.start + len(part.chunk.tokens)
        places: dict[tuple[int, ...], slice] = {}  # requests with equal targets share them
        for request in part.branch.requests:
            unscored = len(request.tokens) - len(request.targets)
            if end > (first := max(start, unscored)):
                targets = tuple(request.targets[first - unscored : end - unscored])
                if targets not in places:
                    rows = range(part.offset + first - start, part.offset + end - start)
                    places[targets] = self._log_probs.want(rows, targets)
                self._losses.append((request, places[targets]))

    def _want_scores(self, part: _Part) -> None:
        for placed, paths in zip(part.chunk.probes, part.tree.rows, strict=True):
            for option, rows in zip(placed.probe.options, paths, strict=False):
                place = self._log_probs.want((part.offset + row for row in rows), option)
                self._scores.append((placed.request.scores[placed.number], place))

    def _decode(self) -> None:
        """Decodes the waiting generations, in batches of about one length."""
        waiting, self._waiting = sorted(self._waiting, key=lambda each: len(each.cache.positions)), []
        while waiting:
            longest = _MAX_PADDING * max(_SHORT_KEYS, len(waiting[0].cache.positions))
            count = sum(len(each.cache.positions) <= longest for each in waiting)
            decode(self._backbone, waiting[:count], max_draft=self._limits.tokens - 1)
            del waiting[:count]


def _meter_keys(part: _Part) -> None:
    """Charges each request for the keys that its own queries saw."""
    counts = part.attention.key_counts.tolist()
    in_trunk = max(counts[: part.tree.trunk], default=0)
    for request in part.branch.requests:
        request.keys_attended = max(request.keys_attended, in_trunk)
    for placed, paths in zip(part.chunk.probes, part.tree.paths, strict=True):
        request = placed.request
        request.keys_attended = max(request.keys_attended, *(counts[row] for rows in paths for row in rows))


def _keep_last_rows(generations: Sequence[Generation], hidden: Tensor) -> None:
    for generation in generations:
        if generation.hidden is None:
            generation.hidden = hidden[generation.row].clone()
