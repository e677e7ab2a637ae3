"""`Eviction`, the base class of policies that choose tokens for the slots of engine/cache/slot_cache.py."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

from torch import Tensor

from memhorizon.backends.contexts.slotted import Slotted
from memhorizon.backends.engine.cache.slot_cache import Block, SlotCache
from memhorizon.backends.engine.lazy_prefill import CachedView
from memhorizon.core.context import CacheShape, Segment, SlotContents, View
from memhorizon.core.engine import Engine, Tokens

if TYPE_CHECKING:
    from memhorizon.backends.engine.streaming import StreamingEngine

_RECORD_BYTES = 40  # for each token: its id, origin and loss, and a score of up to four numbers


@dataclass
class Eviction(Slotted):
    """Keeps `sinks`, then `slots` (W/4) for the best of the older tokens, then the newest up to W in all.

    When the window is full, its oldest `block` tokens (W/8) leave it and compete for the slots.
    """

    needs_losses: ClassVar[bool] = False

    @abstractmethod
    def score(self, block: Block) -> Tensor:
        """Returns a [tokens, ...] score for the block. A token that gets a slot keeps its score."""

    def fade(self, scores: Tensor, ages: Tensor) -> Tensor:
        """Returns what those scores are worth `ages` tokens later. The highest get the slots."""
        return scores

    def open(self, engine: Engine[Any], window: int, prefix: Tokens = (), pinned: Tokens = ()) -> View:
        state = SlotCache(
            **self._cache_layout(window, pinned),
            policy=self,
            ropes=cast("StreamingEngine", engine).backbone.ropes,
        )
        return SlotView(engine, state, prefix, pinned)

    def state_bytes(self, shape: CacheShape, window: int, question: int) -> int:
        return shape.bytes_for(window) + window * _RECORD_BYTES


class SlotView(CachedView):
    """A view over a `SlotCache`, which can report what its slots held."""

    _state: SlotCache

    def __init__(self, engine: Engine[Any], state: SlotCache, prefix: Tokens, pinned: Tokens) -> None:
        super().__init__(engine, state.window, 0, prefix, pinned, state)
        self._offset = len(pinned) + len(prefix)  # of the history in the cache

    def score_segments(self, segments: Sequence[Segment]) -> list[list[float] | None]:
        del self._state.log[:-1]
        return super().score_segments(segments)

    def losses(self, tokens: Tokens) -> list[float | None]:
        losses = super().losses(tokens)
        del self._state.log[:-1]
        return losses

    def slot_contents(self, length: int) -> SlotContents:
        end = self._offset + length
        for refilled_at, slots in reversed(self._state.log):
            if refilled_at < end:  # a probe forks before the history's last token
                positions = [position - self._offset for position in slots.positions]
                return SlotContents(positions, slots.tokens, slots.recent + end - refilled_at)
        return SlotContents((), (), length)
