"""Fingerprints the files that a store shares with its deep copies, to tell whether a probe changed them."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import ModuleType

from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Store
from memhorizon.tasks.runner.services import MeteredServices

_LIKE_A_PATH = re.compile(r"(/|~/|\.\.?/).+|[\w/.-]+\.(db|sqlite3?|jsonl?|txt|pkl|csv|parquet|index)")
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


def names_other_paths(store: Store, services: MeteredServices) -> bool:
    """Returns whether its attributes name a file or folder outside its own, even one yet to be made."""
    paths = (Path(text) for text in _texts(store) if isinstance(text, Path) or _LIKE_A_PATH.fullmatch(text))
    return any(not path.is_relative_to(services.folder) for path in paths)


def _texts(owner: object, depth: int = _PATH_DEPTH) -> Iterator[str | Path]:
    for value in getattr(owner, "__dict__", {}).values():
        if isinstance(value, str | Path):
            yield value
        elif depth > 1 and not isinstance(value, Unmetered | type | ModuleType):
            yield from _texts(value, depth - 1)


def _named_files(store: Store) -> Iterator[Path]:
    """Yields the files that a store's attributes name, directly or by their folder."""
    for value in _texts(store):
        # Unlike Path's methods, these take any text, however long.
        if os.path.isfile(value):  # noqa: PTH113
            yield Path(value)
        elif os.path.isdir(value) and not _is_shared(Path(value).resolve()):  # noqa: PTH112
            yield from filter(Path.is_file, islice(Path(value).rglob("*"), _MAX_FOLDER_ENTRIES))


def _is_shared(folder: Path) -> bool:
    """Returns whether other programs write there too, as under "." or "/"."""
    return any(
        each.resolve().is_relative_to(folder)
        for each in (Path.cwd(), Path.home(), Path(tempfile.gettempdir()))
    )
