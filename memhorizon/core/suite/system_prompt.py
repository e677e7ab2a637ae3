"""Reads a suite's `system_prompt`, which is given as text or as `{file: PATH}`."""

import re
from dataclasses import dataclass
from pathlib import Path

from memhorizon.core.errors import InputError, require
from memhorizon.core.suite.limits import MAX_SUITE_BYTES
from memhorizon.core.suite.paths import find_path

_FILE_NAME = re.compile(r"\S+\.(txt|md|text|prompt|j2|jinja)", re.I)


@dataclass(frozen=True)
class SystemPrompt:
    text: str = ""
    path: Path | None = None  # the file that it was read from


def read_system_prompt(given: object, folder: Path) -> SystemPrompt:
    if given is None:
        return SystemPrompt()
    path = None
    if isinstance(given, dict) and given.keys() == {"file"}:
        path = find_path(str(given["file"]), folder)
        if path is None or not path.is_file():
            raise InputError(f"there is no file {given['file']}; check the path")
        given = _read(path)
    if not isinstance(given, str):
        raise InputError("give the prompt as text, in quotes if it holds a colon, or as {file: PATH}")
    text = given.strip()
    require(text, "it is empty; give a prompt, or remove it")
    require(not _FILE_NAME.fullmatch(text), f"{text} is a file's name; write {{file: {text}}}")
    return SystemPrompt(text, path)


def _read(path: Path) -> str:
    require(path.stat().st_size <= MAX_SUITE_BYTES, f"{path} is over {MAX_SUITE_BYTES:,} bytes; shorten it")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it as UTF-8 text") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    require("\0" not in text, f"{path} is not UTF-8; save it as UTF-8 text")
    return text
