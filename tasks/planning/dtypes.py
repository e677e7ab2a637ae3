"""Gives each local model of a suite its dtype, so that labels, job keys and workers all have the same one."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from memhorizon.backends.models.devices import checkpoint_dtype
from memhorizon.backends.models.files import locate_model
from memhorizon.core.errors import error_context
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.suite.options import Component
from memhorizon.core.suite.schema import Suite
from memhorizon.core.suite.system import System, model_label


def with_dtypes(suite: Suite, has_gpu: Callable[[], bool]) -> Suite:
    """Fills in each missing dtype. `has_gpu` says whether the workers have one, and is asked at most once."""
    has_gpu = functools.cache(has_gpu)

    def fill_model(model: Component[Any], place: str) -> Component[Any]:
        if model.cls is not ModelSpec or model.options["dtype"]:
            return model
        spec, dtype = model.build(), "float32"
        if spec.device.startswith("cuda") or (spec.device == "auto" and has_gpu()):
            with error_context(suite.source), error_context(place):
                dtype = checkpoint_dtype(locate_model(spec.name, spec.revision, suite.folder, pin=False))
        return replace(model, options=model.options | {"dtype": dtype})

    def fill_system(system: System) -> System:
        if system.memory_model is None:
            return system
        memory_model = fill_model(system.memory_model, f"{system.place}: {system.name}: memory_model")
        # Its label shows a dtype as the reader's does, so that results in two dtypes are never compared.
        before, after = system.memory_model.label, model_label(memory_model)
        is_new = memory_model is not system.memory_model

        def filled(each: System) -> System:
            label = each.label.replace(f"memory_model={before}", f"memory_model={after}")
            return replace(each, memory_model=memory_model, label=label if is_new else each.label)

        return replace(filled(system), on_endpoint=system.on_endpoint and filled(system.on_endpoint))

    models = (fill_model(model, "model") for model in suite.models)
    return replace(
        suite,
        models=list({model_label(model): model for model in models}.values()),  # two may now be the same
        systems=list(map(fill_system, suite.systems)),
        variants=[replace(each, systems=list(map(fill_system, each.systems))) for each in suite.variants],
    )
