"""Scores answers that were made elsewhere by a benchmark's official protocol."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memhorizon.analysis.statistics.intervals import Estimate, proportion
from memhorizon.core.errors import require
from memhorizon.core.sample import Sample
from memhorizon.tasks.benchmarks.chat.answers import TRACK
from memhorizon.tasks.benchmarks.official.protocol import Asked, OfficialProtocol
from memhorizon.tasks.datasets.io.json_records import QuestionIds
from memhorizon.tasks.scoring.official.scoring import judge_officially

if TYPE_CHECKING:
    from memhorizon.tasks.scoring.judge.llm import LLMJudge

Unanswered = tuple[Sample, Asked]


class OfficialAnswer(NamedTuple):
    """One line of the file that `memhorizon score --checkout` writes."""

    question_id: str
    question_type: str
    abstention: bool
    cluster: str
    status: str  # "missing", or a sample's status
    score: float | None  # by the official metric; None unless scored
    metrics: dict[str, float | None] | None  # its script's further ones
    hypothesis: str | None
    detail: str | None
    judge_reply: str | None


def read_official_questions(protocol: OfficialProtocol, path: Path) -> list[Unanswered]:
    """Returns a sample without an answer for each of the data's questions."""
    questions, ids = [], QuestionIds()
    for number, parse in enumerate(protocol.records(path), 1):
        history = parse()
        ids.add_record(f"{path}: record {number}", (gold.id for gold in history.questions))
        for gold in history.questions:
            sample = Sample(
                track=TRACK,
                kind=gold.kind,
                sample_id=gold.id,
                cluster=gold.cluster or gold.id,
                question=gold.text,
                expected=gold.answer,
                abstain=gold.abstain,
                status="scored",
            )
            questions.append((sample, history.asked[gold.id]))
    require(questions, f"{path} holds no questions")
    return questions


def score_officially(
    protocol: OfficialProtocol,
    questions: Sequence[Unanswered],
    answers: Mapping[str, str | None],
    judge: "LLMJudge | None",
) -> list[OfficialAnswer]:
    """Returns a row for every question. An answer is scored as it stands, as by the authors' script."""
    samples = [
        protocol.score(replace(sample, answer=answers.get(sample.sample_id)), asked)
        for sample, asked in questions
    ]
    if judge:
        samples = judge_officially(protocol, samples, judge, regrade=True)
    return [_row(sample, protocol.metric) for sample in samples]


def mean_score(rows: Sequence[OfficialAnswer]) -> Estimate:
    """A missing answer earns nothing, but with no scored answer at all there is no score."""
    if all(row.score is None for row in rows):
        return Estimate(None)
    sizes = Counter(row.cluster for row in rows if row.status in ("scored", "missing"))
    totals = dict.fromkeys(sizes, 0.0)
    for row in rows:
        if row.score:
            totals[row.cluster] += row.score
    return proportion(list(totals.values()), list(sizes.values()))


def _row(sample: Sample, metric: str) -> OfficialAnswer:
    metrics = dict(sample.metrics or {})
    score = metrics.pop(metric, sample.correct)
    return OfficialAnswer(
        question_id=sample.sample_id,
        question_type=sample.kind or "",
        abstention=bool(sample.abstain),
        cluster=sample.cluster,
        status="missing" if sample.answer is None else str(sample.status),
        score=None if score is None else float(score),
        metrics=metrics or None,
        hypothesis=sample.answer,
        detail=sample.detail,
        judge_reply=sample.judge_reply,
    )
