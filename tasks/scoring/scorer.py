"""Grades the free answers among samples. A sample holds all that this needs, so a run can be rescored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from statistics import fmean
from typing import TYPE_CHECKING

from memhorizon.core.sample import FALSE_PASS, Sample
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.options import Component
from memhorizon.tasks.scoring.grading import Case, Scorer, grade_any
from memhorizon.tasks.scoring.offline import OfflineScorer
from memhorizon.tasks.scoring.wrong_answers import WrongAnswers

if TYPE_CHECKING:
    from memhorizon.backends.models.endpoint.gateway.batch import Send
    from memhorizon.tasks.scoring.judge.llm import LLMJudge


@contextmanager
def open_judge(judge: Component[Endpoint], questions: Sequence[Case] = ()) -> Iterator["LLMJudge"]:
    """Yields a calibrated judge for use outside a run, with a gateway of its own."""
    from memhorizon.backends.models.endpoint.gateway.gateway import Gateway

    with Gateway([judge.build()]) as gateway:
        yield calibrated_judge(judge, gateway.send, questions)


def calibrated_judge(judge: Component[Endpoint], send: "Send", questions: Sequence[Case] = ()) -> "LLMJudge":
    """Returns a judge that has been calibrated on some of these questions, or else on our own."""
    from memhorizon.tasks.scoring.judge.llm import LLMJudge

    scorer = LLMJudge(judge.label, judge.build(), send, OfflineScorer())
    scorer.calibrate(questions)
    return scorer


def rescore(samples: Sequence[Sample], scorer: Scorer, *, regrade: bool = False) -> list[Sample]:
    """Returns the samples with this scorer's grades. Without `regrade`, those that it gave before stand."""
    result = list(samples)
    graded = {i for i, each in enumerate(samples) if each.scorer == scorer.name and each.correct is not None}
    cases = {index: case for index, case in _cases(samples).items() if regrade or index not in graded}
    for index, grade in zip(cases, grade_any(scorer, list(cases.values())), strict=True):
        metrics = {name: value for name, value in (result[index].metrics or {}).items() if name != FALSE_PASS}
        result[index] = replace(result[index], **asdict(grade), scorer=scorer.name, metrics=metrics or None)
    return result


def with_false_passes(samples: Sequence[Sample], scorer: Scorer) -> list[Sample]:
    """Returns the samples with a metric of how often the scorer passes wrong answers to their questions."""
    result, cases = list(samples), _cases(samples)
    untested = [index for index in cases if FALSE_PASS not in (samples[index].metrics or {})]
    for index, passes in grade_wrong_answers(cases, untested, scorer).items():
        metrics = (samples[index].metrics or {}) | {FALSE_PASS: fmean(passes.values())}
        result[index] = replace(samples[index], metrics=metrics)
    return result


def grade_wrong_answers(
    cases: Mapping[int, Case], chosen: Sequence[int], scorer: Scorer
) -> dict[int, dict[str, bool]]:
    """Returns, for each chosen case, whether the scorer passes each kind of known wrong answer to it."""
    wrong_answers = WrongAnswers(cases.values())
    wrong = {
        (index, kind): replace(cases[index], answer=answer)
        for index in chosen
        for kind, answer in wrong_answers(cases[index]).items()
    }
    passes: dict[int, dict[str, bool]] = {}
    for (index, kind), grade in zip(wrong, grade_any(scorer, list(wrong.values())), strict=True):
        if grade.correct is not None:
            passes.setdefault(index, {})[kind] = grade.correct
    return passes


def _cases(samples: Sequence[Sample]) -> dict[int, Case]:
    """Returns the free answers, by the index of their sample."""
    return {
        index: Case(
            sample.rule,
            sample.question or "",
            sample.expected,
            sample.answer,
            tuple(sample.alternatives or ()),
        )
        for index, sample in enumerate(samples)
        if sample.rule and sample.answer is not None
    }
