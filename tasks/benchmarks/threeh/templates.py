"""Reads the wordings, keys and values that facts are made of."""

import functools
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import yaml
from pydantic import AfterValidator, BaseModel

from memhorizon.core.errors import error_context, require, require_known
from memhorizon.core.suite.options import no_repeats
from memhorizon.tasks.datasets.io.documents import check_template, read_document
from memhorizon.tasks.datasets.io.fields import Text, validate_record

Wordings = Literal["held_out", "development"]
GROUPS = ("access", "overwritten", "paraphrase", "implicit", "multi_hop", "aggregate", "utility")
AGGREGATES = ("count", "order", "latest")

_FOLDER = Path(__file__).with_name("wordings")
_Wording = Annotated[Text, AfterValidator(str.strip)]


class _Entry(BaseModel, extra="forbid"):
    name: Text
    fact: _Wording
    question: _Wording
    earlier: _Wording | None = None  # a statement that the fact overrides
    links: list[_Wording] = []  # statements that lead from the question's person to the fact's
    kind: Text | None = None
    implies: Text | None = None  # the table by which one word follows from another
    values: list[Text] | None = None


class Template(_Entry):
    """The wording of a fact and its question."""

    # From a stated value to the right option, or under `implicit` from the fact's key to the question's.
    # None for the built-in words.
    table: dict[str, str] | None


Templates = dict[str, list[Template]]  # by group


class _File(BaseModel, extra="forbid"):
    access: list[_Entry] = []
    overwritten: list[_Entry] = []
    paraphrase: list[_Entry] = []
    implicit: list[_Entry] = []
    multi_hop: list[_Entry] = []
    aggregate: list[_Entry] = []
    utility: list[_Entry] = []
    implications: dict[str, dict[Text, Text]] = {}


class Vocabulary(NamedTuple):
    words: list[str]
    names: list[str]
    surnames: list[str]


@functools.cache
def vocabulary() -> Vocabulary:
    data = yaml.safe_load((_FOLDER / "vocabulary.yaml").read_bytes())
    return Vocabulary(*(data[key].split() for key in Vocabulary._fields))


@functools.cache
def built_in_templates(wordings: Wordings) -> Templates:
    return _templates(yaml.safe_load((_FOLDER / f"{wordings}.yaml").read_bytes()))


def read_templates(path: Path) -> Templates:
    with error_context(str(path)):
        return _templates(read_document(path))


def _templates(document: object) -> Templates:
    file = validate_record(_File, document)
    templates: Templates = {group: [] for group in GROUPS}
    for group in GROUPS:
        for index, entry in enumerate(getattr(file, group)):
            with error_context(f"{group}[{index}]"):
                _check_fields(entry, group)
                templates[group].append(
                    Template(**dict(entry), table=_table(entry, group, file.implications))
                )
    return templates


def _check_fields(entry: _Entry, group: str) -> None:
    check_template("fact", entry.fact, ["key", "value"])
    check_template("question", entry.question, ["key"])
    if entry.earlier:
        check_template("earlier", entry.earlier, ["key", "value"])
        require(
            group in ("overwritten", "utility"),
            "earlier: it belongs under overwritten; move the template there",
        )
    else:
        require(group != "overwritten", "earlier: it is missing; add the statement that the fact overrides")
    for link in entry.links:
        check_template("links", link, ["key", "value"])
    require(
        bool(entry.links) == (group == "multi_hop"),
        "links: a multi_hop template needs them, and no other takes them",
    )
    require(
        bool(entry.implies) == (group in ("utility", "implicit")),
        "implies: a utility or implicit template needs it, and no other takes it",
    )
    require(
        not (entry.implies and entry.values), "values: this template takes them from implies; remove them"
    )
    if group == "aggregate":
        require(entry.kind in AGGREGATES, f"kind: give one of {', '.join(AGGREGATES)}")
    else:  # scores are also given by kind, where those of several conditions would be pooled
        require(
            group == "utility" or not entry.kind,
            "kind: only a utility or aggregate template takes it; remove it",
        )


def _table(entry: _Entry, group: str, implications: dict[str, dict[str, str]]) -> dict[str, str] | None:
    if not entry.implies and entry.values is None:
        return None
    if entry.implies:
        require_known("table in implications named", [entry.implies], implications)
    with error_context("implies" if entry.implies else "values"):
        values = no_repeats(entry.values or [])
        table = implications[entry.implies] if entry.implies else dict(zip(values, values, strict=True))
        no_repeats([option.strip().casefold() for option in table.values()])
        needed = 3 if group == "utility" else 4
        require(len(table) >= needed, f"give {needed} or more, since a question needs that many")
    return table
