"""Imports everything that registers a name: the built-in modules, then installed plug-ins."""

import functools
import importlib
import pkgutil
from importlib.metadata import entry_points

from memhorizon.core.errors import InputError, first_line

_PACKAGES = ("memhorizon.backends.contexts", "memhorizon.backends.stores")
_BENCHMARKS = ("threeh", "longmemeval", "toolargs")


@functools.cache
def load_catalog() -> None:
    for package in map(importlib.import_module, _PACKAGES):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for name in _BENCHMARKS:
        importlib.import_module(f"memhorizon.tasks.{name}.benchmark")
    for plugin in entry_points(group="memhorizon"):
        try:
            plugin.load()
        except Exception as error:
            raise InputError(
                f"the plug-in {plugin.value} did not load: {first_line(error)}; mend or uninstall it"
            ) from error
