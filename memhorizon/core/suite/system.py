"""Expands an entry of a suite's `systems`. A system is one context with any stores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from memhorizon.core.context import Context, Role
from memhorizon.core.errors import InputError, error_context, require, require_known, unknown_name
from memhorizon.core.store import Store
from memhorizon.core.suite import registry
from memhorizon.core.suite.descriptions import class_summary
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.limits import check_sweep
from memhorizon.core.suite.model import ModelSpec, ScratchSpec
from memhorizon.core.suite.options import (
    Component,
    expand_sweep,
    format_label,
    format_value,
    option_types,
    options_mapping,
)
from memhorizon.core.suite.yaml_file import as_list

T = TypeVar("T")

ORACLE = "oracle"
PLACEBO = "placebo"
DEFAULT_CONTEXT = "sinks"  # what a store is paired with unless the suite says otherwise
ENDPOINT_CONTEXT = "recompute"  # the same on an endpoint, whose KV cache is out of reach
PLACEBO_OF = "retrieval"
# Names for a store with a context. They take the store's options.
PAIRINGS = {"hybrid": ("retrieval", "recurrent")}
DESCRIPTIONS = {
    ORACLE: "Sees the question and its evidence alone, which gives the reader's ceiling.",
    PLACEBO: "Gets irrelevant notes as long as another system's, which shows what their room alone does.",
}
_SYSTEM_OPTIONS = {"context", "memory_model"}


@dataclass(frozen=True)
class System:
    label: str
    context: Component[Context]
    stores: tuple[Component[Store], ...] = ()
    oracle: bool = False  # the runner gives it each question's evidence
    placebo: bool = False  # the runner swaps its notes for irrelevant ones of the same length
    memory_model: Component[ModelSpec | Endpoint] | None = None  # the stores use it in place of the reader
    place: str = field(default="", compare=False)  # where the suite names it, for errors
    on_endpoint: "System | None" = field(default=None, compare=False)  # what the same entry means there

    @property
    def name(self) -> str:
        return self.label.partition("(")[0]

    @property
    def role(self) -> Role:
        if self.oracle or self.placebo:
            return "reference" if self.oracle else "control"
        role = self.context.cls.role
        return "system" if role == "control" and self.stores else role

    @property
    def parts(self) -> list[Component[Any]]:
        return [self.context, *self.stores]

    @property
    def description(self) -> str:
        """What it does, in the words of its parts' docstrings."""
        if self.oracle or self.placebo:
            return DESCRIPTIONS[ORACLE if self.oracle else PLACEBO]
        if not self.stores:
            return class_summary(self.context.cls)
        summaries = [class_summary(store.cls) for store in self.stores]
        return " ".join([*filter(None, summaries), f"Its context is `{self.context.label}`."])


def system_names() -> list[str]:
    return [*registry.context.classes, *registry.store.classes, *PAIRINGS, ORACLE, PLACEBO]


def expand_systems(entry: object) -> list[System]:
    """Returns the systems that one entry stands for, which are several if it sweeps an option."""
    pairs = zip(_expand(entry, DEFAULT_CONTEXT), _expand(entry, ENDPOINT_CONTEXT), strict=True)
    return [replace(system, on_endpoint=other) for system, other in pairs]


def _expand(entry: object, default_context: str) -> list[System]:
    name, options = split_entry(entry)
    composed = "stores" in options
    if name in registry.context.classes or (":" in name and issubclass(registry.import_class(name), Context)):
        return [System(part.label, part) for part in expand_entry(registry.context, entry)]
    if name in registry.architecture.classes and not composed:
        return [System(part.label, part) for part in expand_entry(registry.architecture, entry)]
    if name in registry.store.classes or ":" in name:
        return _with_store(name, name, options, default_context, DEFAULT_CONTEXT)
    if name in PAIRINGS and not composed:
        store, context = PAIRINGS[name]
        return _with_store(name, store, options, context, context)
    if name == ORACLE:
        require(not options, "oracle takes no options")
        return [System(ORACLE, expand_entry(registry.context, "none")[0], oracle=True)]
    if name == PLACEBO:
        return _placebos(options, default_context)
    if composed:
        return _composed(name, options, default_context)
    raise unknown_name("system", name, [*system_names(), *registry.architecture.classes])


