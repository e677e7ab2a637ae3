"""95% intervals for clustered samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import ndtri, stdtrit

_Z = float(ndtri(0.975))


class Estimate(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None


class Mean(NamedTuple):
    value: float
    variance: float | None  # of the mean; None from a single cluster
    clusters: int


def clustered_mean(totals: Sequence[float], sizes: Sequence[float]) -> Mean:
    """The mean over all samples, from each cluster's total and size."""
    count, clusters = sum(sizes), len(sizes)
    mean = math.fsum(totals) / count
    spread = math.fsum((total - mean * size) ** 2 for total, size in zip(totals, sizes, strict=True))
    return Mean(mean, spread / count**2 * clusters / (clusters - 1) if clusters > 1 else None, clusters)


def proportion(hits: Sequence[float], sizes: Sequence[int]) -> Estimate:
    """Wilson's interval at the effective sample size, which lies between the clusters and the samples.

    For scores between 0 and 1 it is on the wide side, since those vary less than right and wrong do.
    """
    total, clusters = sum(sizes), len(sizes)
    share, size = sum(hits) / total, total / clusters
    # A made-up cluster all right and one all wrong make a cluster's samples count as alike until the
    # data shows otherwise. Without them, a perfect score would have no variance to judge by.
    padded = clustered_mean([*hits, size, 0], [*sizes, size, size])
    effective = padded.value * (1 - padded.value) / (padded.variance or math.inf)
    count = max(clusters, min(total, effective * clusters / (clusters + 1)))
    centre = share + _Z**2 / (2 * count)
    half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return Estimate(
        share, 0.0 if share == 0 else (centre - half) / scale, 1.0 if share == 1 else (centre + half) / scale
    )


def exponential(mean: Mean) -> Estimate:
    """A perplexity, or a ratio of two, from a mean loss, with Student's interval."""
    if mean.variance is None:
        return Estimate(math.exp(mean.value))
    half = float(stdtrit(mean.clusters - 1, 0.975)) * math.sqrt(mean.variance)
    return Estimate(*(math.exp(min(mean.value + shift, 700)) for shift in (0, -half, half)))


def difference(first: Mean, second: Mean) -> Mean:
    """Between the means of two independent groups. The smaller one sets the degrees of freedom."""
    variance = None if first.variance is None or second.variance is None else first.variance + second.variance
    return Mean(first.value - second.value, variance, min(first.clusters, second.clusters))
