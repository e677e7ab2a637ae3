"""The control without a history."""

from dataclasses import dataclass
from typing import Any, ClassVar

from memhorizon.backends.contexts.recompute import RecomputedView
from memhorizon.core.benchmark import Work
from memhorizon.core.context import Context, Role, View
from memhorizon.core.engine import Engine, Tokens
from memhorizon.core.registry import context


@context("none")
@dataclass
class NoHistory(Context):
    """Sees the question alone, which shows what guessing earns."""

    role: ClassVar[Role] = "control"
    remembers: ClassVar[bool] = False

    def open(self, engine: Engine[Any], window: int, prefix: Tokens = ()) -> View:
        return EmptyView(engine, window, 1, prefix)

    def model_tokens(self, work: Work, window: int) -> int:
        return work.question_tokens


class EmptyView(RecomputedView):
    def append(self, tokens: Tokens) -> None:
        return

    def losses(self, tokens: Tokens) -> list[float | None]:
        return [None] * len(tokens)
