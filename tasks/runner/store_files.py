"""Fingerprints the files that a store shares with its deep copies, to tell whether a probe changed them."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import ModuleType

from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Store
from memhorizon.tasks.runner.services import MeteredServices

_CLOCK_SLACK_SECONDS = 2  # of a file's modification time
_MAX_FOLDER_ENTRIES = 10_000
_PATH_DEPTH = 3  # of the attributes in which paths are looked for


def file_states(store: Store, services: MeteredServices, since: float) -> dict[Path, object]:
    """Returns each file's size, and its hash if it was written after the time `since`."""
    states: dict[Path, object] = {}
    for file in [*services.files(), *_named_files(store)]:
        stat, digest = file.stat(), None
        # Two writes can get the same time, so the files of this history are read, but not a model's.
        if stat.st_mtime > since - _CLOCK_SLACK_SECONDS:
            with file.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha1").digest()
        states[file] = stat.st_size, digest
    return states


def _named_files(owner: object, depth: int = _PATH_DEPTH) -> Iterator[Path]:
    """Yields the files that an object's attributes name, directly or by their folder."""
    for value in getattr(owner, "__dict__", {}).values():
        if not isinstance(value, str | Path):
            if depth > 1 and not isinstance(value, Unmetered | type | ModuleType):
                yield from _named_files(value, depth - 1)
        # Unlike Path's methods, these take any text, however long.
        elif os.path.isfile(value):  # noqa: PTH113
            yield Path(value)
        elif os.path.isdir(value) and not _is_shared(Path(value).resolve()):  # noqa: PTH112
            yield from filter(Path.is_file, islice(Path(value).rglob("*"), _MAX_FOLDER_ENTRIES))


def _is_shared(folder: Path) -> bool:
    """Returns whether other programs write there too, as under "." or "/"."""
    return any(
        each.resolve().is_relative_to(folder)
        for each in (Path.cwd(), Path.home(), Path(tempfile.gettempdir()))
    )
