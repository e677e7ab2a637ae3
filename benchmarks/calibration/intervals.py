"""Measures the coverage of the views' 95% intervals, when a fact's answers or a text's blocks are correlated.

Each trial is a run, stored and analysed like any other. True accuracies come from 400,000 facts of its world.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.signal import lfilter

from memhorizon.analysis.statistics.intervals import proportion
from memhorizon.analysis.views.build import derive_views
from memhorizon.backends import warehouse
from memhorizon.backends.tracking.records import StoredJob, StoredRun
from memhorizon.backends.warehouse import build as publishing
from memhorizon.core.meter import Meter
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import JobInfo, JobOutcome

_DISTANCES = np.array([1.0, 2.0, 4.0, 8.0])
# In standard deviations, by distance: from 95% right down to 31%. `same` is as good as `fading`.
_SKILLS = {"fading": (1.65, 0.9, 0.3, -0.5), "same": (1.65, 0.9, 0.3, -0.5), "steady": (1.0, 0.9, 0.8, 0.7)}
_THRESHOLD, _LOSS, _EXCESS_LOSS = 0.75, 3.0, 0.05
_BLOCK_TOKENS, _BLOCKS_PER_UNIT = 32, 8
_BUCKET_ENDS = np.array([1.0, 2.0, 4.0, *range(8, 65, 8)])
# The questions about each history of a file.
HISTORIES = {
    "one": [150],
    "two": [190, 20],
    "ten, like LoCoMo's": [199, 105, 193, 260, 242, 158, 190, 239, 196, 204],
    "ten unequal": [300, 100, 40, 20, 10, 10, 5, 5, 3, 2],
    "one among 50 single questions": [200] + [1] * 50,
}


@dataclass(frozen=True)
class World:
    facts: int
    fact_correlation: float  # between two answers about one fact, before they are cut into right and wrong

    def answers(self, rng: np.random.Generator, facts: int) -> dict[str, Any]:
        """Draws facts × distances × twins for each system. Half of a fact's difficulty is shared by all."""
        shared, found = rng.normal(size=(facts, 1, 1)), {}
        for system, skills in _SKILLS.items():
            difficulty = (shared + rng.normal(size=shared.shape)) * np.sqrt(self.fact_correlation / 2)
            luck = rng.normal(size=(facts, len(skills), 2)) * np.sqrt(1 - self.fact_correlation)
            found[system] = difficulty + luck < np.array(skills)[:, None]
        return found


@dataclass(frozen=True)
class Text:
    correlation: float  # between neighbouring blocks, of the text's loss and of a system's excess loss
    length: int = 16  # in distance units

    def losses(self, rng: np.random.Generator) -> dict[str, Any]:
        """Draws each system's blocks, whose variance does not depend on the correlation."""
        noise = rng.normal(size=(3, 64 + _BLOCKS_PER_UNIT * self.length)) * np.sqrt(1 - self.correlation**2)
        text, *excess = lfilter([1], [1, -self.correlation], noise)[:, 64:]
        reference = _LOSS + 0.5 * text
        fading, same = (reference + _EXCESS_LOSS + 0.1 * each for each in excess)
        return {"recompute": reference, "fading": fading, "same": same}


def _job(system: str, track: str, **columns: Any) -> StoredJob:
    names = dict.fromkeys(("job_key", "model", "model_revision", "budget", "benchmark", "variant"), "")
    about: dict[str, Any] = names | {"window": 256, "distance_unit": 256, "shard": 0, "role": "system"}
    about |= {"accuracy_threshold": _THRESHOLD, "ratio_threshold": 1.1, "condition": "plain"}
    rows = len(columns["cluster"])
    columns |= {"track": [track] * rows, "condition": ["plain"] * rows}
    columns |= {"cluster": columns["cluster"].astype(str), "sample_id": np.arange(rows).astype(str)}
    columns["distance_tokens"] = (256 * columns["distance"]).astype(int)
    info = JobInfo(system=system, track=track, **about)
    return StoredJob(info, None, JobOutcome("finished"), Meter(), pa.table(columns))


def _answer_jobs(world: World, rng: np.random.Generator) -> Iterator[StoredJob]:
    for system, right in world.answers(rng, world.facts).items():
        fact, distance, twin = (axis.ravel() for axis in np.indices(right.shape))
        columns = {"cluster": fact, "distance": _DISTANCES[distance], "twin": twin}
        yield _job(system, "access", correct=right.ravel(), **columns)


def _text_jobs(text: Text, rng: np.random.Generator) -> Iterator[StoredJob]:
    for system, loss in text.losses(rng).items():
        block, tokens = np.arange(len(loss)), np.full(len(loss), _BLOCK_TOKENS)
        ends = _BUCKET_ENDS[np.searchsorted(_BUCKET_ENDS, block / _BLOCKS_PER_UNIT, side="right")]
        yield _job(system, "stability", cluster=block, distance=ends, loss=loss, tokens=tokens)


def _views(trials: Iterable[Iterable[StoredJob]], *names: str) -> list[pl.DataFrame]:
    """Returns the rows of the system `fading` in these views."""
    runs = (StoredRun(str(n), "simulated", "", "finished", n, list(jobs)) for n, jobs in enumerate(trials))
    with tempfile.TemporaryDirectory() as folder, publishing.building(Home(Path(folder))) as db:
        publishing.load(db, runs)
        derive_views(db)
        return [warehouse.frame(db, f"FROM {name} WHERE system = 'fading'") for name in names]


