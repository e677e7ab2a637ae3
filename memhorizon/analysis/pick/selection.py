"""Reads the state of a pick from its run's views: who is out, and how the rest stand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from memhorizon.analysis.pick.standing import Standing
from memhorizon.analysis.pick.usage import Goal, cheapest, usage_of
from memhorizon.analysis.results import Results
from memhorizon.analysis.statistics.intervals import proportion
from memhorizon.analysis.statistics.sequential import Differences
from memhorizon.analysis.views.ranking import NO_CALLS, reasons_of
from memhorizon.backends.tracking.pick import Score, Status, Usage
from memhorizon.core.run.job import ACCURACY_REFERENCE
from memhorizon.core.sample import NO_ANSWER

_IS_UNANSWERED = pl.col("status").is_in(NO_ANSWER).fill_null(False)
_STAYS_IN = ("patchy", NO_CALLS)  # the flags that such replies cause


@dataclass(frozen=True)
class Selection:
    results: Results
    goal: Goal
    names: Sequence[str]  # of the candidates
    rounds: int
    first_usages: Mapping[str, Usage] | None = None  # which order them by cost, on questions that all had

    @cached_property
    def answers(self) -> pl.DataFrame:
        """The scored samples, each with its `round` and the number of its `fact`.

        Variants of a benchmark can ask the same facts, so those with one id count as one. A file's questions
        are drawn one by one, so each counts alone.
        """
        is_alone = pl.col("twin").is_null() & pl.col("benchmark").is_in(self.goal.files)
        fact = pl.struct("benchmark", "track", "cluster", pl.when(is_alone).then("question")).rank("dense")
        samples = self.results.samples.join(self.results.jobs.select("job", "round"), on="job")
        samples = samples.filter(pl.col("round") <= self.rounds).with_columns(
            correct=pl.when(_IS_UNANSWERED).then(False).otherwise("correct"),
            failure=pl.when(_IS_UNANSWERED).then(pl.lit("unanswered")).otherwise("failure"),
        )
        return samples.drop_nulls("correct").with_columns(fact=fact)

    @cached_property
    def usages(self) -> dict[str, Usage]:
        return {name: usage_of(self.results.costs.filter(system=name)) for name in self.names}

    @cached_property
    def scores(self) -> dict[str, NDArray[np.float64]]:
        """Each candidate's accuracy on each fact, which is NaN where it has none."""
        means = self.answers.group_by("system", "fact").agg(pl.col("correct").mean())
        facts = 1 + self.answers.select(pl.col("fact").max().fill_null(0)).item()
        scores = {name: np.full(facts, np.nan) for name in self.names}
        for name, row in scores.items():
            own = means.filter(system=name)
            row[own["fact"].to_numpy()] = own["correct"].to_numpy()
        return scores

    @cached_property
    def out(self) -> dict[str, tuple[Status, str]]:
        """The candidates that cannot be shipped, with the reason. None of them keeps another one out."""
        return {name: found for name in self.names if (found := self._why_out(name))}

    @cached_property
    def aliases(self) -> set[str]:
        """The candidates whose jobs are those of an earlier one, under another name."""
        keys = {
            name: frozenset(self.results.jobs.filter(system=name, round=1)["job_key"]) for name in self.names
        }
        first = {key: name for name, key in reversed(keys.items())}
        return set(self.names) - set(first.values())

    @cached_property
    def _outputs(self) -> dict[str, set[int]]:
        columns = (
            "fact",
            "variant",
            "condition",
            "sample_id",
            "notes",
            "answer",
            "option_scores",
            "trajectory",
        )
        rows = self.answers.select("system", output=pl.struct(columns).hash())
        return {name: set(rows.filter(system=name)["output"]) for name in self.names}

    def did_the_same(self, name: str, other: str) -> bool:
        """Returns whether all its notes and answers were the other's, which the reader then gave only once.

        Both stay in the test, since they may yet differ on other questions.
        """
        return bool(self._outputs[name]) and self._outputs[name] <= self._outputs[other]

    @cached_property
    def standing(self) -> Standing | None:
        """None if every candidate is out."""
        scores = {name: row for name, row in self.scores.items() if name not in {*self.out, *self.aliases}}
        choose = partial(cheapest, usages=self.first_usages or self.usages)
        return Standing.of(scores, self.goal.margin, choose, len(self.names)) if scores else None

    @cached_property
    def ceiling(self) -> Score | None:
        return accuracy_of(self.answers.filter(system=ACCURACY_REFERENCE))

    @property
    def threshold(self) -> float:
        return float(self.results.jobs.select(pl.col("accuracy_threshold").min()).item())

    @property
    def has_weak_reader(self) -> bool:
        return self.ceiling is not None and self.ceiling.high < self.threshold

    @property
    def unrefuted_failures(self) -> list[str]:
        """The candidates that failed before they were shown to be no better than the choice."""
        failed = [name for name, (status, _) in self.out.items() if status == "failed"]
        if not (standing := self.standing):
            return failed
        gaps = {name: Differences.between(self.scores[standing.choice], self.scores[name]) for name in failed}
        return [name for name, gap in gaps.items() if not gap.exceeds(-standing.margin, standing.alpha)]

    @property
    def is_over(self) -> bool:
        return self.standing is None or self.has_weak_reader or self.standing.is_settled

    def _why_out(self, name: str) -> tuple[Status, str] | None:
        jobs = self.results.jobs.filter(system=name)
        if errors := jobs.filter(status="failed")["error"].to_list():
            return "failed", errors[0].strip().splitlines()[-1]
        if breaches := jobs["breaches"].drop_nulls().to_list():
            return "over_limit", breaches[0]
        entries = self.results.costs.filter(system=name).iter_rows(named=True)
        if flags := [flag for entry in entries for flag in reasons_of(entry) if flag not in _STAYS_IN]:
            return "failed", f"its results are {flags[0]}"
        if np.isnan(self.scores[name]).all():
            return "failed", "none of its answers has a score"
        breach = self.goal.breach(self.usages[name])
        return ("over_limit", breach) if breach else None


def accuracy_of(answers: pl.DataFrame) -> Score | None:
    """Counts each fact alike, as the choice does."""
    means = answers.group_by("fact").agg(pl.col("correct").mean(), pl.len())
    if means.is_empty():
        return None
    size = answers.height / means.height
    value, low, high = proportion((means["correct"] * size).to_list(), [size] * means.height)
    return Score(value=value or 0, low=low or 0, high=high or 0, questions=answers.height)
