"""Measures how often `compare` raises a false alarm, and whether it finds the effect that it claims to."""

import argparse
import random
from dataclasses import dataclass
from itertools import product

import polars as pl
from scipy.stats import binomtest

from memhorizon.analysis.regression.changes import Changes, Side, find_changes
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT

_DISTANCES = (1.0, 2.0, 4.0, 8.0)
_KINDS = ("extraction", "time", "update")
_BLOCKS = 32


@dataclass(frozen=True)
class World:
    """Simulated systems, with a fixed difficulty for each fact. With `tied`, its answers share their luck."""

    seed: int
    systems: int
    facts: int
    tied: bool

    def night(self, rng: random.Random, fall: float = 0) -> list[Side]:
        """Draws one night. With `fall`, the first system loses that much accuracy, a whole fact at a time."""
        return [self._side(system, rng, fall if system == 0 else 0) for system in range(self.systems)]

    def _side(self, system: int, rng: random.Random, fall: float) -> Side:
        fixed = random.Random(f"{self.seed} {system}")
        skills = [fixed.betavariate(4, 0.7) for _ in range(self.facts)]
        blank = dict.fromkeys(("kind", "correct", "status", "scorer", "metrics", "loss", "tokens"))
        blank |= {"condition": "plain", "twin": None, "question": None}
        rows = []
        for fact, skill in enumerate(skills):
            luck, lost = rng.random(), rng.random() < fall * self.facts / sum(skills)
            for distance, twin in product(_DISTANCES, (0, 1)):
                correct = not lost and (luck if self.tied else rng.random()) < skill
                row = {"track": "access", "kind": _KINDS[fact % len(_KINDS)], "distance": distance}
                row |= {"sample_id": f"{fact}/{distance}/{twin}", "cluster": str(fact), "correct": correct}
                rows.append(blank | row)
        for block in range(_BLOCKS):
            name, loss = str(block), fixed.gauss(3, 0.5) + rng.gauss(0, 0.1)
            row = {"track": "stability", "distance": _DISTANCES[block % len(_DISTANCES)], "sample_id": name}
            rows.append(blank | row | {"cluster": name, "loss": loss, "tokens": 64})
        job = {"model": "m", "budget": "b", "benchmark": "t", "variant": "", "system": str(system)}
        jobs = pl.DataFrame([job | {"status": "finished"}])
        return Side(jobs, pl.DataFrame(rows, infer_schema_length=None))


def compare_nights(world: World, rng: random.Random, min_effect: float, fall: float = 0) -> Changes:
    pairs = list(zip(world.night(rng), world.night(rng, fall), strict=True))
    return find_changes(("a", "b"), pairs, [], min_effect)


def false_alarms(systems: int, facts: int, tied: bool, nights: int, min_effect: float) -> int:
    rng = random.Random(1000)
    worlds = (World(seed, systems, facts, tied) for seed in range(nights))
    return sum(bool(compare_nights(world, rng, min_effect).regressions) for world in worlds)


def detections(systems: int, facts: int, tied: bool, nights: int) -> tuple[float, int] | None:
    """Returns the fall that an unchanged night calls detectable, and on how many nights it is detected."""
    rng, world = random.Random(1001), World(1001, systems, facts, tied)
    quiet = compare_nights(world, rng, MIN_EFFECT)
    claimed = next(row.detectable for row in quiet.rows if row.headline and row.metric == "accuracy")
    if claimed is None:
        return None
    found = (compare_nights(world, rng, MIN_EFFECT, claimed).regressions for _ in range(nights))
    return claimed, sum(any((row.system, row.track) == ("0", "access") for row in rows) for rows in found)


def _share(count: int, nights: int) -> str:
    band = binomtest(count, nights).proportion_ci()
    return f"{count / nights:.1%} [{100 * band.low:.1f}, {100 * band.high:.1f}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=1000)
    nights = parser.parse_args().nights
    for systems, facts, tied in ((1, 48, False), (4, 12, False), (4, 48, False), (4, 48, True)):
        alarms = [false_alarms(systems, facts, tied, nights, effect) for effect in (MIN_EFFECT, 0)]
        found = detections(systems, facts, tied, nights // 5)
        power = f"{100 * found[0]:.0f} points, found on {_share(found[1], nights // 5)}" if found else "none"
        print(
            f"{systems} systems, {facts} facts, {'tied' if tied else 'independent'} answers: false alarms "
            f"{_share(alarms[0], nights)}, or {_share(alarms[1], nights)} with no minimum effect; "
            f"detectable: {power}",
            flush=True,
        )


if __name__ == "__main__":
    main()
