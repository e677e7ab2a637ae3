"""Tests on paired samples, from each cluster's summed difference (`totals`) and size.

SciPy's permutation test is exact only for a few clusters, and its corrections lack Tarone's rule.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from memhorizon.analysis.statistics.intervals import FACT_SAMPLES, Sums

ALPHA = 0.05  # for all the tests of a comparison together
POWER = 0.8
# Two-sided levels for the falls of a comparison, each of which gives false alarms half as often.
HEADLINE_ALPHA, PARTS_ALPHA = 0.06, 0.03
_LEVELS = 64
_MAX_EXACT = 1000  # clusters that changed; beyond this the normal curve is as good


def sign_flip(totals: Sequence[float]) -> tuple[float, float]:
    """Returns the two-sided p-value of a sign-flip test, and the smallest that these clusters could give.

    If nothing changed, each cluster's difference was as likely to have the other sign. That holds for any
    sample size and any dependence within a cluster, where a t-test on a few right-or-wrong answers does not.
    """
    values = np.asarray(totals, dtype=float)
    largest = np.abs(values).max(initial=0)
    if largest > _LEVELS or np.any(values != values.round()):
        values = values / largest * _LEVELS  # rounding treats both signs alike, so the test stays exact
    steps = values.round().astype(int)
    steps = steps[steps != 0]
    min_p = min(1.0, 2.0 ** (1 - len(steps)))
    if len(steps) > _MAX_EXACT:
        return float(2 * ndtr(-abs(steps.sum()) / math.sqrt((steps**2).sum()))), min_p
    smaller = int(min(steps[steps > 0].sum(), -steps[steps < 0].sum()))
    ways = np.zeros(smaller + 1)  # to reach each sum of the positive steps, up to the one that was seen
    ways[0] = 1
    for step in np.abs(steps).tolist():
        if step <= smaller:
            ways[step:] += ways[:-step]
    return min(1.0, float(ways.sum()) * 2.0 ** (1 - len(steps))), min_p


def family_size(min_p: Sequence[float], alpha: float = ALPHA) -> int:
    """Returns Bonferroni's divisor, without the tests that cannot reach the level (Tarone's rule)."""
    ordered = sorted(min_p)
    return next((k for k in range(1, len(ordered)) if ordered[k] > alpha / k), max(1, len(ordered)))


def fdr_level(p_values: Sequence[float], min_p: Sequence[float], alpha: float) -> float:
    """Returns the p-value that a change must reach, given those of tests that moved in one direction.

    It is Bonferroni's for a change that stands alone, and rises with the number that agree, as in Benjamini
    and Hochberg's procedure. Otherwise it would be harder to show that all has collapsed than a part.
    """
    ordered = sorted(min_p)
    passing = (
        p
        for rank, p in enumerate(sorted(p_values), 1)
        if p * bisect_right(ordered, p * (1 + 1e-9)) <= alpha * rank
    )
    return max([alpha / family_size(min_p, alpha), *(p for p in passing if p <= alpha)])


def holm_level(p_values: Sequence[float], min_p: Sequence[float]) -> float:
    """Returns Holm's level with Tarone's rule, which holds the family-wise error rate to 5%."""
    remaining = list(zip(p_values, min_p, strict=True))
    while True:
        level = ALPHA / family_size([smallest for _, smallest in remaining])
        if all(p > level for p, _ in remaining):
            return level
        remaining = [test for test in remaining if test[0] > level]


@np.errstate(invalid="ignore", divide="ignore")
def share_interval(sums: Sums) -> tuple[Any, Any, Any]:
    """Returns a mean difference of shares, and its 95% interval.

    It is Student's interval over clusters, with Bonett and Price's adjustment: one more win and one more
    loss. Each is a whole fact, since a memory keeps or loses a fact as a whole, and a sample can easily
    lack the few facts on which two systems differ. A larger cluster, such as a history, holds several.
    """
    clusters = sums.effective_clusters
    fact = np.minimum(sums.size / clusters, FACT_SAMPLES)
    size = sums.size + 2 * fact
    centre = sums.total / size
    # Large clusters pull the mean towards themselves, so their residuals understate the variance.
    variance = sums.variance * (1 - 1 / sums.clusters) / (1 - 1 / clusters)
    seen = (stdtrit(clusters - 1, 0.975) * sums.size) ** 2 * variance
    added = (ndtri(0.975) * fact) ** 2 * 2 * (1 + centre**2)
    half = np.where(clusters >= 1.5, np.sqrt(seen + added) / size, np.inf)
    return sums.mean, np.maximum(-1, centre - half), np.minimum(1, centre + half)


def interval(totals: Sequence[float], sizes: Sequence[float]) -> tuple[float, float]:
    """Returns the uncorrected 95% interval of the mean difference of shares."""
    _, low, high = share_interval(Sums.of(totals, sizes))
    return float(low), float(high)


def detectable(
    totals: Sequence[float], sizes: Sequence[float], alpha: float, min_effect: float
) -> float | None:
    """Returns the `detectable_fall` of samples that vary as much as these."""
    count = sum(sizes)
    squares = sum(total**2 / size for total, size in zip(totals, sizes, strict=True)) / count
    noise = max(0.0, squares - abs(sum(totals)) / count)
    return detectable_fall(len(sizes), count**2 / sum(size**2 for size in sizes), noise, alpha, min_effect)


def detectable_fall(
    count: int, clusters: float, noise: float, alpha: float, min_effect: float
) -> float | None:
    """Returns the minimum detectable effect at 80% power, or None if no fall would be detected.

    The `count` clusters are worth `clusters` of one size. A proportion is assumed to fall in the way that is
    hardest to see: whole clusters go wrong, while the share `noise` of them change by chance.
    """
    needed = math.ceil(math.log2(2 / alpha))  # clusters that must change for p to get that small
    if count < needed:
        return None
    z_level, z_power = -float(ndtri(alpha / 2)), float(ndtri(POWER))

    def margin(fall: float) -> float:
        level = max(z_level * math.sqrt((noise + fall) / clusters), min_effect)
        return fall - level - z_power * math.sqrt((noise + fall - fall**2) / clusters)

    if margin(1) < 0:
        return None
    enough = float(betaincinv(needed, count - needed + 1, POWER))
    return max(enough, float(brentq(margin, 1e-12, 1)))
