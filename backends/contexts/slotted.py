"""What the contexts with slots share: their options, and how those divide the window."""

from dataclasses import dataclass
from typing import Any, ClassVar

from memhorizon.backends.engine.cache.block_cache import Method
from memhorizon.core.context import Context
from memhorizon.core.engine import Tokens
from memhorizon.core.errors import require
from memhorizon.core.suite.registry import is_built_in


@dataclass
class Slotted(Context):
    """Keeps `sinks`, then `slots` for older tokens, then the newest, which leave a `block` at a time."""

    evicts_keys: ClassVar[bool] = True
    keeps_slots: ClassVar[bool] = True

    slots: int | None = None
    block: int | None = None
    sinks: int = 4

    def __post_init__(self) -> None:
        require(self.sinks >= 0, f"sinks is {self.sinks}; it must be 0 or more")
        for name, value in (("slots", self.slots), ("block", self.block)):
            require(value is None or value >= 1, f"{name} is {value}; it must be 1 or more")

    def reserved(self) -> int:
        return self.sinks

    def in_view(self, window: int) -> int:
        recent = window - self.sinks - self._slots(window)
        # The tracer is told the exact number at each question only with the slots' contents.
        return recent if self.traceable else recent - self._block(window)

    def check(self, window: int) -> None:
        require(
            self.sinks + self._slots(window) + self._block(window) + 1 < window,
            f"{self.sinks} sinks, {self._slots(window)} slots and a block of {self._block(window)} fill the "
            f"window ({window}); use fewer, or raise window",
        )

    def _cache_layout(self, window: int, pinned: Tokens) -> dict[str, Any]:
        """Returns the fields that every such cache has. Its sinks include the pinned prompt and slots."""
        return {
            "window": window + len(pinned),
            "sinks": self.sinks + len(pinned) + self._slots(window),
            "slots": self._slots(window),
            "block": self._block(window),
            "method": self._method(),
        }

    def _slots(self, window: int) -> int:
        return self.slots or max(1, window // 4)

    def _block(self, window: int) -> int:
        return self.block or max(1, window // 8)

    def _method(self) -> Method | None:
        """Identifies a built-in method with its options. A plug-in's choices may depend on anything."""
        return Method((type(self), repr(self))) if is_built_in(type(self)) else None
