"""Tests what changed between the sides of each pair, on the samples that both answered."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from operator import itemgetter

from memhorizon.analysis.regression.sides import GROUP, IDENTITY, PERPLEXITY, PROBABILITY, Side, pair_labels
from memhorizon.analysis.statistics import paired, serial
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT
from memhorizon.analysis.views.ranking import Row
from memhorizon.backends.tracking.records import Change
from memhorizon.core.conditions import MAIN, kind_name

_ERROR_RATES = ("stale_rate", "returned_rate", "acted_rate", "broken_rule_rate", "repeated_failure_rate")
LOWER_IS_BETTER = (PERPLEXITY, *_ERROR_RATES)
_TestKey = tuple[str, str, str, str | None, float | None]  # track, condition, metric, kind and distance
_SUSPECT_P = 0.4  # two-sided, so a fifth of a noisy but unchanged system's main scores are suspected


@dataclass(eq=False)
class _Test:
    """The paired differences in one metric, over a condition, a distance or a kind of question."""

    labels: Row
    is_overall: bool  # over a whole condition
    n: int = 0
    samples: int = 0
    lost: int = 0  # samples that got worse
    before: float = 0.0
    totals: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by cluster
    sizes: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # The same by the unit whose sign the test flips, which is a cluster or one question of a history.
    unit_totals: dict[object, float] = field(default_factory=lambda: defaultdict(float))
    unit_sizes: dict[object, float] = field(default_factory=lambda: defaultdict(float))
    accuracy: "_Test | None" = None  # of the same answers, if this tests their probabilities

    @cached_property
    def loss(self) -> serial.Mean | None:
        """The mean difference in loss, if that is the metric. The blocks were added in the stream's order."""
        if self.labels["metric"] != PERPLEXITY:
            return None
        streams = len(self.sizes) < self.samples
        return serial.Mean.of(list(self.totals.values()), list(self.sizes.values()), independent=streams)

    @cached_property
    def p_values(self) -> tuple[float, float]:
        """The two-sided p-value, and the smallest that these samples could give."""
        return self.loss.test() if self.loss else paired.sign_flip(list(self.unit_totals.values()))

    @cached_property
    def difference(self) -> float:
        return math.fsum(self.totals.values()) / self.n

    @property
    def fell(self) -> bool:
        return (self.difference > 0) == (self.labels["metric"] in LOWER_IS_BETTER)

    @property
    def track(self) -> tuple[str, ...]:
        return tuple(self.labels[key] for key in (*GROUP, "system", "track"))

    def threshold(self, min_effect: float) -> float:
        return math.log1p(min_effect) if self.loss else min_effect

    def matters(self, min_effect: float) -> bool:
        """A reader that is only less sure of the same answers has not regressed."""
        answers = self.accuracy
        if answers and not (answers.fell == self.fell and answers.difference and answers.matters(min_effect)):
            return False
        return abs(self.difference) >= self.threshold(min_effect) - 1e-12


def paired_changes(
    pairs: Sequence[tuple[Side, Side]], min_effect: float, *, by_question: bool
) -> list[Change]:
    """Runs the paired tests of every pair of sides, corrected together for their number.

    The main scores are a family of their own, so that the many tests of their parts cost them no power.
    `by_question` tests whether the answers to these very questions changed. By history, no fall could be
    confirmed on a file with few histories. The intervals go by history either way.
    """
    tests = [test for pair in pairs for test in _tests(*pair, by_question)]
    headlines = _headlines(tests)
    is_main = {test: test in headlines or test.accuracy in headlines for test in tests}
    rows = {}
    for main, alpha in ((True, paired.HEADLINE_ALPHA), (False, paired.PARTS_ALPHA)):
        family = [test for test in tests if is_main[test] == main]
        min_p = [test.p_values[1] for test in family]
        # Falls and gains have separate levels, so that one system's gain eases no alarm about another.
        levels = {
            fell: paired.fdr_level(
                [t.p_values[0] for t in family if t.fell == fell and t.matters(min_effect)], min_p, alpha
            )
            for fell in (True, False)
        }
        # A fall in one track would bring that track's other tests into the family too.
        size, peers = paired.family_size(min_p, alpha), Counter(test.track for test in family)
        for test in family:
            level_if_it_fell = alpha / min(len(family), size + peers[test.track])
            row = _change(test, levels[test.fell], level_if_it_fell, min_effect, headline=test in headlines)
            may_be_real = test.p_values[0] <= (_SUSPECT_P if main else alpha)
            rows[test] = replace(row, suspect=test.fell and test.matters(min_effect) and may_be_real)
    return [rows[test] for test in tests]


