"""Splits runs into scopes: the tracks of one model, budget and variant, which get one verdict together."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl

from memhorizon.analysis.views.ranking import MATCH, SCOPE, Row, Views

BENCHMARK_NAMES = {
    "threeh": "ThreeH",
    "longmemeval": "LongMemEval",
    "toolargs": "Tool arguments",
    "logs": "Your logs",
    "beam": "BEAM",
    "factconsolidation": "FactConsolidation",
    "agent": "Agent tasks",
    "tau2": "τ²-bench",
    "temporal_order": "Temporal order",
    "continual_order": "Continual order",
    "symbolic": "Symbolic stream",
}
_TRACK = [*MATCH, "track"]


@dataclass(eq=False)
class Track:
    """The results of all systems on one variant of a track."""

    benchmark: str
    track: str
    variant: str
    unit: str  # follows a distance: "W", or "u" where the distance unit is not the window
    is_text: bool  # scored by perplexity, so lower is better
    headline: bool  # has a main score, or has no result yet
    ranking: list[str]  # the ranked systems that have a score, best first
    scores: list[Row]
    pairs: dict[tuple[str, str], Row]  # by system and other, over all distances
    benchmark_name: str
    name: str = ""


def scopes(jobs: pl.DataFrame, views: Views) -> Iterator[tuple[Row, list[Track], list[Row]]]:
    """Yields each scope's key columns, its tracks, and the flags of its systems on each benchmark."""
    tracks = _tracks(jobs, views)
    costs = views["costs"].rows_by_key(SCOPE, named=True)
    for key, scope_tracks in tracks.items():
        variants: dict[tuple[str, str], list[str]] = {}
        for track in scope_tracks:
            variants.setdefault((track.benchmark, track.track), []).append(track.variant)
        swept = [variant for options in variants.values() if len(options) > 1 for variant in options]
        for variant in dict.fromkeys(swept or [""]):
            nearest = {name: _nearest(options, variant) for name, options in variants.items()}
            chosen = [t for t in scope_tracks if t.variant == nearest[t.benchmark, t.track]]
            for track in chosen:
                track.name = _track_name(track, chosen)
            benchmarks = {(track.benchmark, track.variant) for track in chosen}
            entries = [row for row in costs[key] if (row["benchmark"], row["variant"]) in benchmarks]
            yield dict(zip(SCOPE, key, strict=True), variant=variant), chosen, entries


def _tracks(jobs: pl.DataFrame, views: Views) -> dict[tuple[str, ...], list[Track]]:
    """Returns the tracks of each run, model and budget, in the plan's order."""
    scores, totals, headlines, pairs = (
        rows.rows_by_key(_TRACK, named=True)
        for rows in (
            views["scores"].select(*_TRACK, "system", "condition", "metric", "distance", "low", "high"),
            views["totals"],
            views["horizons"].filter("headline"),
            views["pairs"].filter(pl.col("distance").is_null()),
        )
    )
    tracks: dict[tuple[str, ...], list[Track]] = {}
    for job in jobs.unique(_TRACK, keep="first", maintain_order=True).iter_rows(named=True):
        key = tuple(job[column] for column in _TRACK)
        is_text = job["track"] == "stability" or any("perplexity" in row["metric"] for row in scores[key])
        ranked = [row for row in totals[key] if row["ranked"] and row["value"] is not None]
        ranked.sort(key=lambda row: row["value"], reverse=not is_text)
        track = Track(
            **{column: job[column] for column in ("benchmark", "track", "variant")},
            unit="W" if job["distance_unit"] == job["window"] else "u",
            is_text=is_text,
            headline=bool(totals[key] or headlines[key] or not scores[key]),
            ranking=[row["system"] for row in ranked],
            scores=scores[key],
            pairs={(row["system"], row["other"]): row for row in pairs[key]},
            benchmark_name=_benchmark_name(job),
        )
        tracks.setdefault(key[: len(SCOPE)], []).append(track)
    return tracks


def _benchmark_name(job: Row) -> str:
    """`longmemeval` also reads LoCoMo's files and a user's own, whose scores are not LongMemEval's."""
    benchmark: str = job["benchmark"]
    if benchmark == "longmemeval" and (data := json.loads(job["options"] or "{}").get("data")):
        return f"Questions of {PurePath(data).name}"
    return BENCHMARK_NAMES.get(benchmark, benchmark)


def _nearest(variants: list[str], wanted: str) -> str:
    """Returns `wanted`, or else the variant that shares most settings with it, such as the seed."""
    settings = set(wanted.split(", "))
    return max(variants, key=lambda variant: (variant == wanted, len(settings & set(variant.split(", ")))))


def _track_name(track: Track, tracks: list[Track]) -> str:
    """Names a track, by its benchmark alone if that has no other main track."""
    name = track.track.replace("_", " ")
    if track.benchmark != "threeh":
        siblings = [other for other in tracks if other.benchmark == track.benchmark and other.headline]
        name = track.benchmark_name if siblings == [track] else f"{track.benchmark_name}: {name}"
    return name[:1].upper() + name[1:] + (f" ({track.variant})" if track.variant else "")
