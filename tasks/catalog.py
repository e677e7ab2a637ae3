"""Imports everything that registers a name: the built-in modules, then installed plug-ins."""

import functools
import importlib
import pkgutil
from importlib.metadata import entry_points

from memhorizon.core.errors import InputError, first_line
from memhorizon.core.suite import registry

_PACKAGES = ("backends.contexts", "backends.stores", "backends.networks", "tasks.benchmarks")


@functools.cache
def load_catalog() -> None:
    for package in (importlib.import_module(f"memhorizon.{name}") for name in _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "._" not in module.name:  # a private module may import an extra
                importlib.import_module(module.name)
    for plugin in entry_points(group="memhorizon"):
        try:
            loaded = plugin.load()  # a module registers its own classes, with decorators
            for kind in (registry.context, registry.store, registry.benchmark):
                if isinstance(loaded, type) and issubclass(loaded, kind.base):
                    kind(plugin.name)(loaded)
        except Exception as error:
            raise InputError(
                f"the plug-in {plugin.value} did not load: {first_line(error)}; fix or uninstall it"
            ) from error
