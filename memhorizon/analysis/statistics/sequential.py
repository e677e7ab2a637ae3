"""A paired test that stays valid however often it is looked at (Waudby-Smith and Ramdas, arXiv 2010.09686).

If the mean of the differences d is at most m, the product of 1 + bet * (d - m) / (1 + m) is a nonnegative
supermartingale for any fixed bet, and so is its average over several bets. By Ville's inequality, the chance
that it ever reaches 1 / alpha is at most alpha. With fixed bets, the order of the differences plays no part.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

_BETS = np.linspace(0.05, 0.95, 10)[:, None]
_LOWEST = -1 + 1e-9


class Differences(NamedTuple):
    """The differences between two systems' scores on independent facts, each from -1 to 1."""

    values: NDArray[np.float64]
    counts: NDArray[np.float64]

    @classmethod
    def between(cls, scores: NDArray[np.float64], others: NDArray[np.float64]) -> Self:
        """Leaves out the facts on which either score is NaN."""
        gaps = scores - others
        values, counts = np.unique(gaps[~np.isnan(gaps)], return_counts=True)
        return cls(values, counts.astype(float))

    @property
    def mean(self) -> float | None:
        return float(self.values @ self.counts / self.counts.sum()) if len(self.values) else None

    def repeated(self, times: float) -> Self:
        return self._replace(counts=self.counts * times)

    def exceeds(self, bound: float, alpha: float) -> bool:
        """Returns whether the true mean is surely above `bound`."""
        return self._log_evidence(bound) >= -math.log(alpha)

    def lower_bound(self, alpha: float) -> float:
        """Returns the highest bound that the true mean surely exceeds."""
        if not self.exceeds(_LOWEST, alpha):
            return -1.0
        return float(brentq(lambda bound: self._log_evidence(bound) + math.log(alpha), _LOWEST, 1))

    def interval(self, alpha: float) -> tuple[float, float]:
        """Each edge is wrong with a chance of at most `alpha`."""
        return self.lower_bound(alpha), -self._replace(values=-self.values).lower_bound(alpha)

    def _log_evidence(self, bound: float) -> float:
        by_bet = np.log1p(_BETS * (self.values - bound) / (1 + bound)) @ self.counts
        return float(np.logaddexp.reduce(by_bet)) - math.log(len(_BETS))
