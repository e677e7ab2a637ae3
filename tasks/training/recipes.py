"""The training recipes: what identifies one training, and the function that runs it on a worker."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Self

from safetensors.torch import save
from torch.nn.modules.module import register_module_forward_pre_hook

from memhorizon.backends.models.endpoint.gateway.metered import MeteredEndpoint
from memhorizon.backends.models.endpoint.reader import EndpointReader
from memhorizon.backends.models.files import require_unchanged
from memhorizon.backends.models.job_resources import JobResources, standalone_resources
from memhorizon.backends.models.model_cache import ModelCache
from memhorizon.core.errors import require
from memhorizon.core.meter import Meter
from memhorizon.core.process import heartbeat
from memhorizon.core.run.versions import digest, source_version
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.model import ModelFiles, ModelSpec
from memhorizon.core.suite.options import Component
from memhorizon.core.training.weights import Weights
from memhorizon.tasks.training import recurrent
from memhorizon.tasks.training.network.recipe import train_network
from memhorizon.tasks.training.network.spec import NetworkSpec
from memhorizon.tasks.training.output import RecipeOutput
from memhorizon.tasks.training.proactive.options import ProactiveOptions
from memhorizon.tasks.training.retention import recipe as retention

WEIGHTS_FORMAT = 1
NEEDS_MODEL = ("recurrent", "proactive")
_PROMPTS = ("backends/models/chat/*.py", "core/text/transcript.py")
_DIALOGUE = "tasks/training/dialogue.*"
# The code that decides each recipe's weights and metrics. A change elsewhere trains nothing again.
RECIPES = {
    "recurrent": ("tasks/training/recurrent.py", "backends/contexts/gates.py", _DIALOGUE, *_PROMPTS),
    "retention": (
        "tasks/training/retention/*.py",
        _DIALOGUE,
        "backends/stores/retention/*.py",
        "backends/stores/common/text.py",
    ),
    "proactive": (
        "tasks/training/proactive/*.py",
        "backends/stores/proactive/*.py",
        "tasks/benchmarks/agent/*.*",
        *_PROMPTS,
    ),
}
_NETWORK = ("tasks/training/network/*.py", "backends/networks/*.py", "tasks/benchmarks/symbols/*.py")
_MATERIAL = (
    *("tasks/training/material.py", "tasks/training/material.yaml", "tasks/training/prose.txt"),
    *("core/text/sentences.py", "core/text/words.py"),
)


@dataclass(frozen=True)
class Training:
    """A request to train one set of weights."""

    recipe: str
    model: ModelSpec | None = field(default=None, compare=False)
    files: ModelFiles | None = None
    seed: int = 0
    proactive: ProactiveOptions = field(default_factory=ProactiveOptions)
    teacher: Endpoint | None = None  # for `proactive`, which a rule teaches by default
    network: NetworkSpec | None = None  # for a network from scratch

    @property
    def revision(self) -> str:
        return self.files.revision if self.files else ""

    @property
    def key(self) -> str:
        """The hash under which the weights are stored."""
        source = source_version(*RECIPES.get(self.recipe, _NETWORK), *_MATERIAL)
        template = self.files and self.files.chat_template
        return digest(self.recipe, source, self.revision, template, self.seed, *self._options.items())

    @property
    def about(self) -> dict[str, str]:
        """The metadata of the weights' file."""
        about = {"format": str(WEIGHTS_FORMAT), "recipe": self.recipe, "seed": str(self.seed)}
        model = {"model": self.model.name, "model_revision": self.revision} if self.model else {}
        return about | model | self._options

    @property
    def _options(self) -> dict[str, str]:
        if self.recipe != "proactive":
            return self.network.about if self.network else {}
        teacher = self.teacher and Component(self.teacher.name, Endpoint, asdict(self.teacher)).label
        options = {name: str(value) for name, value in asdict(self.proactive).items()}
        return options | {"teacher": teacher or "rule-based"}

    def check_installed(self) -> None:
        installed = self.recipe != "proactive" or all(map(find_spec, ("peft", "trl")))
        require(installed, "training proactive needs peft and TRL; install memhorizon with the extra [train]")

    @property
    def models(self) -> list[ModelSpec | Endpoint]:
        return [each for each in (self.model, self.teacher) if each]

    @property
    def classes(self) -> list[type[Any]]:
        """The classes that a worker must be able to import."""
        return [self.network.architecture, type(self.network.curriculum)] if self.network else []

    def with_files(self, relocate: Callable[[ModelFiles], ModelFiles]) -> Self:
        """Returns this training with its model's files where a worker has them."""
        return replace(self, files=self.files and relocate(self.files))


@dataclass(frozen=True)
class TrainingResult:
    weights: Weights
    curves: dict[str, dict[int, float]]
    metrics: dict[str, float]
    seconds: float


def run_training(training: Training, models: ModelCache | None = None) -> TrainingResult:
    """Runs a training in this process, without a cluster or a journal."""
    with standalone_resources(training.models, models) as resources:
        return run_training_with(training, resources)


def run_training_with(training: Training, resources: JobResources) -> TrainingResult:
    start = time.perf_counter()
    with register_module_forward_pre_hook(heartbeat.beat):
        output = _train(training, resources)
    weights = Weights(save(output.tensors, training.about))
    curves = {"loss": dict(enumerate(output.losses, 1))} | output.curves
    return TrainingResult(weights, curves, output.metrics, time.perf_counter() - start)


def _train(training: Training, resources: JobResources) -> RecipeOutput:
    if training.network:
        return train_network(training.network)
    if not (training.model and training.files):
        return retention.train(training.seed)
    with heartbeat.loading():
        require_unchanged([training.files])
    reader = resources.models.load({training.model: training.files})[training.model]
    if training.recipe == "recurrent":
        return recurrent.train(reader, training.seed)
    from memhorizon.tasks.training.proactive.recipe import train  # needs the extra [train]

    teacher = None
    if training.teacher:
        endpoint = MeteredEndpoint(training.teacher, Meter(), resources.send, training.key)
        teacher = EndpointReader(endpoint, reader.tokenizer).for_history(0, resources.turn)
    return train(reader, training.files, training.proactive, teacher, training.seed)
