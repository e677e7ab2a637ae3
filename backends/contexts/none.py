"""`none`: the closed-book control, without a history."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from memhorizon.backends.contexts.recompute import RecomputedView
from memhorizon.core.benchmark import Work
from memhorizon.core.context import Context, Role, View
from memhorizon.core.engine import Engine, Probe, Request, Tokens
from memhorizon.core.suite.registry import context


@context("none")
@dataclass
class NoHistory(Context):
    """Sees the question alone, which shows what guessing earns."""

    role: ClassVar[Role] = "control"
    plain_text: ClassVar[bool] = True
    remembers: ClassVar[bool] = False

    def open(self, engine: Engine[Any], window: int, prefix: Tokens = (), pinned: Tokens = ()) -> View:
        return EmptyView(engine, window, 1, prefix, pinned)

    def model_tokens(self, work: Work, window: int) -> int:
        return work.question_tokens


class EmptyView(RecomputedView):
    """A view that discards its history. The oracle uses it too, with an unlimited window."""

    def append(self, tokens: Tokens) -> None:
        return

    def _requests(self, probes: Mapping[int, Probe]) -> Iterator[tuple[Request[Any], list[int]]]:
        # With no history to truncate, probes of all lengths can share their passes.
        model_room = (self._engine.max_length or sys.maxsize) - len(self._prefix) - self._pinned.length
        fitting = {
            index: probe.with_prefix(self._prefix)
            for index, probe in probes.items()
            if probe.length - len(probe.fixed) <= self._room and probe.length <= model_room
        }
        if fitting:
            yield Request(self._pinned, (), probes=[*fitting.values()], keeps_state=False), [*fitting]
        # A window truncates the others. The oracle has none, so evidence past the trained length is unscored.
        if self._room <= model_room:
            yield from super()._requests({index: probes[index] for index in probes if index not in fitting})

    def losses(self, tokens: Tokens) -> list[float | None]:
        return [None] * len(tokens)
