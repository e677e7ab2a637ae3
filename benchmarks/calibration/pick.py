"""Measures how often `pick` chooses wrongly, and how many samples it takes beside a fixed design."""

import argparse
from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import binomtest

from memhorizon.analysis.pick.schedule import FACTS_PER_STEP, steps_in
from memhorizon.analysis.pick.standing import Standing
from memhorizon.analysis.statistics.min_effect import MARGIN
from memhorizon.analysis.statistics.paired import ALPHA

_CANDIDATES = 12
_SHARED_DIFFICULTY = 0.5  # the correlation of two candidates' luck on one fact
_TWIN_CORRELATION = 0.8
_JUST_OVER = MARGIN + 0.001
# Access in % from docs/reference/results.md. Each list has the seven systems that ran on both conditions,
# pooled, and `retrieval` on `plain`, and then the four with slots.
_MEASURED = {
    "ThreeH at 1W": [92, 86, 89, 76, 90, 85, 28, 97, 95, 98, 34, 61],
    "ThreeH at 2W": [28, 28, 28, 78, 92, 75, 24, 98, 89, 78, 23, 58],
    "ThreeH at 4W": [28, 25, 23, 78, 90, 66, 22, 94, 27, 89, 30, 36],
    "ThreeH at 8W": [26, 27, 26, 76, 93, 63, 26, 95, 34, 97, 30, 39],
}


def least_favourable(best: float) -> NDArray[np.float64]:
    """Every other candidate trails the best by just over the margin, so any other choice is wrong."""
    return np.array([best - _JUST_OVER] * (_CANDIDATES - 1) + [best])


def draw_scores(accuracies: NDArray[np.float64], facts: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Returns [candidates, facts] scores, each the mean of a fact's two twins."""
    shape = len(accuracies), facts, 1
    luck = np.sqrt(_SHARED_DIFFICULTY) * rng.normal(size=(1, facts, 1))
    luck = luck + np.sqrt(_TWIN_CORRELATION - _SHARED_DIFFICULTY) * rng.normal(size=shape)
    luck = luck + np.sqrt(1 - _TWIN_CORRELATION) * rng.normal(size=(*shape[:2], 2))
    return np.asarray((luck < ndtri(accuracies)[:, None, None]).mean(axis=2))


def simulate_pick(
    accuracies: NDArray[np.float64], prices: Sequence[float], rng: np.random.Generator
) -> tuple[int, int]:
    """Returns the chosen candidate, and the facts that all were asked, those of the confirmation included."""
    scores, playing = np.empty((len(accuracies), 0)), list(range(len(accuracies)))

    def cheapest(names: Sequence[str]) -> str:
        return min(names, key=lambda name: prices[int(name)])

    for number in count(1):
        drawn = draw_scores(accuracies, FACTS_PER_STEP * steps_in(number), rng)
        drawn[np.setdiff1d(range(len(accuracies)), playing)] = np.nan
        scores = np.hstack([scores, drawn])
        named = {str(index): row for index, row in enumerate(scores)}
        standing = Standing.of(named, MARGIN, cheapest, len(accuracies))
        if standing.is_settled:
            break
        playing = list(map(int, standing.playing))
    return int(standing.choice), int((~np.isnan(scores)).sum()) + FACTS_PER_STEP * steps_in(number + 1)


def fixed_facts(accuracies: NDArray[np.float64], runs: int, rng: np.random.Generator) -> int:
    """Returns the fewest facts after which the highest score is wrong in at most 5% of the runs."""
    wrong, totals = accuracies < accuracies.max() - MARGIN, np.zeros((runs, len(accuracies)))
    for facts in count(1):
        totals += draw_scores(accuracies, runs, rng).T
        if wrong[(totals + rng.random(totals.shape) / 4).argmax(axis=1)].mean() <= ALPHA:
            return facts
    raise AssertionError


def report(name: str, accuracies: NDArray[np.float64], runs: int, *, best_is_dearest: bool = False) -> None:
    rng = np.random.default_rng(0)
    prices = (accuracies if best_is_dearest else rng.random(len(accuracies)) for _ in range(runs))
    chosen, facts = np.array([simulate_pick(accuracies, list(each), rng) for each in prices]).T
    wrong = int((accuracies[chosen] < accuracies.max() - MARGIN).sum())
    # A design that is fixed in advance knows neither the gaps nor the level of the scores.
    worlds = least_favourable(0.5 + MARGIN / 2), least_favourable(accuracies.max()), accuracies
    fixed = [_CANDIDATES * fixed_facts(world, 10 * runs, rng) for world in worlds]
    print(
        f"{name}: wrong in {wrong} of {runs} (at most {binomtest(wrong, runs).proportion_ci().high:.1%}); "
        f"{facts.mean():,.0f} facts in the mean, {np.quantile(facts, 0.95):,.0f} at the 95th percentile; "
        f"{facts.mean() / fixed[0]:.0%} of a fixed design's {fixed[0]:,}, {facts.mean() / fixed[1]:.0%} of "
        f"the {fixed[1]:,} of one that knows the best score; "
        f"one that knows every score takes {fixed[2]:,}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for name, percents in _MEASURED.items():
        report(name, np.array(percents) / 100, runs)
    for best in (0.55, 0.95):
        name = f"all just over the margin behind {best:.0%}, and cheaper"
        report(name, least_favourable(best), runs, best_is_dearest=True)


if __name__ == "__main__":
    main()
