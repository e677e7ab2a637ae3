"""A worker's copies of the driver's model folders. Each is identified by the hash of its files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from memhorizon.core.suite.model import ModelFiles

if TYPE_CHECKING:
    from distributed import Worker


@dataclass(eq=False)
class ModelNotOnWorkerError(Exception):
    """Asks the driver to upload a model, and to submit the task again."""

    files: ModelFiles


def copy_folder(worker_folder: str, files: ModelFiles) -> Path:
    return Path(worker_folder, "models", files.revision)  # Dask removes it when the worker ends


def find_on_worker(worker_folder: str, files: ModelFiles) -> ModelFiles:
    """Returns where this worker has the files: in its own copy, or at the driver's path."""
    from memhorizon.backends.models.files import is_unchanged  # only the job process loads transformers

    if not files.local:
        return files
    for candidate in (replace(files, location=str(copy_folder(worker_folder, files))), files):
        if is_unchanged(candidate):
            return candidate
    raise ModelNotOnWorkerError(files)


def write_chunk(files: ModelFiles, name: str, start: int, chunk: bytes, dask_worker: "Worker") -> None:
    path = copy_folder(dask_worker.local_directory, files) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("r+b" if start else "wb") as stream:
        stream.seek(start)
        stream.write(chunk)
