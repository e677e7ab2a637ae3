"""Puts the decision of `pick` into plain words, the same in the terminal, in DuckDB and on the page."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl
from rich import filesize

from memhorizon.analysis.pick.selection import Selection
from memhorizon.analysis.tables import Table
from memhorizon.analysis.views.verdicts import join_names
from memhorizon.backends.tracking.pick import Candidate, Pick, Score, Usage

_STOPS = {
    "time": (
        "the time limit was reached",
        "Run the same command again, with more --minutes if you like, to go on.",
    ),
    "spend": ("the spend cap was reached", "Run the command again with a higher --max-cost to go on."),
    "questions": ("the benchmarks have no more questions", "Add data, or accept a wider --margin."),
    "failure": ("requests failed", "Once the service works, run the same command again to go on."),
}
_FAILURES = {
    "not_stored": "the memory no longer held the fact",
    "not_retrieved": "the memory held the fact, but did not find it",
    "not_used": "the model was shown the fact, and did not use it",
    "reader_limit": "the model is wrong even with the fact alone in front of it",
    "stale": "the model gave an older value",
    "said_but_not_done": "the model knew the values, and left them out of its tool call",
    "no_call": "the model made no tool call",
    "disputed": "the judge and the offline scorer disagree",
    "no_source": "the data lacks the evidence",
    "unanswered": "the model refused, was cut off or gave no usable reply",
    "unknown": "the cause could not be traced",
}
STATUS_NAMES = {"picked": "pick", "over_limit": "over a limit", "same": "duplicate", "no_better": "no better"}
_MIN_PART = 12  # answers


def with_words(pick: Pick, selection: Selection, answers: pl.DataFrame) -> Pick:
    """`answers` include those of the confirmation."""
    headline, reason = _verdict(pick, selection)
    return replace(pick, headline=headline, reason=reason, details=list(_details(pick, selection, answers)))


def points(share: float) -> str:
    text = f"{100 * share:.1f}".removesuffix(".0")
    return f"{text} point{'s' * (text != '1')}"


def _verdict(pick: Pick, selection: Selection) -> tuple[str, str]:
    standing, total, margin = selection.standing, len(pick.candidates), points(pick.margin)
    cause = _STOPS[pick.stopped_by][0] if pick.stopped_by else ""
    if pick.outcome == "running" and not selection.rounds:
        return "No choice has been made yet.", "The first round has not ended."
    if pick.outcome == "running":
        left = len(standing.playing) if standing else 0
        return (
            "No choice has been made yet.",
            f"After round {selection.rounds}, {left} of {total} candidates go on.",
        )
    if pick.outcome == "weak_reader" and pick.ceiling:
        return "No pick: the model is too weak for these questions.", (
            f"Even with the fact alone in front of it, it answers only {_share(pick.ceiling)} correctly, and "
            f"{selection.threshold:.0%} is needed to tell memories apart."
        )
    if pick.outcome == "no_candidate":
        return "No pick: no candidate is left.", "Each is over one of your limits, or failed."
    if not (standing and pick.pick):
        return "No pick: the evidence is too thin.", f"No round had ended when {cause}."
    if pick.outcome == "rival_failed":
        failed = join_names(selection.unrefuted_failures)
        return (
            f"{pick.pick} is the best of those that ran, but that settles nothing.",
            f"{failed} failed, and may be better.",
        )
    risk = points(standing.most_behind(pick.pick))
    if pick.outcome == "too_few_samples":
        doubt = f"It may be up to {risk} behind the best, and the margin is {margin}."
        if standing.is_within_margin(pick.pick):
            doubt = f"It is within {margin} of the best, but the cheaper {standing.favourite} may be too."
        return (
            f"{pick.pick} is the safest so far, but the evidence is too thin to settle it.",
            f"{doubt} It stopped since {cause}.",
        )
    among = (
        f"of {total} candidates"
        if not selection.out
        else f"of the {total - len(selection.out)} that are left"
    )
    if len(standing.names) == 1:
        reason = "It is the only candidate that is left, so nothing was there to compare it with."
    elif len(standing.survivors) == 1:
        reason = f"It is surely the most accurate {among}."
    else:
        reason = f"It is surely within {margin} of the best {among}, and no cheaper one is shown to be."
    return f"Pick {pick.pick}.", reason


def _details(pick: Pick, selection: Selection, answers: pl.DataFrame) -> Iterator[str]:
    if pick.pick:
        yield _score_line(pick)
        if pick.lead and pick.runner_up:
            yield _lead_line(pick.runner_up, pick.lead)
        yield _cost_line(pick.candidates[0])
        yield from _failure_lines(answers.filter(system=pick.pick))
    if pick.outcome == "weak_reader":
        yield "Use a stronger model or easier conditions, or lower the benchmark's threshold."
    elif pick.pick and pick.ceiling and pick.ceiling.value < selection.threshold:
        yield f"The model may be too weak: with the fact alone it gets only {_share(pick.ceiling)}."
    if more := pick.questions_to_settle:
        rounded = round(more, 2 - len(str(more)))
        yield f"If the gaps stay as they are, about {rounded:,} more questions would settle it."
    if pick.stopped_by and (pick.stopped_by != "questions" or pick.outcome == "too_few_samples"):
        yield _STOPS[pick.stopped_by][1]
    for each in pick.candidates:
        if each.status == "failed" and pick.outcome != "running":
            yield f"{each.system} failed: {each.why}"


def _score_line(pick: Pick) -> str:
    if not pick.confirmed:
        return (
            f"It answered {pick.candidates[0].accuracy:.0%} correctly. That was not confirmed on fresh "
            "questions, and the best of many looks better than it is."
        )
    line = f"On {pick.confirmed.questions:,} fresh questions it answered {_share(pick.confirmed)} correctly."
    if pick.ceiling:
        line += f" With the fact alone in front of it, the model gets {pick.ceiling.value:.0%}."
    return line


def _lead_line(runner_up: str, lead: Score) -> str:
    side = "ahead of" if lead.value >= 0 else "behind"
    band = f"{100 * lead.low:+.0f} to {100 * lead.high:+.0f}, on {lead.questions:,} questions"
    return f"It is {points(abs(lead.value))} {side} the runner-up, {runner_up} ({band})."


def _cost_line(usage: Usage) -> str:
    tokens = {
        "at the endpoint": usage.endpoint_tokens,
        "of notes": usage.note_tokens,
        "of a memory model": usage.memory_model_tokens,
        "for embedding": usage.embedded_tokens,
    }
    parts = [f"{amount:,.0f} tokens {what}" for what, amount in tokens.items() if amount]
    parts += [f"{usage.latency_ms:,.0f} ms"] if usage.latency_ms is not None else []
    money = "" if usage.cost_per_1000 is None else f"1,000 questions cost {usage.cost_per_1000:.3g}. "
    takes = f"A question takes {join_names(parts)}, and it" if parts else "It"
    return f"{money}{takes} holds {_size(usage.bytes)} for a history of the test."


def _failure_lines(answers: pl.DataFrame) -> Iterator[str]:
    wrong = answers["failure"].drop_nulls()
    if wrong.is_empty():
        yield f"None of its {answers.height:,} answers was wrong."
        return
    failure, count = min(wrong.value_counts().rows(), key=lambda row: (-row[1], row[0]))
    line = f"Where it still fails: in {count:,} of its {len(wrong):,} wrong answers, {_FAILURES[failure]}."
    topic = pl.coalesce("kind", pl.col("template").str.extract("^([^/]+)/"))
    part = pl.concat_str(pl.col("condition").replace("plain", None), topic, separator=": ", ignore_nulls=True)
    parts = answers.group_by(part=part).agg(value=pl.col("correct").mean(), n=pl.len())
    parts = parts.filter(pl.col("n") >= _MIN_PART, pl.col("part") != "").sort("value", "part")
    if parts.height > 1:
        name, value, n = parts.row(0)
        line += f' It did worst on "{name}", with {value:.0%} of {n:,}.'
    yield line


def candidate_table(pick: Pick) -> Table:
    def row(each: Candidate) -> list[str]:
        accuracy = "–" if each.accuracy is None else f"{each.accuracy:.0%}"
        gap = "–"
        if each.gap is not None and each.low is not None and each.high is not None:
            gap = f"{100 * each.gap:+.0f} [{100 * each.low:+.0f}, {100 * each.high:+.0f}]"
        why = f": {each.why}" if each.status in ("same", "over_limit", "failed") else ""
        status = STATUS_NAMES.get(each.status, each.status) + why
        if each.status == "picked" and pick.outcome != "settled":
            status = "safest"
        return [each.system, f"{each.questions:,}", accuracy, gap, _size(each.bytes), status]

    header = ["candidate", "questions", "accuracy", "against the pick", "holds", "outcome"]
    return Table(header, list(map(row, pick.candidates)))


def _share(score: Score) -> str:
    return f"{score.value:.0%} ({score.low:.0%} to {score.high:.0%})"


def _size(size: int | None) -> str:
    return "–" if size is None else filesize.decimal(size)
