"""The `verdicts` view: which system to pick, with a row for each run, model, budget and variant.

A system is picked if it alone is behind on no track, and is ahead on some. Behind and ahead are the paired
tests of the `pairs` view, and cost plays no part. A system that was measured on only a part of another's
tracks is not picked. A benchmark on which the scorer or the reader failed every system is left out.
`picks.py` replaces the verdict of a run that `pick` made.

    run, model, budget
    variant    a swept variant, or ""; a track that lacks it takes part with its nearest one
    system     the recommended system, or null if there is none
    unbeaten   the candidates that are behind on no track
    headline   the verdict in one sentence, such as "Pick retrieval."
    reasons    the sentences that support it
    tracks     the tracks in the scope: `benchmark`, `track`, `variant`, `name`, `is_text` (lower is better),
               `headline` (has a main score), `unit` (of distance) and `ranking` (ranked systems, best first)
"""

from collections.abc import Iterable, Sequence
from itertools import product
from operator import itemgetter
from typing import Any, NamedTuple

import polars as pl

from memhorizon.analysis.views.ranking import MIXED_SCORERS, NO_CALLS, SCOPE, UNSCORED, Row, Views, reasons_of
from memhorizon.analysis.views.scopes import BENCHMARK_NAMES, Track, scopes

_NAMES = pl.List(pl.String)
_TRACK: dict[str, Any] = dict.fromkeys(("benchmark", "track", "variant", "name", "unit"), pl.String)
_TRACK |= {"is_text": pl.Boolean, "headline": pl.Boolean, "ranking": _NAMES}
_SCHEMA: dict[str, Any] = dict.fromkeys((*SCOPE, "variant", "system"), pl.String)
_SCHEMA |= {"unbeaten": _NAMES, "headline": pl.String, "reasons": pl.String}
_SCHEMA |= {"tracks": pl.List(pl.Struct(_TRACK))}
_ACCURACIES = ("accuracy", "twin_accuracy")
_POINT = itemgetter("condition", "metric", "distance")
_TESTED = "on any measure’s main score over all distances."
_NOT_MEMORY = {
    UNSCORED: "the scorer gave no verdict on too many answers",
    NO_CALLS: "the model makes next to no tool calls",
    MIXED_SCORERS: "the answers had different scorers",
}


class Verdict(NamedTuple):
    headline: str
    reasons: list[str]
    unbeaten: Sequence[str] = ()
    system: str | None = None


def verdicts(jobs: pl.DataFrame, views: Views) -> pl.DataFrame:
    rows = []
    for key, tracks, entries in scopes(jobs, views):
        verdict = _verdict([track for track in tracks if track.ranking], entries)
        row = key | verdict._asdict() | {"reasons": " ".join(verdict.reasons)}
        row["tracks"] = [{field: getattr(track, field) for field in _TRACK} for track in tracks]
        rows.append(row)
    return pl.DataFrame(rows, _SCHEMA)


def _verdict(tracks: list[Track], entries: list[Row]) -> Verdict:
    entries = [entry for entry in entries if entry["role"] == "system"]
    unmeasured = _unmeasured(entries)
    flags: dict[str, list[str]] = {}
    for entry in entries:
        excused = unmeasured.get(entry["benchmark"], set())
        flags.setdefault(entry["system"], []).extend(
            flag for flag in reasons_of(entry) if flag not in excused
        )
    if unmeasured and not tracks:
        verdict = Verdict("No system can be ranked.", [])
    else:
        verdict = _recommend(tracks, [system for system in flags if not flags[system]])
    if unranked := [f"{system} [{', '.join(dict.fromkeys(own))}]" for system, own in flags.items() if own]:
        verdict.reasons.append(f"Left out of the choice: {join_names(unranked)}.")
    causes = [(BENCHMARK_NAMES.get(name, name), min(shared)) for name, shared in unmeasured.items()]
    causes += [(system, UNSCORED) for system, own in flags.items() if UNSCORED in own]
    for name, flag in causes:
        verdict.reasons.append(f"{name} is left out through no fault of memory: {_NOT_MEMORY[flag]}.")
    return verdict


def _unmeasured(entries: list[Row]) -> dict[str, set[str]]:
    """Returns, by benchmark, any reasons besides memory for which none of its complete results is ranked."""
    shared: dict[str, set[str]] = {}
    for entry in (entry for entry in entries if entry["complete"]):
        shared.setdefault(entry["benchmark"], set(_NOT_MEMORY)).intersection_update(reasons_of(entry))
    return {benchmark: flags for benchmark, flags in shared.items() if flags}


