"""Scores a file of answers that were made elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from memhorizon.analysis.intervals import Estimate, proportion
from memhorizon.core.errors import require
from memhorizon.tasks.data.files import histories, hypotheses
from memhorizon.tasks.data.history import GoldQuestion
from memhorizon.tasks.scoring.offline import judge

SCORER = "offline"
ABSTENTION = "I don't know."


@dataclass(frozen=True)
class Verdict:
    question_id: str
    question_type: str
    abstention: bool
    status: Literal["scored", "unscored", "missing"]
    correct: bool | None  # None unless scored
    hypothesis: str | None
    scorer: str = SCORER


@dataclass(frozen=True)
class Tally:
    """`n` is every question that the scorer can judge. One with no answer stays in it, and earns nothing."""

    group: str
    n: int
    right: int
    missing: int
    unscored: int
    accuracy: Estimate


def read_questions(data: Path) -> list[GoldQuestion]:
    return [question for history in histories(data) for question in history.questions]


def read_answers(path: Path, questions: Sequence[GoldQuestion]) -> dict[str, str | None]:
    known, answers = {question.id for question in questions}, {}
    for place, name, answer in hypotheses(path):
        require(
            name in known, f'{place}: question_id: the data has no question "{name}"; name the right data'
        )
        answers[name] = answer
    return answers


def verdict(question: GoldQuestion, answer: str | None) -> Verdict:
    correct = None if answer is None else judge(question, answer)
    status: Literal["scored", "unscored", "missing"]
    status = "unscored" if question.rubric else "missing" if answer is None else "scored"
    return Verdict(question.id, question.kind, question.abstain, status, correct, answer)


def tallies(verdicts: Sequence[Verdict]) -> Iterator[Tally]:
    """Each type, then the abstention questions of all types, then everything."""
    for kind in sorted({row.question_type for row in verdicts}):
        yield tally(kind, [row for row in verdicts if row.question_type == kind])
    if abstentions := [row for row in verdicts if row.abstention]:
        yield tally("abstention, of any type", abstentions)
    yield tally("overall", verdicts)


def tally(group: str, verdicts: Sequence[Verdict]) -> Tally:
    hits = [int(bool(row.correct)) for row in verdicts if row.status != "unscored"]
    missing = sum(row.status == "missing" for row in verdicts)
    # With no answer at all there is no accuracy, rather than one of zero.
    accuracy = proportion(hits, [1] * len(hits)) if len(hits) > missing else Estimate(None)
    return Tally(group, len(hits), sum(hits), missing, len(verdicts) - len(hits), accuracy)
