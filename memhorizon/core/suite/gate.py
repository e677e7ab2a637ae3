"""A suite's `gate`: what its results must reach, and which changes count as a regression."""

from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, PositiveFloat, TypeAdapter

from memhorizon.core.errors import error_context, require
from memhorizon.core.suite.options import Share, expand_sweep, options_mapping
from memhorizon.core.suite.yaml_file import as_list

T = TypeVar("T")
TOLERANCE = 0.1


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Without a filter, a rule holds for every ranked kind of system, on every benchmark and track."""

    system: str | None = None  # a name, or a label with its options
    benchmark: str | None = None
    track: str | None = None
    distance: PositiveFloat | None = None


@dataclass(frozen=True, kw_only=True)
class Floor(Rule):
    """The lowest accuracy that passes."""

    accuracy: Share
    condition: str | None = None  # or a type of question; by default plain and paraphrase together


@dataclass(frozen=True, kw_only=True)
class MustPass(Rule):
    """A question that must be answered rightly."""

    question: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]  # its id, or its text


@dataclass(frozen=True)
class Gate:
    """What `run`, `compare` and the night hold a suite's results to."""

    tolerance: Share | None = None  # the largest fall that the samples may leave open; `detect`, or else 0.1
    cost_rise: PositiveFloat = 0.2  # of tokens, money or bytes, as a share of the earlier figure
    latency_rise: PositiveFloat = 1.0
    floors: tuple[Floor, ...] = ()
    must_pass: tuple[MustPass, ...] = ()

    @classmethod
    def parse(cls, given: object) -> Self:
        options = options_mapping(given)
        rules: dict[str, Any] = {}
        for key, kind, main in (("floors", Floor, "accuracy"), ("must_pass", MustPass, "question")):
            with error_context(key):
                entries = as_list(options.pop(key, None) or [])
                rules[key] = tuple(
                    rule
                    for entry in entries
                    for rule in _expand(kind, entry if isinstance(entry, dict) else {main: entry})
                )
        gate, *others = _expand(cls, options)
        require(not others, "its options cannot be swept; give each one value")
        return cls(**vars(gate) | rules)

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        """Reads a gate as its run stored it."""
        return TypeAdapter(cls).validate_json(text or "{}")


def _expand(kind: type[T], options: object) -> list[T]:
    return [component.build() for component in expand_sweep("", kind, options)]
