"""Atomic writes, file locks and full-disk errors, so that a kill or a full disk corrupts no file."""

import errno
import fcntl
import os
import resource
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from memhorizon.core.errors import InputError, ServiceError, error_chain

_MIN_FREE_BYTES = 2 * 10**6
_OPEN_FILES = 8192


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{uuid4().hex}.part")
    try:
        with part.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


@contextmanager
def file_lock(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Holds an exclusive lock. Without `wait`, raises BlockingIOError if it is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


@contextmanager
def creating_database(database: Path) -> Iterator[None]:
    """Discards a SQLite file whose creation was interrupted. The caller holds a lock."""
    marker = database.with_name(f"{database.name}.creating")
    if marker.exists():
        for suffix in ("", "-journal", "-wal", "-shm"):
            database.with_name(database.name + suffix).unlink(missing_ok=True)
    if not database.exists():
        marker.touch()
    yield
    marker.unlink(missing_ok=True)


@contextmanager
def explain_full_disk(folder: Path) -> Iterator[None]:
    """Reports an error as a full disk if its code or the free space shows one. Few libraries say so."""
    folders = folder, Path(tempfile.gettempdir())
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        full = any(path.is_dir() and shutil.disk_usage(path).free < _MIN_FREE_BYTES for path in folders)
        if not full and not any(map(_is_out_of_space, error_chain(error))):
            raise
        raise ServiceError(
            f"the disk that holds {folder} or the temporary folder is full; "
            "free some space, and the same command goes on from there"
        ) from error


def raise_open_file_limit() -> None:
    """Each request in flight or open user takes files, and macOS allows 256 until a process asks for more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(OSError, ValueError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard)
            )


def _is_out_of_space(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
