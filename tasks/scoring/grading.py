"""A free answer to grade, the grade that it gets, and the interface of a scorer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

from memhorizon.core.sample import Rule, Status
from memhorizon.tasks.datasets.history import GoldQuestion


@dataclass(frozen=True)
class Case:
    rule: Rule
    question: str
    expected: str | None
    answer: str
    alternatives: tuple[str, ...] = ()  # as right as `expected`; `grade_any` tries each


@dataclass(frozen=True)
class Grade:
    correct: bool | None  # None unless the status is "scored"
    status: Status = "scored"
    detail: str | None = None
    judge_reply: str | None = None  # an LLM judge's own words
    offline_correct: bool | None = None  # the offline scorer's verdict, beside an LLM judge's


class Scorer(Protocol):
    """The offline scorer, or an LLM judge."""

    name: str  # with its version; scores under two names are never compared

    @property
    def spent(self) -> float | None:
        """The cost so far, or None if the scorer has no prices."""

    def grade(self, cases: Sequence[Case]) -> list[Grade]: ...


def grade_any(scorer: Scorer, cases: Sequence[Case]) -> list[Grade]:
    """Grades each case against all its golds. It is right if one passes, and wrong only if all fail."""
    groups = [
        [replace(case, expected=gold, alternatives=()) for gold in (case.expected, *case.alternatives)]
        for case in cases
    ]
    grades = iter(scorer.grade([case for group in groups for case in group]))
    return [_best(list(islice(grades, len(group)))) for group in groups]


def _best(grades: Sequence[Grade]) -> Grade:
    best = max(grades, key=lambda grade: (grade.correct is True, grade.correct is None))
    return replace(best, offline_correct=True) if any(grade.offline_correct for grade in grades) else best


def grading_rule(question: GoldQuestion) -> Rule:
    if question.abstain or question.rubric:
        return "abstention" if question.abstain else "rubric"
    if question.off_by_one:
        return "temporal"
    return "update" if question.stale or question.kind == "knowledge-update" else "fact"
