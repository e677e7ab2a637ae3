"""A temporary file of Python values, for data that may not fit in memory."""

import os
import pickle
import tempfile
import weakref
from typing import Any

_HEADER_BYTES = 8


class Spool:
    """The file has no name, so no other user can open it, and it goes when the spool or its process does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, self._file.close)

    def add(self, value: object) -> int:
        """Writes a value, and returns the offset by which to read it."""
        data, offset = pickle.dumps(value, pickle.HIGHEST_PROTOCOL), self._size
        self._size += self._file.write(len(data).to_bytes(_HEADER_BYTES)) + self._file.write(data)
        return offset

    def get(self, offset: int) -> Any:
        self._file.flush()
        size = int.from_bytes(os.pread(self._file.fileno(), _HEADER_BYTES, offset))
        return pickle.loads(os.pread(self._file.fileno(), size, offset + _HEADER_BYTES))