def _covered(rows: pl.DataFrame, truth: Any, prefix: str = "") -> float:
    truth = pl.col("distance").replace_strict(_DISTANCES, truth) if np.ndim(truth) else float(truth)
    low, high = pl.col(f"{prefix}low"), pl.col(f"{prefix}high").fill_null(np.inf)
    return float(rows.select(((low <= truth) & (truth <= high)).fill_null(False).mean()).item())


def _without_verdict(pairs: pl.DataFrame) -> float:
    verdicts = pairs.filter(pl.col("distance").is_null(), other="same")["verdict"]
    return float(verdicts.is_in(["same", "unconfirmed"]).sum() / len(verdicts))


def coverage(world: World, trials: int, seed: int = 1000) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    many = world.answers(rng, 400_000)
    fading, steady = many["fading"], many["steady"]
    curve, twins = fading.mean(axis=(0, 2)), fading.all(axis=2).mean(axis=0)
    runs = (_answer_jobs(world, rng) for _ in range(trials))
    scores, horizons, totals, pairs = _views(runs, "scores", "horizons", "totals", "pairs")
    rivals = pairs.filter(pl.col("distance").is_null(), other="steady")
    return {
        "accuracy at a distance": _covered(scores.filter(metric="accuracy"), curve),
        "twin accuracy": _covered(scores.filter(metric="twin_accuracy"), twins),
        "accuracy over all distances": _covered(totals.filter(metric="accuracy"), fading.mean()),
        "horizon": _covered(horizons.filter(metric="accuracy"), _DISTANCES[curve >= _THRESHOLD].max()),
        "paired difference": _covered(rivals, fading.mean() - steady.mean()),
        "harm rate": _covered(rivals, 1 - fading[steady].mean(), "harm_"),
        "equal systems found equal": _without_verdict(pairs),
    }


def perplexity_coverage(text: Text, trials: int, seed: int = 1000) -> dict[str, tuple[float, float | None]]:
    """Returns the coverage of each kind of interval, and its mean half-width in nats."""
    rng = np.random.default_rng(seed)
    scores, totals, pairs = _views(
        (_text_jobs(text, rng) for _ in range(trials)), "scores", "totals", "pairs"
    )
    ratio, blocks = np.exp(_EXCESS_LOSS), pl.col("n") // _BLOCK_TOKENS
    truths = {"perplexity": np.exp(_LOSS + _EXCESS_LOSS), "perplexity_ratio": ratio, "first_window_ratio": 1}
    buckets = scores.filter((pl.col("metric") != "first_window_ratio") | (pl.col("distance") > 1))
    cases = {
        f"{metric}, {count} blocks": (buckets.filter(blocks == count, metric=metric), truth)
        for metric, truth in truths.items()
        for count in buckets.select(blocks.unique().sort()).to_series()
    }
    cases["worst_perplexity_ratio"] = scores.filter(metric="worst_perplexity_ratio"), ratio
    cases["total"] = totals, ratio
    gaps = pairs.filter(other="same").with_columns(pl.col("low", "high") + 1)
    cases["paired ratio in a bucket"] = gaps.filter(pl.col("distance").is_not_null()), 1
    cases["paired ratio over all"] = gaps.filter(pl.col("distance").is_null()), 1
    half = (pl.col("high") / pl.col("low")).log().mean() / 2
    found = {name: (_covered(rows, truth), rows.select(half).item()) for name, (rows, truth) in cases.items()}
    return found | {"equal systems found equal": (_without_verdict(pairs), None)}


def history_coverage(
    sizes: list[int], share: float, correlation: float, trials: int, seed: int = 1000
) -> tuple[float, float]:
    """Returns the coverage and mean half-width of an accuracy's interval, on beta-binomial histories."""
    rng, spread = np.random.default_rng(seed), 1 / correlation - 1
    shares = rng.beta(share * spread, (1 - share) * spread, (trials, len(sizes)))
    _, low, high = np.array([proportion(hits, sizes) for hits in rng.binomial(sizes, shares)]).T
    return float(np.mean((low <= share) & (share <= high))), float(np.mean(high - low) / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=3000)
    parser.add_argument("--only", choices=["accuracy", "histories", "perplexity"])
    parser.add_argument("--correlations", type=float, nargs="+", default=[0, 0.5, 0.8], help="of blocks")
    args = parser.parse_args()
    if args.only in (None, "accuracy"):
        for world in (World(12, 0.5), World(48, 0), World(48, 0.5), World(48, 1), World(200, 0.5)):
            found = coverage(world, args.trials, args.seed)
            print(f"{world}:", ", ".join(f"{name} {share:.1%}" for name, share in found.items()), flush=True)
    if args.only in (None, "histories"):
        for (name, sizes), alike in product(HISTORIES.items(), (0.02, 0.1, 0.5)):
            cases = [history_coverage(sizes, p, alike, args.trials, args.seed) for p in (0.5, 0.8, 0.95)]
            print(f"{name}, correlation {alike}: at least {min(cases)[0]:.1%}, ±{cases[0][1]:.1%} at 50%")
    if args.only in (None, "perplexity"):
        for text in map(Text, args.correlations):
            print(text)
            for name, (share, half) in perplexity_coverage(text, args.trials, args.seed).items():
                print(f"  {name}: {share:.1%}" + (f", ±{half:.3f}" if half else ""), flush=True)


if __name__ == "__main__":
    main()
