"""Results in words, the same in the terminal and on the dashboard."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.shares import Row
from memhorizon.analysis.standing import MATCH
from memhorizon.analysis.tables import Table, system_text
from memhorizon.core.sample import RANKED, SOURCES_MISSING, UNANSWERED

METRIC_NAMES = {
    "perplexity_ratio": "perplexity ratio",
    "accuracy": "accuracy",
    "twin_accuracy": "twin accuracy",
    "first_window_ratio": "perplexity ratio",
}
_FREE = 0.9  # a recall that a random ranking reaches says little of a store


@dataclass(frozen=True)
class Comparison:
    """The results that share a model, a budget and data."""

    title: str
    unit: str  # what follows a distance: "W", or "u" where the distance unit is not the window
    unit_tokens: int
    window: int
    accuracy_threshold: float
    ratio_threshold: float
    tracks: list[str]  # in the plan's order
    scores: pl.DataFrame
    horizons: pl.DataFrame
    costs: pl.DataFrame
    samples: pl.DataFrame

    def overall(self) -> dict[str, pl.DataFrame]:
        """The scores over all distances together, by track, for the tracks that have them."""
        rows = self.scores.filter(pl.col("distance").is_null())
        return {track: rows.filter(track=track) for track in self.tracks if track in rows["track"]}

    @property
    def has_horizons(self) -> bool:
        return bool(self.horizons.height and (self.scores["distance"].count() or not self.scores.height))

    def horizon_table(self) -> Table:
        """The headline horizons, a row for each system."""
        shown = self.horizons.filter("headline")
        columns = sorted(shown.unique("track").to_dicts(), key=lambda row: self.tracks.index(row["track"]))
        cells = {(row["system"], row["track"]): self.horizon_text(row) for row in shown.iter_rows(named=True)}
        rows = [
            [system_text(entry), *(cells.get((entry["system"], column["track"]), "–") for column in columns)]
            for entry in self.costs.iter_rows(named=True)
        ]
        return Table(["system", *(f"{column['track']}\n{criterion(column)}" for column in columns)], rows)

    def horizon_text(self, row: Row) -> str:
        if row["status"] == "missing":
            return "missing"
        if row["status"] == "not_measurable":
            return f"not measurable (ceiling {row['ceiling']:.0%})"
        band = f"[{row['low']:g}, {'∞' if row['high'] is None else format(row['high'], 'g')}]"
        if row["horizon"] == 0:
            curve = self.scores.filter(system=row["system"], track=row["track"], condition=row["condition"])
            return f"< {min(curve['distance'].drop_nulls()):g}{self.unit} {band}"
        return f"{'≥ ' if row['status'] == 'at_least' else ''}{row['horizon']:g}{self.unit} {band}"

    @property
    def legend(self) -> str:
        return (
            f"1{self.unit} = {self.unit_tokens:,} tokens. Brackets hold 95% intervals; "
            "≥ means that no farther distance has a score."
        )


def comparisons(results: Results) -> Iterator[Comparison]:
    for key, jobs in results.jobs.group_by(MATCH, maintain_order=True):
        match = dict(zip(MATCH, key, strict=True))
        unit, window = jobs["distance_unit"][0], jobs["window"][0]
        title = " · ".join(
            filter(None, (match[name] for name in ("benchmark", "variant", "model", "budget")))
        )
        frames = (
            frame.filter(**match)
            for frame in (results.scores, results.horizons, results.costs, results.samples)
        )
        thresholds = jobs["accuracy_threshold"][0], jobs["ratio_threshold"][0]
        tracks = jobs["track"].unique(maintain_order=True).to_list()
        yield Comparison(title, "W" if unit == window else "u", unit, window, *thresholds, tracks, *frames)


def criterion(row: Row) -> str:
    bound = (
        f"≤ {row['threshold']:g}" if row["metric"] == "perplexity_ratio" else f"≥ {row['threshold'] * 100:g}%"
    )
    return f"{METRIC_NAMES[row['metric']]} {bound}"


def problems(results: Results) -> list[str]:
    """A line for each thing that a reader of the scores must know."""
    return list(
        dict.fromkeys(
            [
                *unsound_jobs(results.jobs, results.jobs.height),
                *_left_out(results.samples),
                *_suspect(results),
            ]
        )
    )


def unsound_jobs(jobs: pl.DataFrame, planned: int) -> Iterator[str]:
    verbs = {"failed": "failed", "incomplete": "is incomplete", "over_budget": "is over budget"}
    for job in jobs.filter(pl.col("status").is_in(list(verbs))).iter_rows(named=True):
        reason = job["breaches"] if job["status"] == "over_budget" else job["error"].strip()
        reason = reason.splitlines()[-1] if job["status"] == "failed" else " ".join(reason.split())
        yield f"{job['system']} {verbs[job['status']]} on {job['benchmark']}/{job['track']}: {reason}"
    if missing := jobs.filter(status="missing").height:
        yield f"{missing} of {planned} jobs have no result; run the suite again to finish them"


def _left_out(samples: pl.DataFrame) -> Iterator[str]:
    """These can differ between systems, which are then scored on different questions."""
    asked = samples.drop_nulls("status").filter(pl.col("scorer").ne_missing(RANKED))
    for (system, benchmark), rows in asked.group_by("system", "benchmark", maintain_order=True):
        for status in UNANSWERED:
            if count := rows.filter(status=status).height:
                share = f"{count:,} of {rows.height:,}"
                yield f"{system} on {benchmark}: {share} replies were {status}, and are not scored"


def _suspect(results: Results) -> Iterator[str]:
    for (benchmark,), rows in results.samples.group_by("benchmark", maintain_order=True):
        if count := rows.filter(kind=SOURCES_MISSING)["sample_id"].n_unique():
            share = f"{count:,} of {rows['sample_id'].n_unique():,}"
            yield f"{benchmark}: {share} tasks rest on turns that no history holds, and count all the same"
    reading = results.jobs.filter(pl.col("read_seconds").list.len() > 0)
    totals = reading.group_by("system", "benchmark", maintain_order=True).agg(
        pl.col("reads_with_notes").sum()
    )
    for system, benchmark, _ in totals.filter(reads_with_notes=0).rows():
        yield f"{system} returned no note for any question of {benchmark}; check that it stores anything"
    free = results.scores.filter(
        pl.col("metric").str.starts_with("recall_all@"), pl.col("chance") > _FREE, condition="plain"
    )
    for (track,), rows in free.group_by("track", maintain_order=True):
        least = min(int(metric.partition("@")[2]) for metric in rows["metric"])
        yield f"{track}: from k = {least}, the histories are so short that any ranking recalls nearly all"
