"""Validates a suite's options against a dataclass's fields with pydantic, and expands sweeps.

Constraints go in a field's annotation, such as `samples: PositiveInt = 48`. They apply to what a suite gives,
and not to defaults. A rule about several options goes in `__post_init__`.
"""

import copy
import inspect
import math
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from itertools import product
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, TypeAlias, TypeVar, get_args, get_origin

from pydantic import AfterValidator, Field, PositiveFloat, TypeAdapter, ValidationError

from memhorizon.core.errors import InputError, error_context, require, require_known, unknown_name
from memhorizon.core.suite.limits import check_options, check_sweep
from memhorizon.core.suite.registry import is_built_in
from memhorizon.core.training.weights import Trainable, Weights

T = TypeVar("T")
S = TypeVar("S", bound=Sequence[Any])


def no_repeats(items: S) -> S:
    check_sweep([items])
    for index, item in enumerate(items):
        if item in items[:index]:
            raise InputError(f"{format_value(item)} is given twice; remove one")
    return items


# Option types that several benchmarks and stores share.
Share: TypeAlias = Annotated[float, Field(gt=0, le=1)]
Unique: TypeAlias = Annotated[tuple[T, ...], AfterValidator(no_repeats)]  # may be empty
OneOrMore: TypeAlias = Annotated[tuple[T, ...], Field(min_length=1), AfterValidator(no_repeats)]
Distances: TypeAlias = OneOrMore[PositiveFloat]


@dataclass(frozen=True)
class Component(Generic[T]):
    """A context, store, benchmark or model of a suite: its class, and a validated value for each option."""

    name: str
    cls: type[T]
    options: dict[str, Any]
    weights: Weights | None = None

    def build(self) -> T:
        built = self.cls(**copy.deepcopy(self.options))
        if self.weights and isinstance(built, Trainable):
            built.learned = self.weights
        return built

    @property
    def key_options(self) -> dict[str, Any]:
        """The options that can change a result, and so belong in a job's key."""
        incidental = {field.name for field in _fields(self.cls) if field.metadata.get("incidental")}
        return {key: value for key, value in self.options.items() if key not in incidental}

    @property
    def label_options(self) -> dict[str, Any]:
        """The key options that differ from their defaults, and from their field's `unlabelled` value."""
        defaults = option_defaults(self.cls)
        unlabelled = {field.name: field.metadata.get("unlabelled", MISSING) for field in _fields(self.cls)}
        return {
            key: value
            for key, value in self.key_options.items()
            if value != defaults.get(key, MISSING) and value != unlabelled.get(key, MISSING)
        }

    @property
    def label(self) -> str:
        options = self.label_options
        if options.get("name") == self.name:  # a model's name is also one of its options
            del options["name"]
        return format_label(self.name, options)


def format_label(name: str, options: Mapping[str, Any]) -> str:
    return f"{name}({format_options(options)})" if options else name


