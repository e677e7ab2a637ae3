"""Answers that are known to be wrong, with which a scorer is tested."""

from collections import defaultdict
from collections.abc import Iterable

from memhorizon.tasks.scoring.grading import Case

VAGUE_ANSWER = "You mentioned that in an earlier conversation, and it seemed to matter to you."


class WrongAnswers:
    """Gives wrong answers to any of these cases, by their kind."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_rule: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            if case.rule != "abstention":
                self._by_rule[case.rule].append(case)

    def __call__(self, case: Case) -> dict[str, str]:
        answers = {"a vague sentence": VAGUE_ANSWER}
        right = [each.casefold() for each in (case.expected or "", *case.alternatives)]
        others, start = self._by_rule[case.rule], sum(case.question.encode())
        for other in (others[(start + step) % len(others)] for step in range(len(others))):
            gold = (other.expected or "").casefold()
            if other.question != case.question and not any(each in gold or gold in each for each in right):
                return answers | {"another question's gold": other.expected or ""}
        return answers
