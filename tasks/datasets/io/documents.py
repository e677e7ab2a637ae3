"""Reads the small YAML or JSON files in which users give their own templates and tools."""

import json
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from memhorizon.core.errors import InputError, require
from memhorizon.core.suite.limits import check_document
from memhorizon.core.suite.paths import find_path
from memhorizon.core.suite.yaml_file import parse_yaml

_MAX_BYTES = 4 * 10**6


def find_document(name: str, folder: Path) -> Path:
    path = find_path(name, folder)
    if path is None or not path.is_file():
        raise InputError(f"there is no file {name}; check the path")
    return path


def read_document(path: Path) -> Any:
    """Returns the parsed file, if it is within the limits on size, depth and number of values."""
    require(path.stat().st_size <= _MAX_BYTES, f"it is over {_MAX_BYTES // 10**6} MB; split it")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    return _parse_json(source) if path.suffix.lower() == ".json" else parse_yaml(source)


def _parse_json(source: bytes) -> Any:
    """PyYAML refuses JSON that is indented with tabs, and reads 1e5 as text."""
    try:
        document = json.loads(source, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    except UnicodeError:
        raise InputError("not a text file in UTF-8 or UTF-16; save it as one") from None
    except ValueError as error:  # a repeated name, or a number of thousands of digits
        raise InputError(str(error)) from None
    check_document(document, len(source))
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        require(name not in found, f'"{name}" is given twice; remove one')
        found[name] = value
    return found


def check_template(field: str, text: str, needs: Iterable[str], allows: Iterable[str] = ()) -> None:
    """Checks that a template is one line, with all the {names} that it needs and only those allowed."""
    try:
        pieces = [piece for piece in string.Formatter().parse(text) if piece[1] is not None]
    except ValueError:
        raise InputError(f"{field}: a brace is not closed; write a plain one twice") from None
    known = [*needs, *allows]
    plain = all(name in known and not spec and not conversion for _, name, spec, conversion in pieces)
    allowed = "only " + " and ".join(f"{{{name}}}" for name in known) if known else "nothing"
    require(plain, f"{field}: it may hold {allowed} in braces")
    for name in needs:
        require(any(piece[1] == name for piece in pieces), f"{field}: it lacks {{{name}}}; add it")
    require("\n" not in text.strip(), f"{field}: it has several lines; give one")
