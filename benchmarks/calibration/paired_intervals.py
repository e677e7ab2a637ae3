"""Measures the coverage of a paired difference's 95% interval, where a system wins or loses whole facts.

In each world a fact is wholly won, wholly lost, or else has answers that differ by chance. The hardest worlds
are those in which so few facts are won that a sample may hold none.
"""

import argparse
from collections.abc import Iterator
from itertools import product

import numpy as np

from memhorizon.analysis.statistics.intervals import Sums
from memhorizon.analysis.statistics.paired import share_interval


def coverages(facts: int, size: int, trials: int, seed: int = 1000) -> Iterator[float]:
    """Yields the share of trials whose interval holds the truth, for each of 80 worlds."""
    rng = np.random.default_rng(seed)
    shares_won = [*(count / facts for count in (0, 0.5, 1, 2, 3, 3.5, 4.5, 6)), 0.3, 0.5]
    for won, lost, noise in product(shares_won, (0, 0.1), (0, 0.03, 0.15, 0.3)):
        draws = rng.random((trials, facts))
        wins, losses, _ = rng.multinomial(size, [noise, noise, 1 - 2 * noise], (facts, trials)).T
        totals = np.select([draws < won, draws > 1 - lost], [size, -size], wins - losses)
        _, low, high = share_interval(Sums(*np.array([Sums.of(each, [size] * facts) for each in totals]).T))
        yield float(np.mean((low <= won - lost) & (won - lost <= high)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    for facts, size in product((12, 48, 200), (1, 2, 12)):
        least, median = np.quantile(list(coverages(facts, size, trials)), [0, 0.5])
        print(f"{facts} facts of {size} samples: least {least:.1%}, median {median:.1%}", flush=True)


if __name__ == "__main__":
    main()
