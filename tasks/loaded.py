"""The models that a worker keeps between jobs: those of the last one that had any."""

import gc
from collections.abc import Mapping

from transformers.utils import logging as transformers_logging

from memhorizon.backends.hardware import release_memory
from memhorizon.backends.readers.local import LocalReader
from memhorizon.core.model import ModelFiles, ModelSpec

_loaded: dict[tuple[ModelSpec, ModelFiles], LocalReader] = {}


def readers(wanted: Mapping[ModelSpec, ModelFiles]) -> dict[ModelSpec, LocalReader]:
    if wanted and _loaded.keys() != set(wanted.items()):
        for stale in _loaded.keys() - set(wanted.items()):
            del _loaded[stale]
        gc.unfreeze()
        release_memory()
        transformers_logging.disable_progress_bar()
        for model in set(wanted.items()) - _loaded.keys():
            _loaded[model] = LocalReader.load(*model)
        gc.freeze()  # the libraries' objects would otherwise be searched for garbage before every job
    return {spec: _loaded[spec, files] for spec, files in wanted.items()}
