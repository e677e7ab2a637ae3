"""Tests what changed between two runs, or between two systems, on the samples that both answered."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from operator import itemgetter

import polars as pl

from memhorizon.analysis.statistics import paired, serial
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT
from memhorizon.analysis.views.ranking import DONE, Row
from memhorizon.backends.tracking.records import Change
from memhorizon.core.conditions import MAIN, kind_name
from memhorizon.core.sample import FALSE_PASS, RETRYABLE, STEP_RATES, UNANSWERED

GROUP = ("model", "budget", "benchmark", "variant")
PERPLEXITY, BUDGET = "perplexity", "within_budget"
_ERROR_RATES = ("stale_rate", "returned_rate", "acted_rate", "broken_rule_rate", "repeated_failure_rate")
_LOWER_IS_BETTER = (PERPLEXITY, *_ERROR_RATES)
_TestKey = tuple[str, str, str, str | None, float | None]  # track, condition, metric, kind and distance
_UNTESTED = (FALSE_PASS, *STEP_RATES)
_IDENTITY = ("track", "condition", "sample_id")
_PLACE = ("kind", "distance", "cluster", "twin", "question")
_COLUMNS = [*_IDENTITY, *_PLACE, "correct", "status", "metrics", "loss", "tokens"]


@dataclass(frozen=True)
class Side:
    """One system's rows on one model, budget and benchmark."""

    jobs: pl.DataFrame
    samples: pl.DataFrame

    @cached_property
    def job(self) -> Row:
        """The first job, for the columns that all of them share."""
        return self.jobs.row(0, named=True)

    @cached_property
    def values(self) -> list[tuple[Row, dict[str, float]]]:
        """Each sample, with its values of the metrics that are tested."""
        return [(row, _values(row)) for row in self.samples.select(_COLUMNS).iter_rows(named=True)]

    @property
    def complete(self) -> bool:
        return bool(self.jobs.select(DONE.all()).item())


@dataclass(frozen=True)
class Changes:
    """The tests between the runs or systems `before` and `after`. `compare --json` prints these fields."""

    before: str
    after: str
    rows: list[Change]
    notes: list[str]
    level: float  # the p-value that a fall must reach
    min_effect: float
    unfinished: bool  # whether either side lacks a job, or too many of its verdicts
    dropped: list[str] = field(default_factory=list)  # what the first measured and the second did not

    @property
    def regressions(self) -> list[Change]:
        return [row for row in self.rows if row.verdict == "worse"]


@dataclass
class _Test:
    """The paired differences in one metric, over a condition, a distance or a kind of question."""

    labels: Row
    n: int = 0
    samples: int = 0
    before: float = 0.0
    totals: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by cluster
    sizes: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # The same by the unit whose sign the test flips, which is a cluster or one question of a history.
    unit_totals: dict[object, float] = field(default_factory=lambda: defaultdict(float))
    unit_sizes: dict[object, float] = field(default_factory=lambda: defaultdict(float))

    @cached_property
    def loss(self) -> serial.Mean | None:
        """The mean difference in loss, if that is the metric. The blocks were added in the stream's order."""
        if self.labels["metric"] != PERPLEXITY:
            return None
        streams = len(self.sizes) < self.samples
        return serial.Mean.of(list(self.totals.values()), list(self.sizes.values()), independent=streams)

    @property
    def fell(self) -> bool:
        return (math.fsum(self.totals.values()) > 0) == (self.labels["metric"] in _LOWER_IS_BETTER)

    @property
    def track(self) -> tuple[str, ...]:
        return tuple(self.labels[key] for key in (*GROUP, "system", "track"))


def find_changes(
    names: tuple[str, str],
    pairs: Sequence[tuple[Side, Side]],
    notes: list[str],
    min_effect: float,
    *,
    by_question: bool = False,
) -> Changes:
    """Runs the paired tests of every pair of sides, corrected together for their number.

    `by_question` tests whether the answers to these very questions changed. By history, no fall could be
    confirmed on a file with few histories. The intervals go by history either way.
    """
    tests = [test for pair in pairs for test in _tests(*pair, by_question)]
    flips = [
        test.loss.test() if test.loss else paired.sign_flip(list(test.unit_totals.values())) for test in tests
    ]
    tested = [(test, p) for test, (p, _) in zip(tests, flips, strict=True)]
    min_p = [smallest for _, smallest in flips]
    # Falls and gains have separate levels, so that a real gain in one system eases no alarm about another.
    levels = {
        fell: paired.fdr_level([p for t, p in tested if t.fell == fell], min_p) for fell in (True, False)
    }
    # A fall in one track would bring that track's other tests into the family too.
    family, peers = paired.family_size(min_p), Counter(test.track for test in tests)
    rows = [
        _change(test, p, levels[test.fell], min(len(tests), family + peers[test.track]), min_effect)
        for test, p in tested
    ]
    has_headline = {test.track for test, row in zip(tests, rows, strict=True) if row.headline}
    for index, test in enumerate(tests):
        if test.track not in has_headline:  # such as a retrieval track, which has no accuracy
            has_headline.add(test.track)
            rows[index] = replace(rows[index], headline=True)
    rows += [row for pair in pairs for row in _budget_change(*pair)]
    unfinished = not all(side.complete for pair in pairs for side in pair)
    dropped = list(dict.fromkeys(what for pair in pairs for what in _dropped(*pair)))
    return Changes(*names, rows, notes, levels[True], min_effect, unfinished, dropped)


