"""Turns the gold questions about a chat history into the runner's, and scores their answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memhorizon.core.engine import Tokenizer
from memhorizon.core.episode import Answer, Clue, Event, Question
from memhorizon.core.sample import Sample
from memhorizon.core.text.notes import quote_event
from memhorizon.core.text.words import mentions
from memhorizon.tasks.benchmarks.chat.timeline import Grid, ScheduledQuestion, Timeline, event_at
from memhorizon.tasks.datasets.history import Conversation, GoldQuestion, History, ToolTask
from memhorizon.tasks.scoring.grading import grading_rule
from memhorizon.tasks.scoring.overlap import token_f1

TRACK = "answers"
INSTRUCTIONS = "Answer in one line, from the conversations. If they do not tell, say: I don't know."


def find_evidence(
    conversations: Sequence[Conversation], gold: GoldQuestion | ToolTask
) -> tuple[tuple[Event, ...], tuple[Clue, ...]]:
    """Returns the events that the oracle is handed, and the clues that the answer needs."""
    places = sorted({*gold.evidence, *gold.outdated, *gold.related})
    events = {place: event_at(conversations, place) for place in places}
    values: Sequence[str | None] = gold.values or [None] * len(gold.evidence)
    clues = (Clue(events[place], value) for place, value in zip(gold.evidence, values, strict=True))
    return tuple(events.values()), tuple(clues)


def make_timeline(history: History, grid: Grid, max_tokens: int, tokenizer: Tokenizer) -> Timeline:
    questions = [_question(history.conversations, gold, max_tokens) for gold in history.questions]
    return Timeline(history.conversations, questions, grid, tokenizer)


def _question(conversations: Sequence[Conversation], gold: GoldQuestion, max_tokens: int) -> Question:
    evidence, clues = find_evidence(conversations, gold)
    return Question(
        gold.text,
        tuple(f" {option}" for option in gold.options),
        max_tokens,
        gold.time,
        role="user",
        lead=gold.lead,
        instructions="" if gold.options and gold.lead else INSTRUCTIONS,
        user=gold.user,
        evidence=evidence,
        clues=() if gold.abstain else clues,
        unmarked=not (gold.abstain or clues),
        outdated=tuple(Clue(event_at(conversations, place), gold.stale) for place in gold.outdated),
    )


def base_sample(
    gold: GoldQuestion | ToolTask, ask: ScheduledQuestion, answer: Answer, **fields: Any
) -> Sample:
    """Returns a sample that is not yet marked right or wrong."""
    needed = {clue.event.id for clue in ask.question.clues}
    return Sample(
        sample_id=gold.id if ask.distance is None else f"{gold.id}/{ask.distance:g}",
        condition=gold.condition,
        cluster=gold.cluster or gold.id,
        twin=gold.twin,
        distance=ask.distance,
        distance_tokens=ask.distance_tokens,
        true_distance=ask.true_distance,
        position=ask.position,
        question=ask.question.text,
        evidence="".join(f"{quote_event(event)}\n" for event in ask.question.evidence),
        retrieved=needed <= answer.sources if needed else None,
        **answer.recorded(),
        **fields,
    )


def evidence_metrics(question: Question, answer: Answer) -> dict[str, float | None]:
    """Returns evidence recall and F1, which need no answer, only that the question could be asked."""
    if not question.clues:
        return {}
    metrics = {"evidence_recall": answer.trace.recall}
    if answer.trace.searched:
        metrics["evidence_f1"] = answer.trace.f1
    asked = answer.text is not None or answer.status not in (None, "unsupported", "skipped")
    return metrics if asked else dict.fromkeys(metrics)


def score_answer(gold: GoldQuestion, ask: ScheduledQuestion, answer: Answer) -> Sample:
    """Marks a choice among options. A free answer is graded later, on the driver, by the run's scorer."""
    text, stale = answer.text and answer.text.strip(), None
    metrics = evidence_metrics(ask.question, answer)
    if (overlap := token_f1(text or "", gold)) is not None:
        metrics["token_f1"] = None if text is None else overlap
    if gold.stale and gold.answer:
        stale = None if text is None else mentions(text, gold.stale) and not mentions(text, gold.answer)
        metrics["stale_rate"] = None if stale is None else float(stale)
    accepted = gold.answer, *gold.alternatives
    sample = base_sample(
        gold,
        ask,
        answer,
        track=TRACK,
        stale=stale,
        metrics=metrics or None,
        kind=gold.kind or None,
        template=gold.template,
        options=gold.options or None,
        expected=gold.answer,
        alternatives=gold.alternatives or None,
        abstain=gold.abstain,
        chance=len(accepted) / len(gold.options) if gold.options else None,
        rule=None if gold.options else grading_rule(gold),
    )
    if text is None or not gold.options:
        return sample
    return replace(sample, correct=text in accepted, scorer="exact")