def _headlines(tests: Sequence[_Test]) -> set[_Test]:
    """A track without accuracy on a main condition, such as a retrieval track, is led by its first test."""
    found = {
        test
        for test in tests
        if test.is_overall
        and test.labels["condition"] in MAIN
        and test.labels["metric"] in ("accuracy", PERPLEXITY)
    }
    first = {test.track: test for test in reversed(tests)}
    return found | {first[track] for track in first.keys() - {test.track for test in found}}


def _tests(before: Side, after: Side, by_question: bool) -> list[_Test]:
    """Returns a test for each metric over a whole condition, at each distance, and for each question type."""
    identity, labels = itemgetter(*IDENTITY), pair_labels(before, after)
    earlier = {identity(row): values for row, values in before.values}
    tests: dict[_TestKey, _Test] = {}
    for row, values in after.values:
        old = earlier.get(identity(row), {})
        unit = row["cluster"], row["question"] if by_question and row["twin"] is None else None
        prefix = "" if row["condition"] == "plain" else f"{row['condition']}: "
        row_kind = row["kind"] and prefix + kind_name(row["kind"])
        subsets = dict.fromkeys([(None, None), (None, row["distance"]), (row_kind, None)])
        for metric, (kind, distance) in product([name for name in values if name in old], subsets):
            key, is_overall = (row["track"], row["condition"], metric, kind, distance), not (kind or distance)
            if metric == PROBABILITY and not is_overall:
                continue
            if key not in tests:
                subset = {"condition": kind or row["condition"], "distance": distance}
                tests[key] = _Test(labels | subset | {"track": row["track"], "metric": metric}, is_overall)
                if metric == PROBABILITY:
                    tests[key].accuracy = tests[*key[:2], "accuracy", None, None]
            test, weight = tests[key], row["tokens"] if metric == PERPLEXITY else 1
            test.n += weight
            test.samples += 1
            test.before += old[metric] * weight
            gain = (values[metric] - old[metric]) * weight
            test.lost += gain > 0 if metric in LOWER_IS_BETTER else gain < 0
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


def _change(
    test: _Test, level: float, level_if_it_fell: float, min_effect: float, *, headline: bool
) -> Change:
    metric, share = test.labels["metric"], test.loss is None

    def reported(difference: float | None) -> float | None:
        """Gives a difference in loss as the relative change in perplexity."""
        return difference if share or difference is None else math.expm1(min(difference, 700))

    before, difference, (p, _) = test.before / test.n, test.difference, test.p_values
    if test.loss:
        low, high = (edge if math.isfinite(edge) else None for edge in test.loss.interval())
        detectable = test.loss.detectable(level_if_it_fell, paired.POWER, test.threshold(min_effect))
        # Rounding moves every block's loss, so single blocks that got worse say nothing.
        worst, lost = 1.0 if high is None else high, test.lost * (test.fell and test.matters(MIN_EFFECT))
    else:
        low, high = paired.interval(list(test.totals.values()), list(test.sizes.values()))
        units = list(test.unit_totals.values()), list(test.unit_sizes.values())
        detectable = paired.detectable(*units, level_if_it_fell, min_effect)
        edges, lost = paired.interval(*units), test.lost
        room_to_fall = 1 - before if metric in LOWER_IS_BETTER else before
        worst = min(room_to_fall, edges[1] if metric in LOWER_IS_BETTER else -edges[0])
        if detectable is not None and detectable > room_to_fall:
            detectable = None
    if p > level:
        verdict = "unconfirmed" if abs(reported(difference) or 0) >= MIN_EFFECT - 1e-12 else "same"
    elif not test.matters(min_effect):
        verdict = "slight"
    else:
        verdict = "worse" if test.fell else "better"
    is_watched = headline or (test.is_overall and metric in ("accuracy", "answered"))
    return Change(
        **test.labels,
        n=test.n,
        clusters=len(test.sizes),
        before=before if share else math.exp(min(before, 700)),
        after=before + difference if share else math.exp(min(before + difference, 700)),
        change=reported(difference),
        low=reported(low),
        high=reported(high),
        p=p,
        detectable=reported(detectable),
        largest_fall=reported(max(0.0, worst)) if is_watched else None,
        lost=lost,
        headline=headline,
        verdict=verdict,
    )
