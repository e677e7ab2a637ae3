"""Results in words, the same in the terminal and on the dashboard."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.scores import Row
from memhorizon.analysis.standing import MATCH

METRIC_NAMES = {
    "perplexity_ratio": "perplexity ratio",
    "accuracy": "accuracy",
    "twin_accuracy": "twin accuracy",
    "first_window_ratio": "perplexity ratio",
}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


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
            return f"< {min(curve['distance']):g}{self.unit} {band}"
        return f"{'≥ ' if row['status'] == 'at_least' else ''}{row['horizon']:g}{self.unit} {band}"

    @property
    def legend(self) -> str:
        return (
            f"1{self.unit} = {self.unit_tokens:,} tokens. Brackets hold 95% intervals; "
            "≥ means that the grid ended first."
        )


def comparisons(results: Results) -> Iterator[Comparison]:
    for key, jobs in results.jobs.group_by(MATCH, maintain_order=True):
        match = dict(zip(MATCH, key, strict=True))
        unit, window = jobs["distance_unit"][0], jobs["window"][0]
        title = " · ".join(
            filter(None, (match[name] for name in ("benchmark", "variant", "model", "budget")))
        )
        frames = (frame.filter(**match) for frame in (results.scores, results.horizons, results.costs))
        thresholds = jobs["accuracy_threshold"][0], jobs["ratio_threshold"][0]
        tracks = jobs["track"].unique(maintain_order=True).to_list()
        yield Comparison(title, "W" if unit == window else "u", unit, window, *thresholds, tracks, *frames)


def criterion(row: Row) -> str:
    bound = (
        f"≤ {row['threshold']:g}" if row["metric"] == "perplexity_ratio" else f"≥ {row['threshold'] * 100:g}%"
    )
    return f"{METRIC_NAMES[row['metric']]} {bound}"


def system_text(row: Row) -> str:
    """A system's name, with the reasons for which it is not ranked."""
    marks = (
        [row["role"]] * (row["role"] != "system")
        + ["over budget"] * row["over_budget"]
        + ["incomplete"] * (not row["complete"])
    )
    return f"{row['system']} [{', '.join(marks)}]" if marks else str(row["system"])


def problems(results: Results) -> list[str]:
    """A line for each job that failed or broke its budget, and one for those without a result."""
    lines = []
    for job in results.jobs.filter(pl.col("status").is_in(["failed", "over_budget"])).iter_rows(named=True):
        failed = job["status"] == "failed"
        reason = job["error"].strip().splitlines()[-1] if failed else job["breaches"]
        what = "failed" if failed else "is over budget"
        lines.append(f"{job['system']} {what} on {job['benchmark']}/{job['track']}: {reason}")
    if missing := results.jobs.filter(status="missing").height:
        lines.append(
            f"{missing} of {results.jobs.height} jobs have no result; run the suite again to finish them"
        )
    return list(dict.fromkeys(lines))
