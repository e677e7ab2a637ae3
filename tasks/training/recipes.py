"""What can be trained, and one request to train it."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from memhorizon.core.learned import Weights
from memhorizon.core.model import Endpoint, ModelFiles, ModelSpec
from memhorizon.tasks.keys import digest

WEIGHTS_FORMAT = 1
ON_A_MODEL = ("recurrent",)
# The code that decides each recipe's weights and metrics. A change elsewhere trains nothing again.
RECIPES = {
    "recurrent": ("tasks/training/recurrent.py", "backends/readers/gates.py"),
    "retention": ("tasks/training/retention.py", "backends/stores/retention/*.py", "backends/stores/text.py"),
}
_MATERIAL = ("tasks/training/material.py", "tasks/training/material.yaml")


@dataclass(frozen=True)
class Training:
    recipe: str
    model: ModelSpec | None = field(default=None, compare=False)
    files: ModelFiles | None = None
    seed: int = 0

    @property
    def revision(self) -> str:
        return self.files.revision if self.files else ""

    @property
    def key(self) -> str:
        return digest(self.recipe, _recipe_version(self.recipe), self.revision, self.seed)

    @property
    def about(self) -> dict[str, str]:
        model = {"model": self.model.name, "model_revision": self.revision} if self.model else {}
        return {"format": str(WEIGHTS_FORMAT), "recipe": self.recipe, "seed": str(self.seed), **model}

    @property
    def models(self) -> list[ModelSpec | Endpoint]:
        return [self.model] if self.model else []

    @property
    def classes(self) -> list[type[Any]]:
        return []

    def moved(self, there: Callable[[ModelFiles], ModelFiles]) -> Self:
        return replace(self, files=self.files and there(self.files))


@dataclass(frozen=True)
class TrainingResult:
    weights: Weights
    losses: list[float]
    metrics: dict[str, float]
    seconds: float


def run_training(training: Training) -> TrainingResult:
    """On a worker."""
    from safetensors.torch import save

    from memhorizon.backends.readers.files import require_intact
    from memhorizon.tasks.loaded import readers
    from memhorizon.tasks.training import recurrent, retention

    start = time.perf_counter()
    if training.model and training.files:
        require_intact([training.files])
        trained = recurrent.train(readers({training.model: training.files})[training.model], training.seed)
    else:
        trained = retention.train(training.seed)
    weights = Weights(save(trained.tensors, training.about))
    return TrainingResult(weights, trained.losses, trained.metrics, time.perf_counter() - start)


@functools.cache
def _recipe_version(recipe: str) -> str:
    root = Path(str(files("memhorizon")))
    paths = sorted(path for pattern in (*RECIPES[recipe], *_MATERIAL) for path in root.glob(pattern))
    return digest([path.read_text(encoding="utf-8") for path in paths])
