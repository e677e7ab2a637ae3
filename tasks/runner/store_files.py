"""Fingerprints the files that a store shares with its deep copies, to tell whether a probe changed them."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from types import ModuleType

from memhorizon.core.meter import Unmetered
from memhorizon.core.store import Store
from memhorizon.tasks.runner.services import MeteredServices

_LIKE_A_PLACE = re.compile(r"\S*[/\\]\S*|\S+\.[a-z]\w+|/.+|\S+:\d+")  # a path, a file's name or an address
_NAMES_A_PLACE = re.compile(
    r"(path|dir|directory|folder|file|db|database|ur[li]|host|collection|table|index)(_|$)", re.I
)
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


def names_other_places(store: Store, services: MeteredServices) -> bool:
    """Returns whether an attribute may name a file outside its folder, even a future one, or a service."""
    if any(name.endswith("port") and type(value) is int for name, value in vars(store).items()):
        return True
    for name, text in _texts(store, _PATH_DEPTH):
        is_place = (
            isinstance(text, Path) or _LIKE_A_PLACE.fullmatch(text) or (text and _NAMES_A_PLACE.search(name))
        )
        if (is_place or os.path.exists(text)) and str(services.folder) not in str(text):  # noqa: PTH110
            return True
    return False


def _texts(owner: object, depth: int, *, in_collections: bool = True) -> Iterator[tuple[str, str | Path]]:
    """Yields the texts and paths among an object's attributes, each with its name."""
    items: Iterable[tuple[object, object]] = getattr(owner, "__dict__", {}).items()
    if in_collections and isinstance(owner, dict | list | tuple):
        items = owner.items() if isinstance(owner, dict) else enumerate(owner)
    elif in_collections and isinstance(owner, Store):
        constants = (pair for cls in type(owner).__mro__ for pair in vars(cls).items() if pair[0][:2] != "__")
        items = (dict(constants) | vars(owner)).items()
    for name, value in items:
        if isinstance(value, str | Path):
            yield str(name), value
        elif depth > 1 and not isinstance(value, Unmetered | type | ModuleType):
            yield from _texts(value, depth - 1, in_collections=in_collections)


def _named_files(store: Store) -> Iterator[Path]:
    """Yields the files that a store's attributes name, directly or by their folder."""
    for _, value in _texts(store, _PATH_DEPTH, in_collections=False):  # which hold its notes by now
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
