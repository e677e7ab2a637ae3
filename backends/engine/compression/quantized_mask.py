"""The mask of a pass during which groups of keys are quantised. Attention gets those groups twice.

    | sinks | older groups | the new groups, quantised | the new groups, exact | newer keys |

Each query skips one run of keys: the quantised groups that are not yet due, and the exact ones that are.
"""

from dataclasses import replace

import torch
from torch import Tensor

from memhorizon.backends.engine.attention.key_ranges import KeyRanges, QueryRanges
from memhorizon.backends.engine.attention.mask import HOST, AttentionMask, Span, TreeMask
from memhorizon.backends.engine.transfer import to_device


class QuantizedMask(AttentionMask):
    def __init__(self, plain: TreeMask, start: int, repeated: int, due: Tensor) -> None:
        """Repeats so many of the plain mask's keys from `start` on. A query sees `due` of them quantised."""
        self._plain, self._repeated = plain, repeated
        self._skip_start = start + due  # [queries]
        index = torch.arange(len(plain.key_positions))
        self._plain_index = torch.cat([index[: start + repeated], index[start:]])
        self.positions, self.sink_shift = plain.positions, plain.sink_shift
        self.prompt_tokens = plain.prompt_tokens
        self.key_positions = plain.key_positions[self._plain_index]
        self.sinks = self._moved(plain.sinks, start)

    def spans(self, device: torch.device, sliding_window: int | None, *, may_be_causal: bool) -> list[Span]:
        return [
            self._with_copies(span) for span in self._plain.spans(device, sliding_window, may_be_causal=False)
        ]

    def visible(self, span: Span, sliding_window: int | None, device: torch.device = HOST) -> Tensor:
        visible = self._plain.visible(
            replace(span, keys=self._plain_index[span.keys]), sliding_window, device
        )
        keys = to_device(torch.arange(len(self._plain_index))[span.keys], device)
        skip_start = to_device(self._skip_start[span.rows, None], device)
        return visible & ((keys < skip_start) | (keys >= skip_start + self._repeated))

    def ranges(self, sliding_window: int | None) -> KeyRanges:
        ranges, skip_start = self._plain.ranges(sliding_window), self._skip_start
        plain = QueryRanges(*ranges.queries.T)
        queries = plain._replace(
            own=self._moved(plain.own, skip_start),
            first=self._moved(plain.first, skip_start),
            unmasked_end=plain.unmasked_end.minimum(skip_start),
            sink_end=self._moved(plain.sink_end - 1, skip_start) + 1,
            skip_start=skip_start,
            skip_end=skip_start + self._repeated,
        )
        positions, ends = ranges.keys[self._plain_index].T
        return KeyRanges.of(ranges.streams, queries, positions, ends + self._repeated)

    def _moved(self, plain_index: Tensor, skip_start: Tensor | int) -> Tensor:
        return plain_index + self._repeated * (plain_index >= skip_start)

    def _with_copies(self, span: Span) -> Span:
        recent = torch.arange(len(self._plain.key_positions))[span.keys][len(self.sinks) :]
        skip_starts = self._skip_start[span.rows]
        quantised, exact = recent[recent < skip_starts.max()], recent[recent >= skip_starts.min()]
        keys = torch.cat([self.sinks, quantised, exact + self._repeated])
        pattern = span.pattern and (span.pattern, *torch.searchsorted(recent, skip_starts).tolist())
        return Span(span.rows, keys, pattern=pattern)
