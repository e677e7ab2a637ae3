"""The options of a local model. The local reader imports them, so they are checked without pydantic."""

import re
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from memhorizon.core.errors import require

Dtype: TypeAlias = Literal["float32", "bfloat16", "float16"]
_LABEL = {"unlabelled": "float32"}  # planning fills in the dtype, and a model's label shows any other


@dataclass(frozen=True)
class ModelSpec:
    """A transformers model that runs on the worker."""

    name: str  # on the hub, or a folder
    revision: str | None = None
    dtype: Dtype | None = field(default=None, metadata=_LABEL)  # the checkpoint's on a GPU, else float32
    device: str = "auto"
    chunk: int | None = None  # tokens in one prefill pass; by default, what suits the device
    chat_template: bool | None = None  # whether conversations use it; by default, unless it is a base model

    def __post_init__(self) -> None:
        require(self.name.strip(), "name is empty; give a hub name or a folder")
        require(
            re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device),
            f'no device "{self.device}"; choose from auto, cpu, cuda, cuda:N',
        )
        require(self.chunk is None or self.chunk >= 1, f"chunk is {self.chunk}; it must be 1 or more")


@dataclass(frozen=True, kw_only=True)
class ScratchSpec(ModelSpec):
    """In place of a model, each system is a network of about `parameters`, trained on each task."""

    name: str = "scratch"
    dtype: Dtype | None = "float32"
    device: str = "cpu"  # such small networks answer faster there
    parameters: int
    learning_rate: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.name == "scratch" and self.revision is None and self.dtype == "float32",
            "parameters is for networks from scratch, so it goes with no name, revision or dtype",
        )
        require(not self.chat_template, "a network from scratch has no chat template; remove chat_template")
        for name in ("parameters", "learning_rate"):
            require(getattr(self, name) > 0, f"{name} is {getattr(self, name)}; it must be above 0")


@dataclass(frozen=True)
class ModelFiles:
    """One exact version of a model's files."""

    location: str  # a hub name or an absolute path
    revision: str  # the hub's commit, or a hash of the folder's files
    local: bool
    weights: bool = True  # False for a tokenizer alone
    chat_template: bool | None = None  # as in ModelSpec
