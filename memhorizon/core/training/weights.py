"""Trained weights, and the mixin for a context or a store that has some."""

import functools
import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from memhorizon.core.meter import Unmetered

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Weights(Unmetered):
    """A safetensors file. Like a model's weights, it holds nothing of a history and is not charged."""

    content: bytes

    @functools.cached_property
    def tensors(self) -> dict[str, "Tensor"]:
        from safetensors.torch import load

        return load(self.content)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content[self._header_end :]).hexdigest()[:20]

    @property
    def about(self) -> dict[str, str]:
        return dict(json.loads(self.content[8 : self._header_end]).get("__metadata__", {}))

    @property
    def _header_end(self) -> int:
        return 8 + int.from_bytes(self.content[:8], "little")


class Trainable:
    """A component whose `weights` option names a file. Without one, a run trains and caches them."""

    recipe: ClassVar[str]
    weights: str | None
    learned: Weights  # set by the harness

    @property
    def needs_weights(self) -> bool:
        return True

    def check_weights(self) -> None:
        """Raises an `InputError` if `learned`, from a file that the suite names, does not fit the options."""
