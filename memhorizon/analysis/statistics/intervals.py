"""Computes 95% intervals for clustered samples. SciPy's own assume that samples are independent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

if TYPE_CHECKING:  # jobs import this module, and run on hosts without Polars
    import polars as pl

_Z = float(ndtri(0.975))
FACT_SAMPLES = 16  # the most that rest on one fact: its twins at eight distances


class Estimate(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None


class Sums(NamedTuple):
    """The sufficient statistics of clusters' totals and sizes. Each is a number, or an array of them."""

    clusters: Any
    size: Any
    total: Any
    total_total: Any
    total_size: Any
    size_size: Any

    @classmethod
    def of(cls, totals: Sequence[float], sizes: Sequence[float]) -> Self:
        t, s = np.asarray(totals, dtype=float), np.asarray(sizes, dtype=float)
        return cls(np.float64(len(s)), s.sum(), t.sum(), t @ t, t @ s, s @ s)

    @classmethod
    def over(cls, total: "pl.Expr", size: "pl.Expr", prefix: str = "") -> "list[pl.Expr]":
        """Aggregates a frame with a row for each cluster, for `read`."""
        terms = (size > 0, size, total, total * total, total * size, size * size)
        return [t.cast(float).sum().alias(prefix + n) for n, t in zip(cls._fields, terms, strict=True)]

    @classmethod
    def read(cls, rows: "pl.DataFrame", prefix: str = "") -> Self:
        return cls(*(rows[prefix + name].to_numpy() for name in cls._fields))

    @property
    def mean(self) -> Any:
        return self.total / self.size

    @property
    def effective_clusters(self) -> Any:
        """How many clusters of one size these are worth (Kish). One that outweighs the rest makes it 1."""
        return self.size**2 / self.size_size

    @property
    def variance(self) -> Any:
        """The cluster-robust variance of the mean, which is NaN with a single cluster."""
        spread = self.total_total - 2 * self.mean * self.total_size + self.mean**2 * self.size_size
        several = np.where(self.clusters > 1, self.clusters, np.nan)
        return np.maximum(spread, 0) / self.size**2 * several / (several - 1)


@np.errstate(invalid="ignore")
def wilson_interval(sums: Sums) -> tuple[Any, Any, Any]:
    """Returns a proportion and Wilson's interval, at an effective size between clusters and samples.

    For scores between 0 and 1 it is on the wide side, since those vary less than right and wrong do.
    """
    share, count = sums.mean, _effective_size(sums)
    centre = share + _Z**2 / (2 * count)
    half = _Z * np.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    low, high = (centre - half) / scale, (centre + half) / scale
    return share, np.where(share == 0, 0.0, low), np.where(share == 1, 1.0, high)


def _effective_size(sums: Sums) -> Any:
    """Returns how many independent samples the clusters are worth (Korn and Graubard's design effect)."""
    clusters = sums.effective_clusters
    size = sums.size / clusters
    # One pseudo-cluster all right and one all wrong make a cluster's samples count as alike until the
    # data shows otherwise. Without them, a perfect score would have no variance to judge by. A history
    # holds many facts and is seldom all right or all wrong, so beside histories they count for less.
    weight = np.minimum(1, FACT_SAMPLES / size)
    all_size, all_clusters = sums.size + 2 * weight * size, clusters + 2 * weight
    share = (sums.total + weight * size) / all_size
    spread = sums.total_total - 2 * share * sums.total_size + share**2 * sums.size_size
    spread += weight * size**2 * (share**2 + (1 - share) ** 2)
    variance = spread / all_size**2 * all_clusters / (all_clusters - 1)
    # The variance is itself an estimate. Student's t allows for that as far as the pseudo-clusters do not.
    student = (_Z / stdtrit(np.maximum(all_clusters - 1, 0.1), 0.975)) ** 2
    discount = weight * clusters / (clusters + 1) + (1 - weight) * student
    return np.maximum(clusters, np.minimum(sums.size, discount * share * (1 - share) / variance))


def proportion(hits: Sequence[float], sizes: Sequence[float]) -> Estimate:
    return Estimate(*map(float, wilson_interval(Sums.of(hits, sizes))))


def as_columns(estimates: Sequence[Any], names: Sequence[str] = Estimate._fields) -> "list[pl.Series]":
    """Turns arrays of estimates into columns, with null for NaN."""
    import polars as pl

    return [pl.Series(name, values, nan_to_null=True) for name, values in zip(names, estimates, strict=True)]
