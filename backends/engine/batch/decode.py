"""Decodes a batch of generations to their ends. Each step is one pass, and waits once for the device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.decode_batch import BatchCache, DecodeStep
from memhorizon.backends.engine.cache.kv_cache import KVCache
from memhorizon.backends.engine.decoding.prompt_lookup import draft_tokens
from memhorizon.backends.engine.decoding.text import GreedyDecoder
from memhorizon.backends.engine.model.backbone import Backbone
from memhorizon.backends.engine.transfer import to_device
from memhorizon.core.engine import Decoder, Request, Tokens, check_finite

_MAX_DRAFTING_ROWS = 4  # in a larger batch, wrong drafts cost more than right ones save


class Reply(NamedTuple):
    decoder: Decoder
    limit: int
    request: Request[KVCache]


@dataclass
class Generation:
    """The replies that continue one prompt. They share a row of the batch while they choose alike."""

    cache: KVCache
    replies: list[Reply]
    row: int  # of the prompt's last token, in the pass that reads it
    hidden: Tensor | None = None  # [hidden], that row's output

    @property
    def most_keys(self) -> int:
        return len(self.cache.positions) + max(reply.limit for reply in self.replies)


@dataclass
class _Row:
    index: int  # in the batch's cache
    replies: list[Reply]
    text: list[int] | None  # all its tokens, if it drafts from them
    room: int  # for drafted tokens, within the limit
    inputs: Tokens = ()
    draft: Tokens = ()


class _Logits:
    """A step's [rows, vocabulary] logits. They come to the host whole only if some decoder is constrained."""

    def __init__(self, logits: Tensor, *, whole: bool) -> None:
        self._whole = logits.cpu() if whole else None
        source = logits if self._whole is None else self._whole
        highest, self._best = torch.stack([source.amax(dim=-1), source.argmax(dim=-1).float()]).tolist()
        check_finite(highest)

    def step(self, decoder: Decoder, row: int) -> tuple[int, ...]:
        if type(decoder) is GreedyDecoder:
            return tuple(decoder.take(int(self._best[row])))
        assert self._whole is not None
        return tuple(decoder.step(self._whole[row]))


def decode(backbone: Backbone, generations: Sequence[Generation], max_draft: int) -> None:
    cache = BatchCache([generation.cache for generation in generations])
    rows = [_first_row(index, generation.replies) for index, generation in enumerate(generations)]
    hidden = torch.stack([each.hidden for each in generations if each.hidden is not None])
    counts: list[int] = [0] * len(rows)  # of the keys that each row of `hidden` saw, where not yet metered
    while rows := _advance(rows, backbone.logits(hidden), counts, cache):
        if len({row.index for row in rows}) < len(rows) or len(rows) <= len(cache) // 2:
            cache.select([row.index for row in rows])
            for index, row in enumerate(rows):
                row.index = index
        sizes = [0] * len(cache)
        for row in rows:
            drafts = row.text is not None and len(rows) <= _MAX_DRAFTING_ROWS
            row.draft = draft_tokens(row.text or (), min(max_draft, row.room)) if drafts else ()
            sizes[row.index] = len(row.inputs) + len(row.draft)
        step = DecodeStep(cache, sizes)
        tokens = [token for row in rows for token in (*row.inputs, *row.draft)]
        ends = accumulate(sizes[row.index] for row in rows)
        wanted = [
            at for row, end in zip(rows, ends, strict=True) for at in range(end - len(row.draft) - 1, end)
        ]
        hidden = backbone.forward(tokens, step.positions, step)
        if len(wanted) < len(tokens):
            hidden = hidden.index_select(0, to_device(wanted, hidden.device))
        counts = step.key_counts[wanted].tolist()


def _first_row(index: int, replies: list[Reply]) -> _Row:
    request = replies[0].request
    drafts = all(reply.request.drafts for reply in replies)
    text = [*request.tokens, *request.probes[0].prompt] if drafts else None
    return _Row(index, replies, text, room=min(reply.limit for reply in replies) - 1)


def _advance(rows: Sequence[_Row], output: Tensor, counts: Sequence[int], cache: BatchCache) -> list[_Row]:
    """Gives the decoders a pass's logits, and returns the rows that go on, each with its next inputs."""
    is_constrained = any(type(reply.decoder) is not GreedyDecoder for row in rows for reply in row.replies)
    logits, first, following = _Logits(output, whole=is_constrained), 0, []
    for row in rows:
        for accepted, drafted in enumerate([*row.draft, None]):
            choices: dict[tuple[int, ...], list[Reply]] = defaultdict(list)
            for reply in row.replies:
                reply.request.keys_attended = max(reply.request.keys_attended, counts[first + accepted])
                choices[logits.step(reply.decoder, first + accepted)].append(reply)
            if list(choices) != [(drafted,)]:
                break
        cache.drop_last(row.index, len(row.draft) - accepted)
        for inputs, replies in choices.items():
            if inputs:
                text = row.text and [*row.text, *row.draft[:accepted], *inputs]
                following.append(_Row(row.index, replies, text, row.room - accepted - len(inputs), inputs))
        first += len(row.draft) + 1
    return following
