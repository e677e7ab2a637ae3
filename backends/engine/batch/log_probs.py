"""Picks log-probabilities out of passes, and brings them all to the host at the end."""

from bisect import bisect_left
from collections.abc import Iterable

import torch
from torch import Tensor

from memhorizon.backends.engine.model.backbone import Backbone
from memhorizon.backends.engine.transfer import to_device

# The most logits computed at once. On a CPU, a larger tensor would be mmapped afresh, and page-fault.
_MAX_LOGITS = {"cpu": 7 * 2**20, "cuda": 2**27}


class LogProbs:
    """Only the rows that are asked for get logits, and each gets them once."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._max_rows = max(1, _MAX_LOGITS.get(backbone.device.type, 2**27) // backbone.vocabulary)
        self._wanted: list[tuple[int, int, int]] = []  # of the next pass: row, token and place
        self._places: list[int] = []  # of the values so far
        self._values = torch.empty(0, dtype=torch.float32, device=backbone.device)

    def want(self, rows: Iterable[int], tokens: Iterable[int]) -> slice:
        """Asks for each row's prediction of a token in the next pass. Returns their place in `read`."""
        start = len(self._places) + len(self._wanted)
        self._wanted += [(*pair, place) for place, pair in enumerate(zip(rows, tokens, strict=True), start)]
        return slice(start, len(self._places) + len(self._wanted))

    def compute(self, hidden: Tensor) -> None:
        """Takes the pass's [tokens, hidden] output."""
        if not self._wanted:
            return
        rows, tokens, places = zip(*sorted(self._wanted), strict=True)
        self._wanted, done = [], len(self._places)
        self._places += places
        self._reserve(len(self._places))
        distinct, index = torch.tensor(rows).unique_consecutive(return_inverse=True)
        picks = torch.stack([index, torch.tensor(tokens)])
        first = 0
        for block in distinct.tensor_split(-(-len(distinct) // self._max_rows)):
            selected = hidden.index_select(0, to_device(block, hidden.device))
            log_probs = self._backbone.logits(selected).log_softmax(dim=-1)
            start, stop = bisect_left(rows, int(block[0])), bisect_left(rows, int(block[-1]) + 1)
            row, token = to_device(picks[:, start:stop] - torch.tensor([[first], [0]]), log_probs.device)
            self._values[done + start : done + stop] = log_probs[row, token]
            first += len(block)

    def read(self) -> list[float]:
        if not self._places:
            return []
        in_order = self._values[: len(self._places)].cpu()[torch.tensor(self._places).argsort()]
        values: list[float] = in_order.tolist()
        return values

    def _reserve(self, count: int) -> None:
        """Doubles the buffer. With a small tensor for each pass, glibc could not reuse the freed logits."""
        if count > len(self._values):
            self._values = torch.cat([self._values, self._values.new_empty(count)])
