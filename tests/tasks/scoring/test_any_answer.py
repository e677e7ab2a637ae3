"""A question with several right answers."""

import pytest

from memhorizon.tasks.datasets.history import GoldQuestion
from memhorizon.tasks.scoring.grading import Case, Grade, grade_any
from memhorizon.tasks.scoring.hypotheses import score_answers
from memhorizon.tasks.scoring.offline import OfflineScorer
from memhorizon.tasks.scoring.wrong_answers import WrongAnswers

FAILED = Grade(None, "failed", "the judge is down")


class ByGold:
    def grade(self, cases):
        return [{"yes": Grade(True), "no": Grade(False), "down": FAILED}[case.expected] for case in cases]


@pytest.mark.parametrize(
    ("golds", "grade"),
    [("no yes", Grade(True)), ("down yes", Grade(True)), ("no down", FAILED), ("no no", Grade(False))],
)
def test_an_answer_is_wrong_only_if_every_gold_says_so(golds, grade):
    first, other = golds.split()
    cases = [Case("fact", "?", first, "", (other,)), Case("fact", "?", "no", "")]
    assert grade_any(ByGold(), cases) == [grade, Grade(False)]


def test_answers_made_elsewhere_may_give_any():
    questions = [GoldQuestion(name, "", "How many?", None, "12", alternatives=("144",)) for name in "ab"]
    rows = score_answers(questions, {"a": "It is 144.", "b": "It is 7."}, OfflineScorer())
    assert [row.correct for row in rows] == [True, False]


def test_another_questions_gold_is_no_wrong_answer_if_it_is_accepted():
    case, other = Case("fact", "Where?", "Rome", "", ("Italy",)), Case("fact", "Which country?", "Italy", "")
    assert "Italy" not in WrongAnswers([case, other])(case).values()
