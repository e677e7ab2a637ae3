"""The folder of `proxy --memory`. It has a SQLite file for each user, so that erasing one deletes a file."""

import functools
import hashlib
import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from memhorizon.backends.disk import file_lock, write_atomically
from memhorizon.core.errors import InputError, require

FORMAT = 1
MARKER = "memhorizon-memory.json"
PROXY_KEY, NO_KEY = "proxy", "none"  # the ids of the one key of --key-env, and of requests without a key


@dataclass(frozen=True)
class UserFile:
    """One user of one client key."""

    user: str
    key_id: str
    path: Path


def is_memory_folder(path: Path) -> bool:
    return (path / MARKER).is_file()


class MemoryFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch = path / "scratch"  # the files of the stores that are open
        try:
            marker = json.loads((path / MARKER).read_bytes())
            is_known, self._salt = marker["format"] <= FORMAT, bytes.fromhex(marker["salt"])
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{path / MARKER} cannot be read; restore it from a backup") from None
        require(is_known, f"{path} was written by a newer memhorizon; upgrade to read it")

    def key_id(self, key: str) -> str:
        return _slow_hash(key, self._salt) if key else NO_KEY

    def file_of(self, user: str, key_id: str) -> UserFile:
        name = self._name_of(user)
        return UserFile(user, key_id, self.path / "users" / name[:2] / f"{name}.{key_id}.sqlite")

    def files_of(self, user: str) -> list[UserFile]:
        """Returns the files of every key that has this user."""
        name = self._name_of(user)
        paths = sorted(self.path.glob(f"users/{name[:2]}/{name}.*.sqlite"))
        return [UserFile(user, path.suffixes[0][1:], path) for path in paths]

    def user_paths(self) -> list[Path]:
        return sorted(self.path.glob("users/*/*.sqlite"))

    def _name_of(self, user: str) -> str:
        return hashlib.sha256(self._salt + ascii(user).encode()).hexdigest()[:32]


@functools.lru_cache(maxsize=4096)
def _slow_hash(key: str, salt: bytes) -> str:
    """A key may be a mere word, which a quick hash would give away."""
    return hashlib.scrypt(key.encode(), salt=salt, n=2**14, r=8, p=1, dklen=8).hex()


@contextmanager
def serving_folder(path: Path) -> Iterator[MemoryFolder]:
    """Opens the folder for one proxy, and makes it if it is new."""
    with ExitStack() as stack:
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            others = {each.name for each in path.glob("[!.]*")} - {"lock", "lost+found"}
            require(is_memory_folder(path) or not others, f"{path} holds other files; name an empty folder")
            stack.enter_context(file_lock(path / "lock", wait=False))
            if not is_memory_folder(path):
                marker = {"format": FORMAT, "salt": secrets.token_hex(16)}
                write_atomically(path / MARKER, json.dumps(marker).encode())
            folder = MemoryFolder(path)
            shutil.rmtree(folder.scratch, ignore_errors=True)  # which a killed proxy has left
            for inner in (folder.scratch, path / "users"):
                inner.mkdir(mode=0o700, exist_ok=True)
        except BlockingIOError:
            raise InputError(f"another proxy is using {path}; stop it, or name another folder") from None
        except OSError as error:
            raise InputError(f"cannot use {path}: {error.strerror}") from None
        yield folder
