"""Words a task for a tool that comes with nothing but its schema."""

from typing import Any

from memhorizon.core.tools import Tool
from memhorizon.tasks.benchmarks.toolargs.parameters import (
    label,
    parameter_names,
    required_names,
    sample_values,
)
from memhorizon.tasks.datasets.io.json_schema import as_json


def schema_wordings(tool: Tool) -> dict[str, Any] | None:
    """Returns wordings as a user would write them, or None if no parameter has values to remember.

    One parameter is remembered, a required one if possible, and so is one that has a default. The request
    states the other required ones, or leaves them to the reader.
    """
    required, names = required_names(tool), parameter_names(tool)
    values = {name: found for name in (*required, *names) if (found := sample_values(tool, name))}
    defaulted = [name for name in values if "default" in tool.schema["properties"][name]]
    remembered = [name for name in values if name not in defaulted][:1] + defaulted[:1]
    if not remembered:
        return None
    given = {name: values[name][0] for name in required if name in values and name not in remembered}
    stated = " and ".join(f"{label(name)} {as_json(value)}" for name, value in given.items())
    left = " and ".join(label(name) for name in required if name not in values)
    rest = (f", with {stated}." if stated else ".") + (f" Fill in the {left} yourself." if left else "")
    return {
        "request": f"Please call {_literal(tool.name)} for {{key}}'s request{_literal(rest)}",
        "remember": {name: _argument(label(name), values[name]) for name in remembered},
        "given": given,
        "free": [name for name in names if name not in (*remembered, *given)],
    }


def _argument(words: str, values: list[Any]) -> dict[str, Any]:
    subject = f"{words} for {{key}}'s request"
    return {
        "say": f"The {subject} is {{value}}.",
        "change": f"Update: the {subject} is {{value}} instead.",
        "ask": f"What is the {subject}?",
        "lead": f"The {subject} is",
        "values": values,
    }


def _literal(text: str) -> str:
    return " ".join(text.splitlines()).replace("{", "{{").replace("}", "}}")
