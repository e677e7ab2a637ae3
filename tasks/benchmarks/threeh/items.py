"""A question with the statements that bear on it, in a stream and in its counterfactual twin."""

from dataclasses import dataclass
from typing import Literal

ABSTAIN = " unknown"

# The answer needs a clue, which overrides what is outdated. A foil is what another option might seem to
# follow from. The oracle is given all three.
Role = Literal["clue", "outdated", "foil"]


@dataclass(frozen=True)
class Statement:
    """One line of the stream. Each tuple is indexed by twin. Both texts have `tokens` tokens."""

    texts: tuple[str, ...]
    tokens: int
    roles: tuple[Role | None, ...]
    values: tuple[str, ...]


@dataclass(frozen=True)
class Item:
    """A multiple-choice question, with the statements that bear on it."""

    template: str
    kind: str | None
    statements: tuple[Statement, ...]
    target: int  # the statement that decides the answer, from which distance runs
    question: str
    question_tokens: int
    options: tuple[str, ...]
    expected: tuple[str, ...]  # in each twin
    stale: tuple[str, ...] = ()  # the options that outdated statements give
    is_spread: bool = False  # the statements after the target lie evenly between it and the question