def _labels(before: Side, after: Side) -> Row:
    return {key: after.job[key] for key in (*GROUP, "system")} | {"system_before": before.job["system"]}


def _tests(before: Side, after: Side, by_question: bool) -> list[_Test]:
    """Returns a test for each metric over a whole condition, at each distance, and for each question type."""
    identity, labels = itemgetter(*_IDENTITY), _labels(before, after)
    earlier = {identity(row): values for row, values in before.values}
    tests: dict[_TestKey, _Test] = {}
    for row, values in after.values:
        old = earlier.get(identity(row), {})
        unit = row["cluster"], row["question"] if by_question and row["twin"] is None else None
        prefix = "" if row["condition"] == "plain" else f"{row['condition']}: "
        row_kind = row["kind"] and prefix + kind_name(row["kind"])
        subsets = dict.fromkeys([(None, None), (None, row["distance"]), (row_kind, None)])
        for metric, (kind, distance) in product([name for name in values if name in old], subsets):
            key = row["track"], row["condition"], metric, kind, distance
            if key not in tests:
                subset = {"condition": kind or row["condition"], "distance": distance}
                tests[key] = _Test(labels | subset | {"track": row["track"], "metric": metric})
            test, weight = tests[key], row["tokens"] if metric == PERPLEXITY else 1
            test.n += weight
            test.samples += 1
            test.before += old[metric] * weight
            gain = (values[metric] - old[metric]) * weight
            test.totals[row["cluster"]] += gain
            test.sizes[row["cluster"]] += weight
            test.unit_totals[unit] += gain
            test.unit_sizes[unit] += weight

    def is_informative(key: _TestKey) -> bool:
        overall = tests[*key[:3], None, None]
        if key[2] == "answered" and overall.before == overall.n and not any(overall.unit_totals.values()):
            return False
        return tests[key] is overall or tests[key].n < overall.n

    return [test for key, test in tests.items() if is_informative(key)]


def _dropped(before: Side, after: Side) -> Iterator[str]:
    """Names what only `before` measured, since its absence would look like good news."""
    was, now = (
        {(row["track"], row["condition"], metric) for row, values in side.values for metric in values}
        for side in (before, after)
    )
    for track, condition, metric in sorted(was - now):
        what = f"{after.job['system']} on {after.job['benchmark']}/{track}"
        what += "" if condition == "plain" else f"/{condition}"
        yield f"the {metric} of {what}" if any(key[:2] == (track, condition) for key in now) else what


def _values(sample: Row) -> dict[str, float]:
    values = {"accuracy": sample["correct"], PERPLEXITY: sample["loss"]} | dict(sample["metrics"] or {})
    # A refused reply drops out of the pairs, so a rise in refusals needs a test of its own.
    if sample["tokens"] is not None:
        values["answered"] = sample["loss"] is not None
    elif sample["status"] not in (None, "skipped", *RETRYABLE):
        values["answered"] = sample["status"] not in (*UNANSWERED, "no_call")
    return {name: float(x) for name, x in values.items() if x is not None and name not in _UNTESTED}


def _change(test: _Test, p: float, level: float, family: int, min_effect: float) -> Change:
    metric, totals, sizes = test.labels["metric"], list(test.totals.values()), list(test.sizes.values())
    share = metric != PERPLEXITY

    def reported(difference: float | None) -> float | None:
        """Gives a difference in loss as the relative change in perplexity."""
        return difference if share or difference is None else math.expm1(min(difference, 700))

    before, difference = test.before / test.n, math.fsum(totals) / test.n
    threshold = min_effect if share else math.log1p(min_effect)
    if test.loss:
        low, high = (edge if math.isfinite(edge) else None for edge in test.loss.interval())
        detectable = test.loss.detectable(paired.ALPHA / family, paired.POWER, threshold)
    else:
        low, high = paired.interval(totals, sizes)
        units = list(test.unit_totals.values()), list(test.unit_sizes.values())
        detectable = paired.detectable(*units, paired.ALPHA / family, threshold)
    room_to_fall = 1 - before if metric in _LOWER_IS_BETTER else before
    if share and detectable is not None and detectable > room_to_fall:
        detectable = None
    gap = abs(reported(difference) or 0)
    if p > level:
        verdict = "unconfirmed" if gap >= MIN_EFFECT - 1e-12 else "same"
    elif abs(difference) < threshold - 1e-12:
        verdict = "slight"
    else:
        verdict = "worse" if test.fell else "better"
    overall = test.labels["condition"] in MAIN and test.labels["distance"] is None
    return Change(
        **test.labels,
        n=test.n,
        clusters=len(sizes),
        before=before if share else math.exp(min(before, 700)),
        after=before + difference if share else math.exp(min(before + difference, 700)),
        change=reported(difference),
        low=reported(low),
        high=reported(high),
        p=p,
        detectable=reported(detectable),
        headline=overall and metric in ("accuracy", PERPLEXITY),
        verdict=verdict,
    )


def _budget_change(before: Side, after: Side) -> Iterator[Change]:
    """Yields a change if the system went over budget or came back within it, which needs no test."""
    was, now = (float("over_budget" not in side.jobs["status"]) for side in (before, after))
    if was > now or (was < now and after.complete):
        labels: Row = _labels(before, after) | {"track": "", "condition": "plain", "metric": BUDGET}
        verdict = "worse" if now < was else "better"
        yield Change(**labels, before=was, after=now, change=now - was, verdict=verdict)
