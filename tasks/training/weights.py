"""Gives a job's learned parts their weights, whose hash then joins its key."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from memhorizon.core.errors import InputError, error_context, first_line, require
from memhorizon.core.run.job import Job
from memhorizon.core.run.versions import digest
from memhorizon.core.suite.model import ModelSpec
from memhorizon.core.training.weights import Trainable, Weights
from memhorizon.tasks.datasets.io.documents import find_document
from memhorizon.tasks.training.network.spec import network_spec_of
from memhorizon.tasks.training.recipes import NEEDS_MODEL, WEIGHTS_FORMAT, Training


def trainings_of(job: Job) -> dict[int, Training]:
    """Returns a training for each part of the job's system that lacks its weights, by the part's index."""
    return {
        index: _training(part.cls.recipe, job, is_store=index > 0)
        for index, part in enumerate(job.system.parts)
        if issubclass(part.cls, Trainable) and not part.weights and part.build().needs_weights
    }


def _training(recipe: str, job: Job, *, is_store: bool) -> Training:
    """Returns the training for a job: on its reader for a context, and on its memory model for a store."""
    if network := network_spec_of(job):
        return Training(recipe, network.model, seed=network.curriculum.seed, network=network)
    if recipe not in NEEDS_MODEL:
        return Training(recipe)
    model, files = (job.models[-1], job.memory_files or job.files) if is_store else (job.model, job.files)
    if not isinstance(model, ModelSpec):
        place = f"{job.system.place}: {job.system.name}"
        raise InputError(f"{place}: an endpoint takes no adapter; give it a local memory_model")
    return Training(recipe, model, files)


def with_weights(job: Job, weights: Mapping[int, Weights]) -> Job:
    """Returns the job with these weights in its system's parts, and with their hashes in its key."""
    if not weights:
        return job
    context, *stores = (replace(p, weights=weights.get(i, p.weights)) for i, p in enumerate(job.system.parts))
    key = digest(job.info.job_key, {index: each.digest for index, each in weights.items()})
    system = replace(job.system, context=context, stores=tuple(stores))
    return replace(job, info=replace(job.info, job_key=key), system=system)


def with_named_weights(job: Job, folder: Path) -> Job:
    """Returns the job with the weights from the files that its suite names."""
    weights = {}
    for index, training in trainings_of(job).items():
        if name := job.system.parts[index].options.get("weights"):
            with error_context(f"{job.system.place}: {job.system.name}: weights"):
                weights[index] = read_weights(find_document(name, folder), training)
                replace(job.system.parts[index], weights=weights[index]).build().check_weights()
    return with_weights(job, weights)


def read_weights(path: Path, training: Training) -> Weights:
    """Reads a file of weights, and checks that this recipe made it for this revision of the model."""
    try:
        weights = _read(path, path.stat().st_mtime_ns)
    except Exception as error:
        raise InputError(f"{path} is not a safetensors file: {first_line(error)}") from None
    about, recipe = weights.about, training.recipe
    require(about.get("recipe") == recipe, f"{path} was not made by `memhorizon train {recipe}`")
    require(
        about.get("format") == str(WEIGHTS_FORMAT),
        f"{path} is in format {about.get('format')}, and this release reads {WEIGHTS_FORMAT}; upgrade it",
    )
    require(
        about.get("model_revision", "") == training.revision,
        f"{path} was trained on {about.get('model')} at revision {about.get('model_revision', '')[:12]}, and "
        f"this model is at {training.revision[:12]}; train them again, or remove weights",
    )
    return weights


@functools.lru_cache(maxsize=8)
def _read(path: Path, mtime_ns: int) -> Weights:
    content = path.read_bytes()
    require(Weights(content).tensors, "it holds no tensor")
    return Weights(content)  # without the tensors, which would travel with every job
