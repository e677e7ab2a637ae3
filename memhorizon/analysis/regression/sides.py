"""Splits a run into the sides of a comparison, and reads the values that are tested from their samples."""

import math
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.views.ranking import DONE, Row
from memhorizon.core.sample import FALSE_PASS, NO_ANSWER, RETRYABLE, STEP_RATES

GROUP = ("model", "budget", "benchmark", "variant")
IDENTITY = ("track", "condition", "sample_id")
PERPLEXITY, PROBABILITY = "perplexity", "answer_probability"
_UNTESTED = (FALSE_PASS, *STEP_RATES)
_COLUMNS = [*IDENTITY, "kind", "distance", "cluster", "twin", "question", "correct", "status", "metrics"]
_COLUMNS += ["loss", "tokens", "options", "option_scores", "answer", "expected", "alternatives"]


@dataclass(frozen=True)
class Side:
    """One system's rows on one model, budget and benchmark."""

    jobs: pl.DataFrame
    samples: pl.DataFrame
    costs: Row | None = None

    @cached_property
    def job(self) -> Row:
        """The first job, for the columns that all of them share."""
        return self.jobs.row(0, named=True)

    @cached_property
    def values(self) -> list[tuple[Row, dict[str, float]]]:
        """Each sample, with its values of the metrics that are tested."""
        # A database that an older version wrote lacks the newer columns until the next report.
        columns = (name if name in self.samples else pl.lit(None).alias(name) for name in _COLUMNS)
        return [(row, _values(row)) for row in self.samples.select(columns).iter_rows(named=True)]

    @property
    def complete(self) -> bool:
        return bool(self.jobs.select(DONE.all()).item())

    def with_samples_of(self, other: "Side") -> "Side":
        return Side(self.jobs, pl.concat([self.samples, other.samples]), self.costs)


Sides = dict[tuple[str, ...], dict[str, Side]]  # by the columns of GROUP, and then by system


def sides_of(results: Results) -> Sides:
    sides: Sides = {}
    columns = [*GROUP, "system"]
    samples = results.samples.partition_by(columns, as_dict=True)
    costs = {tuple(row.get(name) for name in columns): row for row in results.costs.iter_rows(named=True)}
    for key, jobs in results.jobs.group_by(columns, maintain_order=True):
        side = Side(jobs, samples.get(key, results.samples.clear()), costs.get(key))
        sides.setdefault(key[:-1], {})[key[-1]] = side
    return sides


def pair_labels(before: Side, after: Side) -> Row:
    return {key: after.job[key] for key in (*GROUP, "system")} | {"system_before": before.job["system"]}


def _values(sample: Row) -> dict[str, float]:
    values = {"accuracy": sample["correct"], PERPLEXITY: sample["loss"], PROBABILITY: _probability(sample)}
    values |= dict(sample["metrics"] or {})
    # A refused reply drops out of the pairs, so a rise in refusals needs a test of its own.
    if sample["tokens"] is not None:
        values["answered"] = sample["loss"] is not None
    elif sample["status"] not in (None, "skipped", *RETRYABLE):
        values["answered"] = sample["status"] not in NO_ANSWER
    return {name: float(x) for name, x in values.items() if x is not None and name not in _UNTESTED}


def _probability(sample: Row) -> float | None:
    """Returns the probability that the reader gave the right options, among all the options."""
    options, scores = sample["options"] or (), sample["option_scores"] or ()
    if sample["correct"] is None or not scores or len(options) != len(scores) or math.isinf(max(scores)):
        return None
    right = {text.strip() for text in (sample["expected"] or "", *(sample["alternatives"] or ()))}
    weights = [math.exp(score - max(scores)) for score in scores]
    of_right = [weight for option, weight in zip(options, weights, strict=True) if option.strip() in right]
    return sum(of_right) / sum(weights) if of_right else None
