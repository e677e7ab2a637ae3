"""Reads prompts out of a benchmark's Python files by parsing them. None of their code is run.

A prompt is found by its place: the function that holds it, the variable that it is given to, and the
arguments under which that statement is reached.
"""

import ast
import string
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memhorizon.core.benchmark import BenchmarkSetup
from memhorizon.core.errors import InputError, first_line, require
from memhorizon.core.suite.paths import find_path

_MAX_BYTES = 10**7
_UNKNOWN = object()


@dataclass(frozen=True)
class Checkout:
    """The user's copy of a repository."""

    folder: Path
    repository: str  # as OWNER/NAME on GitHub
    setup: BenchmarkSetup | None  # None outside a run

    @classmethod
    def find(cls, name: str, repository: str, setup: BenchmarkSetup | None = None) -> "Checkout":
        folder = find_path(name, setup.folder if setup else Path())
        if folder is None or not folder.is_dir():
            raise InputError(f"there is no folder {name}; clone github.com/{repository}, and name its folder")
        return cls(folder, repository, setup)

    def path(self, name: str) -> Path:
        """Returns a file's path, and has the run record its hash."""
        path = self.folder / name
        require(path.is_file(), f"{self.folder} has no {name}; name a clone of github.com/{self.repository}")
        require(path.stat().st_size <= _MAX_BYTES, f"{path} is over {_MAX_BYTES // 10**6} MB; restore it")
        if self.setup:
            self.setup.report(path, {})
        return path

    def script(self, name: str) -> "Script":
        path = self.path(name)
        try:
            with warnings.catch_warnings(action="ignore"):  # of escapes that Python no longer likes
                return Script(path, ast.parse(path.read_bytes()))
        except (SyntaxError, ValueError, RecursionError, OSError) as error:
            raise InputError(f"{path} cannot be read as Python: {first_line(error)}; restore it") from None


@dataclass(frozen=True)
class Script:
    path: Path
    tree: ast.Module

    def values(self, function: str | None, name: str, given: Mapping[str, object] = {}) -> list[ast.expr]:
        """Returns what a function, or else the module, assigns or adds to `name`, or passes to that call.

        `given` has the values of expressions, by their source. Branches that they rule out are left out.
        """
        body = self.tree.body
        if function:
            found = [node for node in body if isinstance(node, ast.FunctionDef) and node.name == function]
            body = found[-1].body if found else []
        return [value for node in _reached(body, given) if (value := _given_to(name, node))]

    def template(
        self, function: str | None, name: str, slots: int, given: Mapping[str, object] = {}, nth: int = 0
    ) -> str:
        """Returns the `nth` of those values that is a format string with so many slots."""
        templates = (as_template(value) for value in self.values(function, name, given))
        found = [each for each in templates if each.replace("{}", "") and fields(each) == [""] * slots]
        if len(found) <= nth:
            raise self.lacks(function, f"a text for {name} with {slots} slots")
        return found[nth]

    def literal(self, name: str, *keys: str) -> str:
        """Returns a text that the module defines, alone or under these keys of a dictionary."""
        node: ast.expr | None = next(reversed(self.values(None, name)), None)
        for key in keys:
            node = entry(node, key)
        if isinstance(node, ast.Name):
            node = next(reversed(self.values(None, node.id)), None)
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            raise self.lacks(None, "the text " + name + "".join(f"[{key!r}]" for key in keys))
        return node.value

    def lacks(self, function: str | None, what: str) -> InputError:
        where = f"{function} in {self.path}" if function else self.path
        return InputError(f"{where} lacks {what}; use the repository's own version of that file")


def entry(node: ast.expr | None, key: str) -> ast.expr | None:
    """Returns the value under a key of a dictionary display."""
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return next(
        (value for name, value in pairs if isinstance(name, ast.Constant) and name.value == key), None
    )


def as_template(node: ast.expr | None) -> str:
    """Returns an expression that builds a text as a format string, with a slot for each computed part."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(as_template, parts))
        case ast.BinOp(left, ast.Add(), right):
            return as_template(left) + as_template(right)
        case ast.BinOp(ast.Constant(str(text)), ast.Mod()):
            return text.replace("%s", "{}")
        case ast.Call(ast.Attribute(ast.Constant(str(text)), "format")):
            return text
    return "{}"


def fields(template: str) -> list[str] | None:
    """Returns the names of a format string's slots, or None unless they are all plain."""
    try:
        slots = [part[1:] for part in string.Formatter().parse(template) if part[1] is not None]
    except ValueError:
        return None
    return None if any(spec or conversion for _, spec, conversion in slots) else [s[0] or "" for s in slots]


def _reached(body: Sequence[ast.stmt], given: Mapping[str, object]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If):
            test = _evaluate(node.test, given)
            yield from _reached(node.body if test else (), given)
            yield from _reached(node.orelse if test is _UNKNOWN or not test else (), given)
        elif isinstance(node, ast.For | ast.While | ast.With | ast.Try):
            yield from _reached(node.body, given)
        else:
            yield node


def _given_to(name: str, node: ast.stmt) -> ast.expr | None:
    match node:
        case ast.Assign([target], value) | ast.AugAssign(target, _, value):
            return value if ast.unparse(target) == name else None
        case ast.Expr(ast.Call(target, [value])):
            return value if ast.unparse(target) == name else None
    return None


def _evaluate(node: ast.expr, given: Mapping[str, object]) -> object:
    """Returns the value of a simple condition, or _UNKNOWN."""
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            values = [_evaluate(item, given) for item in items]
            return _UNKNOWN if _UNKNOWN in values else values
        case ast.UnaryOp(ast.Not(), operand):
            return _UNKNOWN if (inner := _evaluate(operand, given)) is _UNKNOWN else not inner
        case ast.BoolOp(ast.Or(), operands):
            values = [_evaluate(operand, given) for operand in operands]
            return _UNKNOWN if _UNKNOWN in values else any(values)
        case ast.Compare(left, [ast.Eq() | ast.Is() | ast.In() as operator], [right]):
            first, second = _evaluate(left, given), _evaluate(right, given)
            if _UNKNOWN in (first, second):
                return _UNKNOWN
            if isinstance(operator, ast.In):
                return first in second if isinstance(second, list) else _UNKNOWN
            return first == second
    return given.get(ast.unparse(node), _UNKNOWN)
