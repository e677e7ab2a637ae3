"""Decides, from the scores so far, which candidates are surely behind and whether the choice is settled.

A wrong choice needs some candidate's lower bound against the true best to be wrong: only then can the best be
dropped, or one that trails it by more than the margin be taken. So each bound gets alpha over the number of
other candidates, whichever of them is the cheapest.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhorizon.analysis.statistics.paired import ALPHA
from memhorizon.analysis.statistics.sequential import Differences

Cheapest: TypeAlias = Callable[[Sequence[str]], str]
_PASS_OVER_ALPHA = 0.1
_GROWTHS = tuple(1.25**power for power in range(1, 32))  # up to a thousand times the facts so far


@dataclass(frozen=True)
class Standing:
    gaps: Mapping[tuple[str, str], Differences]  # the first's scores less the second's
    names: Sequence[str]
    margin: float
    alpha: float  # of each bound
    cheapest: Cheapest

    @classmethod
    def of(
        cls, scores: Mapping[str, NDArray[np.float64]], margin: float, cheapest: Cheapest, entered: int
    ) -> Self:
        """`scores` has a value for each fact, or NaN. `entered` also counts the candidates that are out."""
        gaps = {(a, b): Differences.between(scores[a], scores[b]) for a, b in permutations(scores, 2)}
        return cls(gaps, list(scores), margin, ALPHA / max(1, entered - 1), cheapest)

    @cached_property
    def beaten_by(self) -> dict[str, str]:
        """Maps each candidate that is surely behind to the one that is farthest ahead of it."""
        ahead = [pair for pair, gap in self.gaps.items() if gap.exceeds(0, self.alpha)]
        ahead.sort(key=lambda pair: self.gaps[pair].mean or 0)
        beaten = {loser: winner for winner, loser in ahead}
        # Pairs rest on different facts, so by a rare chance they form a circle.
        return {} if len(beaten) == len(self.names) else beaten

    @cached_property
    def survivors(self) -> list[str]:
        return [name for name in self.names if name not in self.beaten_by]

    @cached_property
    def favourite(self) -> str:
        """The cheapest survivor that is not probably behind. Passing one over risks only a higher cost."""
        return self.cheapest([n for n in self.survivors if not self.is_probably_behind(n)] or self.survivors)

    def is_probably_behind(self, name: str) -> bool:
        rivals = (other for other in self.survivors if other != name)
        return any(self.gaps[other, name].exceeds(0, _PASS_OVER_ALPHA) for other in rivals)

    @property
    def playing(self) -> list[str]:
        """Those that the next round must ask: the favourite, and any that may lead it by the margin."""
        favourite = self.favourite
        return [
            name
            for name in self.survivors
            if name == favourite or not self.gaps[favourite, name].exceeds(-self.margin, self.alpha)
        ]

    @property
    def is_settled(self) -> bool:
        return self.is_within_margin(self.favourite)

    @cached_property
    def choice(self) -> str:
        """The cheapest survivor that is surely within the margin, or else the one that risks the least."""
        if safe := list(filter(self.is_within_margin, self.survivors)):
            return self.cheapest(safe)
        risks = {name: self.most_behind(name) for name in self.survivors}
        return self.cheapest([name for name, risk in risks.items() if risk <= min(risks.values()) + 1e-9])

    def is_within_margin(self, name: str) -> bool:
        return all(gap.exceeds(-self.margin, self.alpha) for gap in self._against_survivors(name))

    def most_behind(self, name: str) -> float:
        """Returns the most by which a survivor may trail the best."""
        return max([0.0, *(-gap.lower_bound(self.alpha) for gap in self._against_survivors(name))])

    def growth_to_settle(self) -> float | None:
        """Returns how many times the facts so far would settle the choice, if the gaps stayed as they are."""

        def grown(times: float) -> Standing:
            return replace(self, gaps={pair: gap.repeated(times) for pair, gap in self.gaps.items()})

        return next((times for times in _GROWTHS if grown(times).is_settled), None)

    def _against_survivors(self, name: str) -> list[Differences]:
        return [self.gaps[name, other] for other in self.survivors if other != name]
