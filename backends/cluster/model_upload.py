"""Copies a model's folder to a worker that lacks it."""

from pathlib import Path

from distributed import Client

from memhorizon.backends.models.files import list_model_files, require_unchanged
from memhorizon.backends.worker.model_copies import write_chunk
from memhorizon.core.suite.model import ModelFiles

_CHUNK_BYTES = 32 * 2**20


def upload_model(client: Client, worker: str, files: ModelFiles) -> None:
    require_unchanged([files])
    for file in list_model_files(Path(files.location), weights=files.weights):
        with file.open("rb") as stream:
            for start in range(0, max(1, file.stat().st_size), _CHUNK_BYTES):
                name = str(file.relative_to(files.location))
                client.run(write_chunk, files, name, start, stream.read(_CHUNK_BYTES), workers=[worker])