def format_options(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={format_value(value)}" for key, value in options.items())


def format_value(value: object) -> str:
    """Formats a value as it would be written in a suite."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_value, value))}]"
    if isinstance(value, Mapping):
        items = sorted(f"{key}: {format_value(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _fields(cls: type[Any]) -> list[Any]:
    return [field for field in fields(cls) if field.init] if is_dataclass(cls) else []


def option_types(cls: type[Any]) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True) if is_dataclass(cls) else {}
    return {field.name: hints[field.name] for field in _fields(cls)}


def option_defaults(cls: type[Any]) -> dict[str, Any]:
    return {
        field.name: field.default_factory() if field.default is MISSING else field.default
        for field in _fields(cls)
        if field.default is not MISSING or field.default_factory is not MISSING
    }


def expand_sweep(name: str, cls: type[T], given: object) -> list[Component[T]]:
    """Returns a component for each combination of the swept options in `given`."""
    options, types = options_mapping(given), option_types(cls)
    require_known("option", options, types)
    choices = {key: [value] for key, value in option_defaults(cls).items()}
    for key, annotation in types.items():
        if key in options:
            with error_context(key):
                choices[key] = sweep_values(annotation, options[key])
        require(key in choices, f"{key} is missing; add it")
    if inspect.isabstract(cls):
        raise InputError(f"it is abstract; define {', '.join(sorted(vars(cls)['__abstractmethods__']))}")
    check_sweep(choices.values())
    rows = product(*(choices[key] for key in types))
    components = [Component(name, cls, dict(zip(types, row, strict=True))) for row in rows]
    for component in components:
        if is_built_in(cls):
            check_options(component.options)
        component.build()  # __post_init__ checks what types cannot
    return components


def options_mapping(given: object) -> dict[str, Any]:
    if given is not None and not isinstance(given, dict):
        raise InputError(f"expected options as {{name: value}}, not {format_value(given)}")
    return dict(given or {})


def sweep_values(annotation: Any, given: object) -> list[Any]:
    """Returns an option's validated values. A list is a sweep, or a list of lists if it takes a list."""
    require(given != [], "the list is empty; give at least one value")
    takes_list = get_origin(_bare_type(annotation)) is tuple
    if isinstance(given, list) and (not takes_list or all(isinstance(item, list) for item in given)):
        check_sweep([given])
        return no_repeats([_validate(annotation, value) for value in given])
    return [_validate(annotation, given)]


def _validate(annotation: Any, given: object) -> Any:
    """Returns one value converted to its type. A single item, or null, can stand for a tuple."""
    bare = _bare_type(annotation)
    is_tuple = get_origin(bare) is tuple and not (given is None and NoneType in get_args(annotation))
    items = [given]
    if is_tuple and (given is None or isinstance(given, list | tuple)):
        items = list(given or ())
    items = [str(item) if isinstance(item, Path) else item for item in items]
    try:
        value = TypeAdapter(annotation).validate_python(items if is_tuple else items[0])
    except ValidationError as error:
        raise _input_error(error, _bare_type(get_args(bare)[0]) if is_tuple else bare) from None
    # pydantic reads true as 1, and counts infinity as a number.
    for item, converted in zip(items, value if is_tuple else [value], strict=False):
        if isinstance(item, bool) and not isinstance(converted, bool):
            raise InputError(f"{format_value(item)} is not allowed: give a number")
        if isinstance(converted, float) and not math.isfinite(converted):
            raise InputError(f"{item} is not allowed: give a finite number")
    return value


def _bare_type(annotation: Any) -> Any:
    """Returns the type without its constraints and without `| None`."""
    origin, args = get_origin(annotation), [arg for arg in get_args(annotation) if arg is not NoneType]
    if origin is Annotated or (origin in (typing.Union, UnionType) and len(args) == 1):
        return _bare_type(args[0])
    return annotation


def _input_error(error: ValidationError, item_type: Any) -> InputError:
    """Rewrites pydantic's first error for the author of a suite."""
    problem = error.errors()[0]
    if isinstance(ours := problem.get("ctx", {}).get("error"), InputError):
        return ours
    if problem["type"] == "literal_error" and get_origin(item_type) is Literal:
        return unknown_name("choice", problem["input"], map(str, get_args(item_type)))
    if problem["type"].startswith("byte_size"):
        return InputError(f'"{problem["input"]}" is not a size; write it like 500KB, 16MB or 1GiB')
    reason = problem["msg"].replace("Input", "it").replace(" after validation", "").lower()
    path = [f"{step}: " for step in problem["loc"] if isinstance(step, str) and is_dataclass(item_type)]
    return InputError(f"{''.join(path)}{format_value(problem['input'])} is not allowed: {reason}")


def check_unused(owner: object, names: Iterable[str], reason: str) -> None:
    """Refuses a changed option that would have no effect, so that nobody believes it had one."""
    for name in names:
        require(getattr(owner, name) == option_defaults(type(owner))[name], f"{name} {reason}")