def split_entry(entry: object) -> tuple[str, dict[str, Any]]:
    """Returns the name and the options of `name` or `{name: {options}}`."""
    if isinstance(entry, str):
        return entry, {}
    if not isinstance(entry, dict) or not entry:
        raise InputError(f"expected a name or {{name: {{options}}}}, not {format_value(entry)}")
    name, *rest = map(str, entry)
    require(not rest, f"an entry has one name; indent {', '.join(rest)} under {name}, or start a new entry")
    with error_context(name):
        return name, options_mapping(*entry.values())


def expand_entry(kind: registry.Registry[T], entry: object) -> list[Component[T]]:
    name, options = split_entry(entry)
    cls = kind.get(name)
    with error_context(name):
        return expand_sweep(name, cls, options)


def expand_models(entry: object) -> list[Component[ModelSpec | Endpoint]]:
    """Returns the models that an entry stands for. Its keys say which kind they are."""
    options = {"name": str(entry)} if isinstance(entry, str | Path) else options_mapping(entry)
    cls: type[Any] = ScratchSpec if "parameters" in options else ModelSpec
    if options.keys() & ({"base_url", *option_types(Endpoint)} - option_types(ModelSpec).keys()):
        cls = Endpoint
    return [replace(model, name=model.options["name"]) for model in expand_sweep("", cls, options)]


def model_label(model: Component[ModelSpec | Endpoint]) -> str:
    """Returns a reader's label. It leaves out an endpoint's `version`, so that versions can be compared."""
    return replace(model, options={k: v for k, v in model.options.items() if k != "version"}).label


def _sweep(option: str, given: object, expand: Callable[[object], list[T]]) -> list[T]:
    """Expands an option whose value is an entry, or a list of entries."""
    with error_context(option):
        require(given != [], "the list is empty; give at least one")
        items: list[T] = []
        for entry in as_list(given):
            items += expand(entry)
            check_sweep([items])
        return items


def _contexts(entry: object) -> list[Component[Context]]:
    return expand_entry(registry.context, entry)


def _memory_models(entry: object) -> list[Any]:
    models = [] if entry is None else expand_models(entry)
    require(all(model.cls is not ScratchSpec for model in models), "name a pretrained model")
    return models or [None]


def _placebos(options: dict[str, Any], default_context: str) -> list[System]:
    with error_context(PLACEBO):
        require_known("option", options, ["of"])
        systems = _sweep("of", options.get("of", PLACEBO_OF), lambda entry: _expand(entry, default_context))
        require(all(system.stores for system in systems), "of: name a system with a store")
    labels = [PLACEBO if real.label == PLACEBO_OF else f"{PLACEBO}(of={real.label})" for real in systems]
    return [replace(real, label=label, placebo=True) for real, label in zip(systems, labels, strict=True)]


def _with_store(
    name: str, store_name: str, options: dict[str, Any], default_context: str, unlabelled_context: str
) -> list[System]:
    """Expands a store's entry, which also takes `context` and `memory_model` unless it has its own."""
    cls = registry.store.get(store_name)
    accepted = _SYSTEM_OPTIONS - option_types(cls).keys()
    extra = {key: options.pop(key) for key in accepted & options.keys()}
    with error_context(name):
        contexts = _sweep("context", extra.get("context", default_context), _contexts)
        models = _sweep("memory_model", extra.get("memory_model"), _memory_models)
        stores = expand_sweep(store_name, cls, options)
        check_sweep([stores, contexts, models])
    systems = []
    for store, context, model in product(stores, contexts, models):
        shown = store.label_options
        shown |= {"context": context.label} if context.label != unlabelled_context else {}
        shown |= {"memory_model": model.label} if model else {}
        systems.append(System(format_label(name, shown), context, (store,), memory_model=model))
    return systems


def _composed(name: str, options: dict[str, Any], default_context: str) -> list[System]:
    """Expands a user's own combination of a context and stores. Its labels show the swept parts."""
    with error_context(name):
        require_known("option", options, {"stores", *_SYSTEM_OPTIONS})
        axes: list[list[Any]] = [_sweep("context", options.get("context", default_context), _contexts)]
        with error_context("stores"):
            axes += [expand_entry(registry.store, entry) for entry in as_list(options["stores"])]
        axes.append(_sweep("memory_model", options.get("memory_model"), _memory_models))
        check_sweep(axes)
    systems = []
    for parts in product(*axes):
        swept = [part.label for part, axis in zip(parts, axes, strict=True) if part and len(axis) > 1]
        context, *stores, model = parts
        label = f"{name}({', '.join(swept)})" if swept else name
        systems.append(System(label, context, tuple(stores), memory_model=model))
    return systems
