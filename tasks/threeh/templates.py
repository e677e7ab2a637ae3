"""The wordings, keys and values that facts are made of."""

import functools
from dataclasses import dataclass
from importlib.resources import files

import yaml


@dataclass(frozen=True)
class Template:
    name: str
    fact: str
    question: str
    earlier: str | None = None  # a statement that the fact overrides
    kind: str | None = None
    implies: str | None = None  # the table from a stated value to the right option; None if it is the value


@dataclass(frozen=True)
class Vocabulary:
    templates: dict[str, list[Template]]  # for "access", "overwritten" and "utility"
    implications: dict[str, dict[str, str]]
    words: list[str]
    names: list[str]
    surnames: list[str]


@functools.cache
def vocabulary() -> Vocabulary:
    data = yaml.safe_load((files(__package__) / "templates.yaml").read_text(encoding="utf-8"))
    templates = {
        group: [Template(**entry) for entry in data[group]] for group in ("access", "overwritten", "utility")
    }
    return Vocabulary(
        templates, data["implications"], *(data[key].split() for key in ("words", "names", "surnames"))
    )
