"""Writes the files that the user names, as with `--out`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memhorizon.core.errors import InputError


@contextmanager
def writing(out: Path, what: str = "--out") -> Iterator[None]:
    """Creates the file's folder. If the block cannot write, the error asks for another `what`."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; give another {what}") from None


def write_jsonl(out: Path, rows: Iterable[object], mode: str = "w") -> None:
    with writing(out), out.open(mode, encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)


def write_file(out: Path, content: bytes, flag: str = "--out") -> None:
    with writing(out, flag):
        out.write_bytes(content)
