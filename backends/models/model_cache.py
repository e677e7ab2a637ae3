"""Keeps loaded models between the jobs of one worker."""

import gc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from memhorizon.core.process import heartbeat
from memhorizon.core.suite.model import ModelFiles, ModelSpec

if TYPE_CHECKING:
    from memhorizon.backends.models.local import LocalReader


class ModelCache:
    """Holds the local models of the latest job that had any."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[ModelSpec, ModelFiles], LocalReader] = {}

    def load(self, wanted: Mapping[ModelSpec, ModelFiles]) -> dict[ModelSpec, "LocalReader"]:
        """Returns a reader for each model. The others are freed first, so that the device has room."""
        if not wanted:
            return {}
        with heartbeat.loading():
            return self._load(wanted)

    def _load(self, wanted: Mapping[ModelSpec, ModelFiles]) -> dict[ModelSpec, "LocalReader"]:
        from transformers.utils.logging import disable_progress_bar

        from memhorizon.backends.models.devices import release_memory
        from memhorizon.backends.models.local import LocalReader

        if self._loaded.keys() - wanted.items():
            self._loaded = {key: reader for key, reader in self._loaded.items() if key in wanted.items()}
            gc.unfreeze()
            release_memory()
        for model in wanted.items() - self._loaded.keys():
            disable_progress_bar()
            reader = self._loaded[model] = LocalReader.load(*model)
            network: Any = reader.engine.model
            network.get_input_embeddings().register_forward_pre_hook(heartbeat.beat)
            gc.freeze()  # or the garbage collection before each job would scan every library's objects
        return {spec: self._loaded[spec, files] for spec, files in wanted.items()}
