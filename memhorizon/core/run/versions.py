"""Hashes of our source and of the libraries, which tell whether a stored result is still valid."""

import ast
import functools
import hashlib
import json
from importlib.resources import files
from pathlib import Path

VERSION = "0.1.0"
# The code that turns a shard into samples. The code that builds shards is covered by their content.
_SOURCES = (
    "core/**/*.py",
    "tasks/**/*.py",
    "tasks/benchmarks/agent/*.yaml",
    "tasks/benchmarks/threeh/*.txt",
    "backends/engine/**/*.py",
    "backends/models/**/*.py",
    "backends/contexts/**/*.py",
    "backends/networks/*.py",
    "backends/stores/**/*.py",
    "backends/stores/**/*.txt",
    "backends/footprint.py",
    "backends/hardware.py",
)
_LIBRARIES = ("torch", "transformers", "tokenizers", "bm25s", "sentence-transformers", "llguidance")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def library_versions() -> dict[str, str]:
    from importlib.metadata import version  # slow to import, and `--help` loads this module

    # "+cpu" and "+cu130" are builds of one version, and a driver's may differ from its workers'.
    return {name: version(name).partition("+")[0] for name in _LIBRARIES}


@functools.cache
def code_digest(path: Path) -> str:
    """Returns a hash of one of our files, without its comments, docstrings and layout."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".yaml":
        import yaml

        return digest(repr(yaml.safe_load(text)))
    if path.suffix != ".py":
        return digest(text)
    tree = ast.parse(text)
    _drop_docstrings(tree)
    return digest(ast.dump(tree))


def _drop_docstrings(node: ast.Module | ast.ClassDef | ast.FunctionDef) -> None:
    if ast.get_docstring(node, clean=False) is not None:
        del node.body[0]
    for child in node.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            _drop_docstrings(child)


@functools.cache
def source_version(*patterns: str) -> str:
    """Returns a hash of the package's files that match the patterns."""
    root = Path(str(files("memhorizon")))
    if stale := [pattern for pattern in patterns if not any(root.glob(pattern))]:
        raise FileNotFoundError(f"no source file matches {stale}, so changes to it would go unnoticed")
    paths = sorted(path for pattern in patterns for path in root.glob(pattern))
    return digest([code_digest(path) for path in paths])


@functools.cache
def code_version() -> str:
    return digest(source_version(*_SOURCES), library_versions())
