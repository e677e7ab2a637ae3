"""What changed between two runs, or between two systems, and what that means for a gate."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from operator import itemgetter
from typing import Any, Literal, TypeAlias

from memhorizon.analysis.gate import Check
from memhorizon.analysis.regression.cost_changes import budget_change
from memhorizon.analysis.regression.paired_tests import paired_changes
from memhorizon.analysis.regression.sides import IDENTITY, PROBABILITY, Side
from memhorizon.analysis.views.ranking import Row
from memhorizon.backends.tracking.records import Change
from memhorizon.core.sample import NO_ANSWER
from memhorizon.core.suite.gate import TOLERANCE

Outcome: TypeAlias = Literal["regression", "incomplete", "not_comparable", "too_few_samples", "no_regression"]


@dataclass(frozen=True)
class Flip:
    """A sample that was right and is wrong, or the other way round."""

    system: str
    benchmark: str
    variant: str
    track: str
    sample_id: str
    question: str | None
    expected: str | None
    before: str | None
    after: str | None
    correct: bool  # now


@dataclass(frozen=True)
class Changes:
    """The tests between the runs or systems `before` and `after`."""

    before: str
    after: str
    rows: list[Change]
    notes: list[str]
    min_effect: float
    unfinished: bool  # whether either side lacks a job, or too many of its verdicts
    dropped: list[str] = field(default_factory=list)  # what the first measured and the second did not
    flipped: list[Flip] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)  # the second run's floors, and questions that must pass
    tolerance: float = TOLERANCE

    @property
    def regressions(self) -> list[Change]:
        return [row for row in self.rows if row.verdict == "worse"]

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def inconclusive(self) -> list[Change]:
        """The scores that lost some answers, and may have fallen by more than the tolerance."""
        rows = (row for row in self.rows if row.lost and row.verdict != "worse")
        return [row for row in rows if (row.largest_fall or 0) > self.tolerance + 1e-12]

    @property
    def largest_fall(self) -> float | None:
        """The largest fall that the interval of any condition's score leaves open."""
        return max((row.largest_fall for row in self.rows if row.largest_fall is not None), default=None)

    @property
    def outcome(self) -> Outcome:
        if self.regressions or self.failed_checks:
            return "regression"
        if self.unfinished:
            return "incomplete"
        if all(row.p is None for row in self.rows):
            return "not_comparable"
        return "too_few_samples" if self.inconclusive else "no_regression"

    def as_dict(self) -> dict[str, Any]:
        """Returns what `compare --json` prints."""
        summary = {"outcome": self.outcome, "largest_fall": self.largest_fall}
        return asdict(self) | summary | {"regression": self.outcome == "regression"}


def find_changes(
    names: tuple[str, str],
    pairs: Sequence[tuple[Side, Side]],
    notes: list[str],
    min_effect: float,
    *,
    by_question: bool = False,
) -> Changes:
    rows = paired_changes(pairs, min_effect, by_question=by_question)
    rows += [row for pair in pairs for row in budget_change(*pair)]
    unfinished = not all(side.complete for pair in pairs for side in pair)
    dropped = list(dict.fromkeys(what for pair in pairs for what in _dropped(*pair)))
    flipped = sorted((flip for pair in pairs for flip in _flips(*pair)), key=lambda flip: flip.correct)
    return Changes(*names, rows, notes, min_effect, unfinished, dropped, flipped)


def _dropped(before: Side, after: Side) -> Iterator[str]:
    """Names what only `before` measured, since its absence would look like good news."""
    was, now = (
        {(row["track"], row["condition"], metric) for row, values in side.values for metric in values}
        for side in (before, after)
    )
    for track, condition, metric in sorted(key for key in was - now if key[2] != PROBABILITY):
        what = f"{after.job['system']} on {after.job['benchmark']}/{track}"
        what += "" if condition == "plain" else f"/{condition}"
        yield f"the {metric} of {what}" if any(key[:2] == (track, condition) for key in now) else what


def _flips(before: Side, after: Side) -> Iterator[Flip]:
    identity, job = itemgetter(*IDENTITY), after.job
    entry = job["system"], job["benchmark"], job["variant"]
    earlier = {identity(row): row for row, _ in before.values}
    for row, _ in after.values:
        if (old := earlier.get(identity(row))) and {_is_right(old), _is_right(row)} == {True, False}:
            texts = row["question"], row["expected"], _reply(old), _reply(row)
            yield Flip(*entry, row["track"], row["sample_id"], *texts, bool(row["correct"]))


def _is_right(sample: Row) -> bool | None:
    return False if sample["status"] in NO_ANSWER else sample["correct"]


def _reply(sample: Row) -> str | None:
    return f"({sample['status']})" if sample["status"] in NO_ANSWER else sample["answer"]
