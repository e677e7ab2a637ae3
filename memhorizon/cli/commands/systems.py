"""`memhorizon systems`."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from memhorizon.cli.terminal import say, show_table
from memhorizon.core.run.home import Home
from memhorizon.core.suite import registry
from memhorizon.core.suite.descriptions import class_summary
from memhorizon.core.suite.options import format_value, option_defaults, option_types
from memhorizon.core.suite.system import DEFAULT_CONTEXT, DESCRIPTIONS, ORACLE, PAIRINGS, PLACEBO, PLACEBO_OF
from memhorizon.tasks.catalog import load_catalog


class _Entry(NamedTuple):
    name: str
    kind: str
    role: str
    description: str
    options: dict[str, Any]


def show_systems(*, as_json: bool) -> None:
    load_catalog()
    if as_json:
        print(json.dumps([entry._asdict() for entry in _entries()], indent=1, default=str))
        return
    rows = []
    for name, _, role, description, options in _entries():
        defaults = "\n".join(f"{key}: {format_value(value)}" for key, value in options.items())
        rows.append([name, role, defaults, description])
    show_table(["system", "role", "options and defaults", "what it does"], rows)


def _entries() -> Iterator[_Entry]:
    for name, cls in registry.context.classes.items():
        yield _Entry(name, "context", cls.role, class_summary(cls), _defaults(cls))
    for name, store in registry.store.classes.items():
        options = _defaults(store) | {"context": DEFAULT_CONTEXT, "memory_model": None}
        yield _Entry(name, "store", "system", class_summary(store), options)
    for name, cls in registry.architecture.classes.items():
        yield _Entry(name, "architecture", cls.role, class_summary(cls), _defaults(cls))
    for name, (store_name, context) in PAIRINGS.items():
        options = _defaults(registry.store.classes[store_name]) | {"context": context}
        yield _Entry(name, "store", "system", f"The context {context} with the store {store_name}.", options)
    yield _Entry(ORACLE, "context", "reference", DESCRIPTIONS[ORACLE], {})
    yield _Entry(PLACEBO, "store", "control", DESCRIPTIONS[PLACEBO], {"of": PLACEBO_OF})


def _defaults(cls: type[Any]) -> dict[str, Any]:
    return dict.fromkeys(option_types(cls)) | option_defaults(cls)


def check_system(entry: str, model: str, home: Home, *, as_json: bool) -> bool:
    load_catalog()
    from memhorizon.backends.cluster.placement import Placement
    from memhorizon.cli.progress import Reporter
    from memhorizon.core.errors import error_context
    from memhorizon.core.suite.yaml_file import parse_model_entry, parse_yaml
    from memhorizon.flows.launch import with_trained_weights
    from memhorizon.tasks.conformance import run_checks
    from memhorizon.tasks.planning.single_system import named_jobs, plan_single_system

    with error_context("--check"):
        plan = plan_single_system(parse_yaml(entry), parse_model_entry(model), trials=True)
    Placement().check(plan.jobs)
    plan = with_trained_weights(plan, home, Reporter())
    found = [vars(outcome) for job in named_jobs(plan) for outcome in run_checks(job)]
    failed = sum(outcome["result"] == "failed" for outcome in found)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show_table(["system", "check", "result", "detail"], [list(outcome.values()) for outcome in found])
        say(f"{failed} of {len(found)} checks failed.")
    return not failed
