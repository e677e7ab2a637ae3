"""Writes docs/reference/options.md from the dataclasses that define the options.

A class is described by the first paragraph of its docstring, and an option by the comment after its field.
"""

import dataclasses
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from memhorizon.cli.authoring.suite_schema import DETECT
from memhorizon.core.budget import Budget
from memhorizon.core.suite import registry
from memhorizon.core.suite.descriptions import class_summary, field_comments
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.gate import Floor, Gate, MustPass
from memhorizon.core.suite.model import ModelSpec, ScratchSpec
from memhorizon.core.suite.options import format_value, option_defaults, option_types
from memhorizon.tasks.catalog import load_catalog
from memhorizon.tasks.training.proactive.options import ProactiveOptions

PAGE = Path(__file__).parents[1] / "docs/reference/options.md"
INTRODUCTION = """\
<!-- Generated from the code. To update it, run: python scripts/generate_options.py -->

# Options

Set these in a [suite](../start/suites.md), or with `--set`, as in `--set retrieval.k=8`.
[Systems](systems.md), [Stores](stores.md), [ThreeH](threeh.md), the [other benchmarks](benchmarks.md) and
[Networks](../guides/networks.md) explain them. Every store also takes `context` and `memory_model`,
and every benchmark takes `systems` and `timings`."""

# What a section says before its classes.
PREFACES = {
    "Regressions": (
        "`detect` and `gate` are top-level keys; the [nightly guide](../guides/nightly.md) explains them.\n"
        "In `floors` and `must_pass`, a bare value stands for the required option. The others are filters.",
        "### `detect`",
        f"{DETECT}\nIt is above 0 and at most 1, and by default `null`.",
    )
}

# Inherited fields that a suite may not set.
HIDDEN: dict[type[Any], tuple[str, ...]] = {ScratchSpec: ("name", "revision", "dtype")}

Classes = dict[str, type[Any]]


def render_page() -> str:
    """Returns the whole page as Markdown."""
    load_catalog()
    sections: dict[str, Classes] = {
        "Models": {"Local model": ModelSpec, "Endpoint": Endpoint, "From scratch": ScratchSpec},
        "Limits": {"`budget`": Budget},
        "Contexts": built_in(registry.context),
        "Stores": built_in(registry.store),
        "Networks": built_in(registry.architecture),
        "Benchmarks": built_in(registry.benchmark),
        "Regressions": {"`gate`": Gate, "`gate.floors`": Floor, "`gate.must_pass`": MustPass},
        "Training": {"`train proactive`": ProactiveOptions},
    }
    blocks = [INTRODUCTION]
    for title, classes in sections.items():
        blocks += [f"## {title}", *PREFACES.get(title, ()), *describe_classes(classes)]
    return "\n\n".join(blocks) + "\n"


def built_in(kind: registry.Registry[Any]) -> Classes:
    """Returns the registered classes by heading, without those of installed plug-ins."""
    return {
        f"`{name}`": cls
        for name, cls in sorted(kind.classes.items())
        if cls.__module__.startswith("memhorizon.")
    }


def describe_classes(classes: Classes) -> list[str]:
    """Returns a heading, a summary and a table for each class. Equal tables are shown once."""
    blocks = []
    first_heading: dict[str, str] = {}
    for heading, cls in classes.items():
        blocks.append(f"### {heading}")
        if summary := class_summary(cls):
            blocks.append(summary)
        table = options_table(cls)
        if table in first_heading:
            blocks.append(f"It has the options of {first_heading[table]}.")
        elif table:
            blocks.append(table)
            first_heading[table] = heading
    return blocks


def options_table(cls: type[Any]) -> str:
    """Returns the table of a class's options, or an empty string if it has none."""
    types, defaults, comments = get_type_hints(cls), option_defaults(cls), field_comments(cls)
    rows = []
    for name in option_types(cls):
        if name in HIDDEN.get(cls, ()):
            continue
        default = format_default(defaults[name], types[name]) if name in defaults else "required"
        comment = f": {comments[name]}".replace("|", r"\|") if name in comments else ""
        rows.append(f"| `{name}` | {default} | {format_type(types[name])}{comment} |")
    return "\n".join(["| Option | Default | Value |", "|---|---|---|", *rows]) if rows else ""


def format_default(value: object, annotation: Any) -> str:
    if get_origin(annotation) is tuple and value and value == get_args(get_args(annotation)[0]):
        return "all"
    return f"`{format_value(value)}`" if value != "" else '`""`'


def format_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin is tuple:
        return f"list of {format_type(arguments[0])}"
    if origin in (Union, UnionType):
        return " or ".join(format_type(member) for member in arguments if member is not NoneType)
    return "mapping" if dataclasses.is_dataclass(annotation) else str(annotation.__name__)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