def _recommend(tracks: list[Track], ranked: list[str]) -> Verdict:
    systems = [system for system in ranked if any(system in track.ranking for track in tracks)]
    if not systems:
        no_scores = "A ranking needs accuracies on plain or paraphrase, or a whole reference for perplexity."
        none_ranked = "Each is over budget, lacks too many scores, or is a reference or a control."
        return Verdict("No system can be ranked.", [no_scores if ranked else none_ranked])
    if len(systems) == 1:
        headline = f"{systems[0]} is the only system that can be ranked."
        return Verdict(headline, ["This run cannot say that it is the best."], systems)

    skipped = {system: [t for t in tracks if system not in t.ranking] for system in systems}
    behind = {
        system: [t for t in tracks if system in t.ranking and "better" in _outcomes([t], systems, [system])]
        for system in systems
    }
    notes = [f"{s} is behind on {join_names(t.name for t in behind[s])}." for s in systems if behind[s]]
    notes += [
        f"{system} is not behind, but was not measured on {join_names(t.name for t in skipped[system])}."
        for system in systems
        if skipped[system] and not behind[system]
    ]
    # A system must not win by skipping the tracks on which it might lose.
    candidates = [s for s in systems if not any(set(other) < set(skipped[s]) for other in skipped.values())]
    unbeaten = [system for system in candidates if not behind[system]]
    if not unbeaten:
        return Verdict("No system is best at everything.", notes)
    verdict = _pick(tracks, unbeaten[0], systems) if len(unbeaten) == 1 else _tie(tracks, unbeaten, systems)
    return verdict._replace(reasons=verdict.reasons + notes, unbeaten=unbeaten)


def _pick(tracks: list[Track], system: str, systems: list[str]) -> Verdict:
    """Returns the verdict where one system is unbeaten."""
    exceptions = _exceptions(tracks, system, systems)
    reasons = [f"None of the others is detectably better {_TESTED}", *exceptions]
    if "better" not in _outcomes(tracks, [system], systems):
        return Verdict(f"{system} is not behind, and not shown to be ahead.", reasons)
    headline = f"{system} is best overall, but not everywhere." if exceptions else f"Pick {system}."
    return Verdict(headline, reasons, system=system)


def _tie(tracks: list[Track], unbeaten: list[str], systems: list[str]) -> Verdict:
    """Returns the verdict where several systems are unbeaten."""
    tied, outcomes = join_names(unbeaten), _outcomes(tracks, unbeaten, unbeaten)
    if not outcomes:
        return Verdict(f"{tied} share no measure, and cannot be compared.", [])
    exceptions = [line for system in unbeaten for line in _exceptions(tracks, system, systems)]
    reasons = [f"No lead is shown {_TESTED}", *exceptions]
    if "unconfirmed" in outcomes:
        return Verdict(f"The samples are too few to separate {tied}.", [*reasons, "Run more samples."])
    if exceptions:
        return Verdict(f"{tied} differ only in parts.", reasons)
    difference = "No difference that matters" if "slight" in outcomes else "No detectable difference"
    return Verdict(f"{difference} between {tied}.", [*reasons, "Choose by cost, or run more samples."])


def _outcomes(tracks: list[Track], systems: list[str], others: list[str]) -> set[str]:
    """Returns the outcomes of the paired tests of `systems` against `others`."""
    pairs = (track.pairs.get(key) for track in tracks for key in product(systems, others))
    return {pair["verdict"] for pair in pairs if pair}


def _exceptions(tracks: list[Track], system: str, systems: list[str]) -> list[str]:
    """Describes the first point, if any, at which another system's interval lies above that of `system`.

    The paired tests pool the main conditions' distances, so they can miss such a point.
    """
    for track in (track for track in tracks if not track.is_text):
        points: dict[tuple[str, str, float | None], list[Row]] = {}
        for row in track.scores:
            if row["metric"] in _ACCURACIES and row["low"] is not None and row["system"] in systems:
                points.setdefault(_POINT(row), []).append(row)
        for own in (row for row in track.scores if row["system"] == system and row["low"] is not None):
            if above := [row["system"] for row in points.get(_POINT(own), []) if row["low"] > own["high"]]:
                where = f"in a part of {track.name} ({_point_text(own, track)})"
                return [f"But {above[0]}’s interval lies wholly above {system}’s {where}."]
    return []


def _point_text(score: Row, track: Track) -> str:
    distance = "" if score["distance"] is None else f", at {score['distance']:g}{track.unit}"
    return f"{score['condition']}, {score['metric'].replace('_', ' ')}{distance}"


def join_names(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last
