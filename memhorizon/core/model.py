"""Names the model behind a reader."""

import re
from dataclasses import dataclass
from typing import Literal

from memhorizon.core.errors import require


@dataclass(frozen=True)
class ModelSpec:
    name: str  # on the hub, or a folder
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    device: str = "auto"
    chunk: int | None = None  # tokens in one pass; by default, what suits the device

    def __post_init__(self) -> None:
        require(self.name.strip(), "name is empty; give a hub name or a folder")
        require(
            re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device),
            f'no device "{self.device}"; choose from auto, cpu, cuda, cuda:N',
        )
        require(self.chunk is None or self.chunk >= 1, f"chunk is {self.chunk}; it must be 1 or more")


@dataclass(frozen=True)
class ModelFiles:
    """One exact version of a model's files."""

    location: str  # a hub name or an absolute path
    revision: str  # the hub's commit, or a hash of the folder's files
    local: bool
