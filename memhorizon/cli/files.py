"""Writes the files that `--out` names."""

import json
from collections.abc import Iterable
from pathlib import Path

from memhorizon.core.errors import InputError


def write_jsonl(out: Path, rows: Iterable[object], mode: str = "w") -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open(mode, encoding="utf-8") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; give another --out") from None


def write_file(out: Path, content: bytes, flag: str = "--out") -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; give another {flag}") from None
