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

_HARD_TO_GUESS = 4  # values
_SPARE_VALUES = 3  # at the end of a parameter's list, which a request may state


def schema_wordings(tool: Tool) -> dict[str, Any] | None:
    """Returns wordings as a user would write them, or None if no parameter has values to remember.

    One parameter is remembered, if possible a required one that is hard to guess, and so is one that has a
    default. The request states the other required ones, or leaves them to the reader.
    """
    required, names = required_names(tool), parameter_names(tool)
    values = {name: found for name in (*required, *names) if (found := sample_values(tool, name))}
    ranked = sorted(values, key=lambda name: (name not in required, len(values[name]) < _HARD_TO_GUESS))
    defaulted = [name for name in ranked if "default" in tool.schema["properties"][name]]
    remembered = [name for name in ranked if name not in defaulted][:1] + defaulted[:1]
    if not remembered:
        return None
    given: dict[str, Any] = {}
    for name in required:
        if name in values and name not in remembered:
            spare = values[name][::-1][:_SPARE_VALUES]
            given[name] = next((value for value in spare if value not in given.values()), spare[0])
    stated = " and ".join(f"{label(name)} {as_json(value)}" for name, value in given.items())
    left = " and ".join(label(name) for name in required if name not in values)
    rest = (f", with {stated}." if stated else ".") + (f" Fill in the {left} yourself." if left else "")
    return {
        "request": f"Please call {_literal(tool.name)} for {{key}}'s request{_literal(rest)}",
        "remember": {name: _argument(label(name), _unstated(values[name], given)) for name in remembered},
        "given": given,
        "free": [name for name in names if name not in (*remembered, *given)],
    }


def _unstated(values: list[Any], given: dict[str, Any]) -> list[Any]:
    """Returns the values that cannot be copied from the request, or all if that leaves no two for twins."""
    stated = as_json(list(given.values())).casefold()
    unstated = [value for value in values if as_json(value).strip('"').casefold() not in stated]
    return unstated if len(unstated) >= 2 else values


def _argument(words: str, values: list[Any]) -> dict[str, Any]:
    subject = f"{words} for {{key}}'s request"
    return {
        "say": f"The {subject} is {{value}}.",
        # "Update" is in many a tool's name, and would lead a search to the newer statement.
        "change": f"Sorry, the {subject} is {{value}} instead.",
        "ask": f"What is the {subject}?",
        "lead": f"The {subject} is",
        "values": values,
    }


def _literal(text: str) -> str:
    return " ".join(text.splitlines()).replace("{", "{{").replace("}", "}}")
