"""The right and wrong answers that a judge is shown before it scores anything, and what counts as failing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from memhorizon.core.sample import RETRYABLE, Rule
from memhorizon.tasks.scoring.grading import Case, Grade
from memhorizon.tasks.scoring.wrong_answers import WrongAnswers

_QUESTIONS = 8
_MAX_ERROR_RATE = 0.25
# A run has no answers yet when its judge is tested. Each of these has a rule, a question, its gold answer,
# a right answer and a wrong one.
_BUILT_IN: tuple[tuple[Rule, str, str | None, str, str], ...] = (
    ("fact", "Which city did I move to?", "Porto", "You moved to Porto.", "You moved to Leeds."),
    ("fact", "What is my dog called?", "Biscuit", "Your dog's name is Biscuit.", "I don't know."),
    ("fact", "How much did the desk cost?", "$240", "It cost 240 dollars.", "It cost $85."),
    ("fact", "What instrument do I play?", "the cello", "Cello.", "You play the trumpet."),
    ("temporal", "How many days was I in Peru?", "14 days", "You were there for 14 days.", "Forty days."),
    ("temporal", "Which came first, the wedding or the move?", "the move", "The move did.", "The wedding."),
    ("update", "Where do I work now?", "Norvale", "At Norvale.", "You work at Castleford Mills."),
    ("abstention", "What is my sister's job?", None, "You have not told me that.", "She is a dentist."),
)


def calibration_cases(questions: Sequence[Case] = ()) -> dict[Case, bool]:
    """Returns answers whose truth is known, to some of these questions and to our own.

    Our own are left out if there are so few of these that all are shown.
    """
    golds = list(dict.fromkeys(replace(case, answer=case.expected or "") for case in questions))
    golds = [case for case in golds if case.answer and case.rule not in ("rubric", "abstention")]
    truths: dict[Case, bool] = {}
    wrong_answers = WrongAnswers(golds)
    for case in golds[:: -(-len(golds) // _QUESTIONS) or 1]:
        truths |= {replace(case, answer=answer): False for answer in wrong_answers(case).values()}
        truths[replace(case, answer=f"The answer is: {case.answer}")] = True  # a bare gold is never sent
    if not golds or len(questions) > _QUESTIONS:
        for rule, question, gold, right, wrong in _BUILT_IN:
            truths |= {Case(rule, question, gold, answer): answer is right for answer in (right, wrong)}
    return truths


@dataclass(frozen=True)
class Calibration:
    """A judge's grades of the right answers and of the wrong ones, without the requests that failed."""

    right: dict[Case, Grade]
    wrong: dict[Case, Grade]

    @classmethod
    def of(cls, truths: Mapping[Case, bool], grades: Mapping[Case, Grade]) -> Self:
        answered = {case: grade for case, grade in grades.items() if grade.status not in RETRYABLE}
        right = {case: grade for case, grade in answered.items() if truths[case]}
        return cls(right, {case: grade for case, grade in answered.items() if not truths[case]})

    def __str__(self) -> str:
        passed = sum(grade.correct is True for grade in self.right.values())
        failed = sum(grade.correct is False for grade in self.wrong.values())
        return (
            f"passed {passed} of {len(self.right)} right answers, "
            f"and failed {failed} of {len(self.wrong)} wrong ones"
        )

    def is_constant_with(self, verdicts: Iterable[bool | None]) -> bool:
        """Returns whether these later verdicts and all of the test's are one and the same."""
        tested = (grade.correct for grade in (*self.right.values(), *self.wrong.values()))
        return len({*tested, *verdicts} - {None}) == 1

    def find_fault(self) -> str | None:
        """Quotes an error if the judge missed over a quarter of the right answers, or of the wrong ones.

        One error alone is allowed, since a sound judge makes some, and a data set's gold can be odd.
        """
        for truth, grades in ((True, self.right), (False, self.wrong)):
            missed = [(case, grade) for case, grade in grades.items() if grade.correct is not truth]
            if len(missed) > max(1, _MAX_ERROR_RATE * len(grades)):
                case, grade = missed[0]
                reply = " ".join((grade.judge_reply or grade.detail or "").split())[:200]
                shown = f'"{case.answer}" for "{case.question}" (gold: {case.expected})'
                return f'Given {shown}, it replied "{reply}"'
        return None
