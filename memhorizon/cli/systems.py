"""`memhorizon systems`."""

import inspect
import json
from typing import Any

from memhorizon.cli.terminal import show_table
from memhorizon.core import registry
from memhorizon.core.options import defaults, option_types, show
from memhorizon.core.system import ORACLE, PLACEBO, PLACEBO_OF, USUAL_CONTEXT
from memhorizon.tasks.catalog import load_catalog


def show_systems(*, as_json: bool) -> None:
    load_catalog()
    entries = [_entry(name, "context", cls.role, cls, {}) for name, cls in registry.context.classes.items()]
    entries += [
        _entry(name, "store", "system", cls, {"context": USUAL_CONTEXT})
        for name, cls in registry.store.classes.items()
    ]
    about = "Sees the question and its evidence alone, which gives the reader's ceiling."
    entries.append(
        {"name": ORACLE, "kind": "context", "role": "reference", "description": about, "options": {}}
    )
    about = "Gets irrelevant notes as long as another system's, which shows what their room alone does."
    entries.append(
        {
            "name": PLACEBO,
            "kind": "store",
            "role": "control",
            "description": about,
            "options": {"of": PLACEBO_OF},
        }
    )
    if as_json:
        print(json.dumps(entries, indent=1, default=str))
        return
    rows = [
        [
            e["name"],
            e["role"],
            "\n".join(f"{key}: {show(value)}" for key, value in e["options"].items()),
            e["description"],
        ]
        for e in entries
    ]
    show_table(["system", "role", "options and defaults", "what it does"], rows)


def _entry(name: str, kind: str, role: str, cls: type[Any], more: dict[str, Any]) -> dict[str, Any]:
    options = dict.fromkeys(option_types(cls)) | defaults(cls) | more
    description = (inspect.getdoc(cls) or "").partition("\n")[0]
    return {"name": name, "kind": kind, "role": role, "description": description, "options": options}
