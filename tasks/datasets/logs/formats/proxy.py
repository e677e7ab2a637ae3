"""Reads the folder of `proxy --memory`, also while the proxy runs."""

from pathlib import Path

from memhorizon.backends.journal.folder import MARKER, MemoryFolder, is_memory_folder
from memhorizon.backends.journal.messages import conversation_records
from memhorizon.core.suite.paths import find_path
from memhorizon.tasks.datasets.logs.reading import Records


def find_marker(name: str, folder: Path = Path()) -> Path | None:
    """Returns the file that stands for a memory folder, if `name` is such a folder."""
    path = find_path(name, folder)
    return path / MARKER if path and is_memory_folder(path) else None


def folder_records(marker: Path) -> Records:
    for path in MemoryFolder(marker.parent).user_paths():
        for number, record in enumerate(conversation_records(path), 1):
            yield f"{path.name}, conversation {number}", record
