"""Finds contexts, stores and benchmarks by name. A class is registered with a decorator."""

import importlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from memhorizon.core.benchmark import Benchmark
from memhorizon.core.context import Context
from memhorizon.core.errors import InputError, first_line, require, unknown_name
from memhorizon.core.store import Store

T = TypeVar("T")
C = TypeVar("C", bound=type[Any])


class Registry(Generic[T]):
    """The classes of one kind, by name. Calling it with a name gives a class decorator."""

    def __init__(self, kind: str, base: type[Any]) -> None:
        self.kind = kind
        self.base = base
        self.classes: dict[str, type[T]] = {}

    def __call__(self, name: str) -> Callable[[C], C]:
        def register(cls: C) -> C:
            taken = self.classes.get(name, cls)
            require(
                (taken.__module__, taken.__qualname__) == (cls.__module__, cls.__qualname__),
                f'the {self.kind} name "{name}" is taken by {taken.__module__}; choose another',
            )
            self.classes[name] = cls
            return cls

        return register

    def get(self, name: str) -> type[T]:
        """Returns the class registered as `name`, or the one at `module:Class`."""
        cls = import_class(name) if ":" in name else self.classes.get(name)
        if cls is None:
            raise unknown_name(self.kind, name, self.classes)
        require(issubclass(cls, self.base), f"{name} is not a {self.kind}; subclass {self.base.__name__}")
        return cls


def is_built_in(cls: type[Any]) -> bool:
    """Returns whether the class is ours. A plug-in's options mean what it says, whatever their names."""
    return cls.__module__.startswith("memhorizon.")


def import_class(path: str) -> type[Any]:
    module, _, name = path.partition(":")
    try:
        cls = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise InputError(
            f"cannot import {path}: {first_line(error)}; install it or put its folder on PYTHONPATH"
        ) from error
    if not isinstance(cls, type):
        raise InputError(f"{path} is not a class")
    return cls


context: Registry[Context] = Registry("context", Context)
# Contexts that are an entire network, trained from scratch.
architecture: Registry[Context] = Registry("architecture", Context)
store: Registry[Store] = Registry("store", Store)
benchmark: Registry[Benchmark] = Registry("benchmark", Benchmark)
