"""Measures how often a night raises a false alarm, and how often it finds a real fall."""

import argparse
import random
from dataclasses import dataclass, replace
from itertools import product
from statistics import NormalDist, fmean

import polars as pl
from scipy.stats import binomtest

from memhorizon.analysis.regression.changes import Changes, find_changes
from memhorizon.analysis.regression.sides import Side
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT

_DISTANCES = (1.0, 2.0, 4.0, 8.0)
_KINDS = ("extraction", "time", "update")
_BLOCKS = 32
_LOGITS = 2.0  # the standard deviation of an answer's log-odds from night to night
_UNSET = ("kind", "correct", "status", "scorer", "metrics", "loss", "tokens", "twin", "question", "answer")
_BLANK = dict.fromkeys((*_UNSET, "options", "option_scores", "expected", "alternatives"))


@dataclass(frozen=True)
class World:
    """Simulated systems, with a fixed difficulty for each fact. With `tied`, its answers share their luck."""

    seed: int
    systems: int
    facts: int
    tied: bool
    logprobs: bool = False
    reserve: bool = False

    def pair(self, system: int, rng: random.Random, fall: float, draw: str = "") -> tuple[Side, Side]:
        """With `fall`, the first system loses that much accuracy on the second night, a fact at a time."""
        return self._side(system, rng, 0, draw), self._side(system, rng, fall * (system == 0), draw)

    def _side(self, system: int, rng: random.Random, fall: float, draw: str) -> Side:
        fixed = random.Random(f"{self.seed} {system} {draw}")
        skills = [min(fixed.betavariate(4, 0.7), 1 - 1e-9) for _ in range(self.facts)]
        rows, share_lost = [], fall / fmean(skills)
        for fact, skill in enumerate(skills):
            luck, lost, level = rng.gauss(), rng.random() < share_lost, NormalDist().inv_cdf(skill)
            for distance, twin in product(_DISTANCES, (0, 1)):
                lead = level + (luck if self.tied else rng.gauss())
                lead = -abs(lead - level) if lost else lead
                row = {"track": "access", "kind": _KINDS[fact % len(_KINDS)], "distance": distance}
                row |= {"sample_id": f"{draw}{fact}/{distance}/{twin}", "cluster": f"{draw}{fact}"}
                if self.logprobs:
                    row |= {"options": ["a", "b"], "expected": "a", "option_scores": [_LOGITS * lead, 0.0]}
                rows.append(_BLANK | row | {"condition": "plain", "correct": lead > 0})
        for block in range(0 if draw else _BLOCKS):
            name, loss = str(block), fixed.gauss(3, 0.5) + rng.gauss(0, 0.1)
            row = {"track": "stability", "distance": _DISTANCES[block % len(_DISTANCES)], "sample_id": name}
            rows.append(_BLANK | row | {"condition": "plain", "cluster": name, "loss": loss, "tokens": 64})
        job = {"model": "m", "budget": "b", "benchmark": "t", "variant": "", "system": str(system)}
        types = {"loss": pl.Float64, "tokens": pl.Int64}
        samples = pl.DataFrame(rows, schema_overrides=types, infer_schema_length=None)
        return Side(pl.DataFrame([job | {"status": "finished"}]), samples)


def compare_nights(
    world: World, rng: random.Random, min_effect: float, fall: float = 0
) -> tuple[Changes, int]:
    """Returns a night's comparison, and the number of systems that were asked the reserve."""
    pairs = [world.pair(system, rng, fall) for system in range(world.systems)]
    changes = find_changes(("a", "b"), pairs, [], min_effect)
    suspects = {int(row.system) for row in changes.rows if row.suspect and row.track == "access"}
    if not (world.reserve and suspects):
        return changes, 0
    for system in sorted(suspects):
        (before, after), more = pairs[system], world.pair(system, rng, fall, "reserve")
        pairs[system] = before.with_samples_of(more[0]), after.with_samples_of(more[1])
    return find_changes(("a", "b"), pairs, [], min_effect), len(suspects)


def false_alarms(world: World, nights: int, min_effect: float = MIN_EFFECT) -> tuple[int, float]:
    """Returns the unchanged nights with an alarm, and the share of systems that were asked the reserve."""
    rng, alarms, asked = random.Random(world.seed), 0, 0
    for night in range(nights):
        changes, suspects = compare_nights(replace(world, seed=world.seed + night), rng, min_effect)
        alarms, asked = alarms + bool(changes.regressions), asked + suspects
    return alarms, asked / nights / world.systems


def detections(world: World, nights: int, fall: float) -> int:
    rng, worlds = random.Random(world.seed + 1), (replace(world, seed=world.seed + n) for n in range(nights))
    found = (compare_nights(each, rng, MIN_EFFECT, fall)[0].regressions for each in worlds)
    return sum(any((row.system, row.track) == ("0", "access") for row in rows) for rows in found)


def claimed_fall(world: World) -> float | None:
    """Returns the fall that an unchanged night calls detectable."""
    quiet, _ = compare_nights(world, random.Random(world.seed), MIN_EFFECT)
    return next(row.detectable for row in quiet.rows if row.headline and row.metric == "accuracy")


def _share(count: int, nights: int) -> str:
    band = binomtest(count, nights).proportion_ci()
    return f"{count / nights:.1%} [{100 * band.low:.1f}, {100 * band.high:.1f}] of {nights}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=400, help="unchanged ones; half as many have a fall")
    parser.add_argument("--facts", type=int, default=200)
    parser.add_argument("--systems", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    hardest = World(args.seed, args.systems, args.facts, tied=True)
    worlds = {
        "independent answers": replace(hardest, tied=False),
        "tied answers": hardest,
        "tied, with log-probabilities": replace(hardest, logprobs=True),
        "tied, with the reserve": replace(hardest, reserve=True),
        "tied, with both": replace(hardest, logprobs=True, reserve=True),
    }
    for name, world in worlds.items():
        (alarms, asked), found = false_alarms(world, args.nights), detections(world, args.nights // 2, 0.1)
        print(
            f"{name}: a fall of 10 points is found on {_share(found, args.nights // 2)}; "
            f"false alarms on {_share(alarms, args.nights)}; extra samples on those nights {asked:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
