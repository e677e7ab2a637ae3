"""Groups a run's comparable results and words their horizons, for the terminal and the nightly summary."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from memhorizon.analysis.results import Results
from memhorizon.analysis.tables import METRIC_NAMES, Table
from memhorizon.analysis.views.horizons import HEADLINE_METRIC
from memhorizon.analysis.views.ranking import MATCH, Row, system_text
from memhorizon.core.conditions import LOAD_PATTERN


@dataclass(frozen=True)
class ResultGroup:
    """The results that share a model, a budget and data."""

    title: str
    unit: str  # what follows a distance: "W", or "u" where the distance unit is not the window
    unit_tokens: int
    conditions: dict[str, list[str]]  # by track, both in the plan's order
    scores: pl.DataFrame
    horizons: pl.DataFrame
    costs: pl.DataFrame
    capacities: list[Row]

    @property
    def tracks(self) -> list[str]:
        return list(self.conditions)

    def overall(self) -> dict[str, pl.DataFrame]:
        """Returns the scores over all distances, by track, for the tracks that have them."""
        rows = self.scores.filter(pl.col("distance").is_null())
        return {track: rows.filter(track=track) for track in self.tracks if track in rows["track"]}

    @property
    def has_horizons(self) -> bool:
        return bool(self.horizons.height and (self.scores["distance"].count() or not self.scores.height))

    def horizon_table(self) -> Table:
        """Returns each track's headline horizon by system, or where it has none, those of its conditions."""
        headline = pl.col("headline")
        fallback = ~headline.any().over("track") & (pl.col("metric") == "accuracy")
        shown = self.horizons.filter(headline | fallback).to_dicts()
        shown.sort(key=lambda row: self.tracks.index(row["track"]))
        cells = {(row["system"], _heading(row)): self._horizon_text(row) for row in shown}
        columns = list(dict.fromkeys(map(_heading, shown)))
        rows = [
            [system_text(entry), *(cells.get((entry["system"], column), "–") for column in columns)]
            for entry in self.costs.iter_rows(named=True)
        ]
        return Table(["system", *columns], rows)

    def condition_tables(self) -> Iterator[Table]:
        """Yields a track's horizons by condition, and its capacities, where the headline does not say all."""
        entries = self.costs.to_dicts()
        for track, conditions in self.conditions.items():
            own = self.horizons.filter(track=track, metric=HEADLINE_METRIC)
            cells = {(row["condition"], row["system"]): self._horizon_text(row) for row in own.to_dicts()}
            cells |= {("load", row["system"]): self._capacity_text(row) for row in self.capacities}
            names = [name for name in conditions if any((name, each["system"]) in cells for each in entries)]
            if "load" in names or (len(names) > 1 and own["headline"].any()):
                rows = [[name, *(cells.get((name, e["system"]), "–") for e in entries)] for name in names]
                yield Table([track, *map(system_text, entries)], rows)

    def _horizon_text(self, row: Row) -> str:
        if reason := _why_none(row):
            return reason
        band = _band(row)
        if row["horizon"] == 0:
            curve = self.scores.filter(system=row["system"], track=row["track"], condition=row["condition"])
            return f"< {min(curve['distance'].drop_nulls()):g}{self.unit} {band}"
        return f"{'≥ ' if row['status'] == 'at_least' else ''}{row['horizon']:g}{self.unit} {band}"

    def _capacity_text(self, row: Row) -> str:
        if reason := _why_none(row):
            return reason
        if row["capacity"] == 0:
            loads = self.scores.filter(system=row["system"])["condition"].str.extract(LOAD_PATTERN)
            return f"< {min(map(int, loads.drop_nulls()))} facts {_band(row)}"
        return f"{'≥ ' if row['status'] == 'at_least' else ''}{row['capacity']} facts {_band(row)}"

    @property
    def legend(self) -> str:
        return (
            f"1{self.unit} = {self.unit_tokens:,} tokens. Brackets hold 95% intervals; "
            "≥ means that no farther distance has a score."
        )


def result_groups(results: Results) -> Iterator[ResultGroup]:
    for key, jobs in results.jobs.group_by(MATCH, maintain_order=True):
        match = dict(zip(MATCH, key, strict=True))
        unit, window = jobs["distance_unit"][0], jobs["window"][0]
        frames = (frame.filter(**match) for frame in (results.scores, results.horizons, results.costs))
        by_track = jobs.group_by("track", maintain_order=True).agg(
            pl.col("condition").unique(maintain_order=True)
        )
        scores, horizons, costs = frames
        capacities = results.capacities.filter(**match).to_dicts() if results.capacities.height else []
        yield ResultGroup(
            title_of(match),
            "W" if unit == window else "u",
            unit,
            dict(by_track.rows()),
            scores,
            horizons,
            costs,
            capacities,
        )


def title_of(row: Row) -> str:
    """Names the benchmark, variant, model and budget that a row has."""
    return " · ".join(filter(None, map(row.get, ("benchmark", "variant", "model", "budget"))))


def _why_none(row: Row) -> str | None:
    if row["status"] == "not_measurable":
        return f"not measurable (ceiling {row['ceiling']:.1%})"
    return "missing" if row["status"] == "missing" else None


def _band(row: Row) -> str:
    return f"[{row['low']:g}, {'∞' if row['high'] is None else format(row['high'], 'g')}]"


def _heading(row: Row) -> str:
    condition = "" if row["headline"] and row["condition"] == "plain" else f", {row['condition']}"
    threshold = row["threshold"]
    bound = f"≤ {threshold:g}" if row["metric"] == "perplexity_ratio" else f"≥ {threshold * 100:g}%"
    return f"{row['track']}{condition}\n{METRIC_NAMES[row['metric']]} {bound}"
