"""Scores a file of answers that were made elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from memhorizon.analysis.statistics.intervals import Estimate, proportion
from memhorizon.core.text.reasoning import strip_reasoning
from memhorizon.tasks.datasets.history import GoldQuestion
from memhorizon.tasks.scoring.grading import Case, Grade, Scorer, grade_any, grading_rule
from memhorizon.tasks.scoring.offline import OfflineScorer
from memhorizon.tasks.scoring.overlap import token_f1
from memhorizon.tasks.scoring.scorer import grade_wrong_answers


@dataclass(frozen=True)
class ScoredAnswer:
    """One line of the file that `memhorizon score` writes."""

    question_id: str
    question_type: str
    abstention: bool
    status: str  # "missing", or a sample's status
    correct: bool | None  # None unless scored
    hypothesis: str | None
    scorer: str
    detail: str | None
    token_f1: float | None  # for LoCoMo
    judge_reply: str | None
    offline_correct: bool | None  # the offline scorer's verdict, beside a judge's
    cluster: str  # shared by the questions about one history

    @property
    def counted(self) -> bool:
        """Whether it counts towards accuracy. A missing answer does, and earns nothing."""
        return self.status in ("scored", "missing")


@dataclass(frozen=True)
class Tally:
    """The accuracy over the `n` counted answers of a group."""

    n: int
    right: int
    missing: int
    unscored: int
    accuracy: Estimate


def to_case(question: GoldQuestion, answer: str) -> Case:
    return Case(grading_rule(question), question.text, question.answer, answer, question.alternatives)


def score_answers(
    questions: Sequence[GoldQuestion], answers: Mapping[str, str | None], scorer: Scorer
) -> Iterator[ScoredAnswer]:
    """Yields a row for every question, answered or not."""
    cases = {q.id: to_case(q, answer) for q in questions if (answer := answers.get(q.id)) is not None}
    grades = dict(zip(cases, grade_any(scorer, list(cases.values())), strict=True))
    for question in questions:
        answer, grade = answers.get(question.id), grades.get(question.id, Grade(None, "unscored"))
        can_be_graded = not (question.rubric and isinstance(scorer, OfflineScorer))
        verdict = asdict(grade)
        if answer is None and can_be_graded:
            verdict["status"] = "missing"
        yield ScoredAnswer(
            question_id=question.id,
            question_type=question.kind,
            abstention=question.abstain,
            hypothesis=answer,
            cluster=question.cluster or question.id,
            scorer=scorer.name,
            token_f1=token_f1(strip_reasoning(answer or ""), question),
            **verdict,
        )


def false_passes(
    questions: Sequence[GoldQuestion], ids: Container[str], scorer: Scorer
) -> dict[str, list[bool]]:
    """Returns, by kind of wrong answer, whether the scorer passes it for each question in `ids`."""
    cases = {index: to_case(question, "") for index, question in enumerate(questions)}
    chosen = sorted((i for i in cases if questions[i].id in ids), key=lambda i: questions[i].id)
    by_kind = defaultdict(list)
    for passes in grade_wrong_answers(cases, chosen, scorer).values():
        for kind, passed in passes.items():
            by_kind[kind].append(passed)
    return by_kind


def tally(rows: Sequence[ScoredAnswer]) -> Tally:
    """Counts a group's answers. Those about one history are not independent, which widens the interval."""
    sizes = Counter(row.cluster for row in rows if row.counted)
    hits = Counter(row.cluster for row in rows if row.counted and row.correct)
    count, missing = sizes.total(), sum(row.status == "missing" for row in rows)
    # With no answer at all there is no accuracy, rather than one of zero.
    accuracy = (
        proportion([hits[name] for name in sizes], list(sizes.values()))
        if count > missing
        else Estimate(None)
    )
    return Tally(count, hits.total(), missing, len(rows) - count, accuracy)
