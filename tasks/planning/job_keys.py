"""A job's key hashes all that decides its result, so a result is reused only where it would be the same."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from memhorizon.core.benchmark import Shard
from memhorizon.core.budget import Budget
from memhorizon.core.run.plugin_versions import class_version
from memhorizon.core.run.versions import code_version, digest
from memhorizon.core.suite.model import ModelFiles, ModelSpec
from memhorizon.core.suite.options import Component
from memhorizon.core.suite.system import System


def data_digest(shard: Shard) -> str:
    """Hashes a shard's questions alone, whatever code runs them."""
    ignored = (*shard.unhashed, "work")
    return digest({key: value for key, value in asdict(shard).items() if key not in ignored})


def shard_key(model: Component[Any], files: ModelFiles, shard: Shard, data: str, system_prompt: str) -> str:
    """Hashes what the jobs of one shard have in common: the code, the model, the data and any prompt."""
    key = digest(
        code_version(), _identity(model, files), class_version(type(shard)), asdict(shard.work), data
    )
    return digest(key, system_prompt) if system_prompt else key


def job_key(
    shard: str,
    budget: Budget,
    system: System,
    embedders: dict[str, ModelFiles],
    memory: ModelFiles | None,
    timings: int,
) -> str:
    """Hashes a shard's key with a budget and a system. `memory` holds a local memory model's files."""
    parts = [(class_version(part.cls), part.key_options) for part in system.parts]
    packages = [version(name) for part in system.stores for name in part.cls.packages]
    revisions = {name: files.revision for name, files in embedders.items()}
    memory_model = system.memory_model and _identity(system.memory_model, memory)
    return digest(
        shard,
        asdict(budget),
        system.oracle,
        system.placebo,
        parts,
        packages,
        revisions,
        memory_model,
        timings,
    )


def _identity(model: Component[Any], files: ModelFiles | None) -> object:
    """Identifies a model. A local one is known by its files and not its name, so that it can be moved."""
    ignored = ("name", "revision") if model.cls is ModelSpec else ()
    return files and files.revision, {k: value for k, value in model.key_options.items() if k not in ignored}
