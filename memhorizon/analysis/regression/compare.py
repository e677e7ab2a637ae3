"""Finds what two runs or two systems can be compared on, and refuses those that cannot."""

import json
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

import polars as pl

from memhorizon.analysis.regression.changes import GROUP, Changes, Side, find_changes
from memhorizon.analysis.results import Results, read_results
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT
from memhorizon.analysis.summary import title_of
from memhorizon.analysis.views.ranking import MAX_MISSING, SCORABLE
from memhorizon.backends.warehouse.read import Database, frame
from memhorizon.core.errors import InputError, require, unknown_name
from memhorizon.core.suite.options import format_value

_Sides = dict[tuple[str, ...], dict[str, Side]]  # by the columns of GROUP, and then by system


class NotComparableError(InputError):
    """The two runs or systems did not answer the same questions under the same conditions."""


def compare(
    db: Database, first: str, second: str, run: str | None = None, min_effect: float = MIN_EFFECT
) -> Changes:
    """Tests `second` against `first`, which name two runs, or else two systems of `run`."""
    runs = frame(db, "SELECT * FROM runs ORDER BY started DESC")
    require(runs.height, "no run is stored; start with `memhorizon run smoke`")
    if run is not None or not {first, second} & {*runs["run"], "latest", "baseline"}:
        results = read_results(db, _run_named(runs, run or "latest", None))
        if run is None and not {first, second} & set(results.jobs["system"]):
            raise unknown_name("run or system", first, [*runs["run"][:10], *results.jobs["system"].unique()])
        return _compare_systems(results, first, second, min_effect)
    other = second if first == "baseline" else first
    anchor = None if other == "baseline" else _run_named(runs, other, None)
    names = [_run_named(runs, name, anchor) for name in (first, second)]
    codes = runs.filter(pl.col("run").is_in(names))["code"].n_unique()
    notes = ["memhorizon or its libraries changed between the runs"] if codes > 1 else []
    before, after = (read_results(db, name) for name in names)
    try:
        return _compare_runs(before, after, min_effect, notes)
    except NotComparableError as error:
        if first != "baseline":
            raise
        remedy = f"To go on from the newer run, move the baseline: memhorizon baseline {after.run}"
        raise NotComparableError(f"{error}. {remedy}") from None


def baseline_of(runs: pl.DataFrame, suite: str) -> str | None:
    return next(iter(runs.filter("is_baseline", suite=suite)["run"]), None)


def _run_named(runs: pl.DataFrame, name: str, anchor: str | None) -> str:
    """Resolves `latest`, and `baseline`, which means that of the suite of the run `anchor`."""
    if name == "baseline":
        suite = (runs.filter(run=anchor) if anchor else runs)["suite"][0]
        if (baseline := baseline_of(runs, suite)) is None:
            raise InputError(f'the suite "{suite}" has no baseline; pin one with `memhorizon baseline RUN`')
        return baseline
    if name != "latest" and name not in runs["run"]:
        raise unknown_name("run", name, runs["run"][:20])
    return str(runs["run"][0]) if name == "latest" else name


def _compare_systems(results: Results, first: str, second: str, min_effect: float) -> Changes:
    known = set(results.jobs["system"])
    if unknown := [name for name in (first, second) if name not in known]:
        raise unknown_name(f"system of {results.run} named", unknown[0], known)
    groups = _sides(results).values()
    pairs = [(sides[first], sides[second]) for sides in groups if first in sides and second in sides]
    if not pairs:
        raise NotComparableError(f"{first} and {second} played no benchmark in common in {results.run}")
    if reasons := [reason for pair in pairs for reason in _scorer_differences(*pair)]:
        remedy = "Run the suite again to score them alike"
        raise NotComparableError(f"{first} and {second} are not comparable: the {reasons[0]}. {remedy}")
    notes = [f"both are from {results.run}"]
    for side in pairs[0]:
        if side.job["role"] == "reference":
            notes.append(f"{side.job['system']} is a reference, and is not held to the budget")
    return _with_unscored(find_changes((first, second), pairs, notes, min_effect), pairs)


def _compare_runs(before: Results, after: Results, min_effect: float, notes: list[str]) -> Changes:
    old, new = _sides(before), _sides(after)
    shared = [key for key in new if key in old]
    reasons = [] if shared else list(_group_differences(before.jobs, after.jobs))
    dropped = [_title(key) for key in old if key not in shared]
    notes = notes + [f"{_title(key)} is only in {after.run}" for key in new if key not in shared]
    pairs = []
    for key in shared:
        matched = _match_systems(old[key], new[key])
        dropped += [f"{system} on {key[2]}" for system in old[key] if system not in matched]
        notes += [f"{system} is only in {after.run}" for system in new[key] if system not in matched.values()]
        for was, now in matched.items():
            pair = old[key][was], new[key][now]
            reasons += [f"{key[2]}: {reason}" for reason in _differences(*pair)]
            revisions = [side.job["model_revision"][:12] for side in pair]
            if revisions[0] != revisions[1]:
                notes.append(f"{key[0]} went from revision {' to '.join(revisions)}")
            if pair[1].job["role"] != "control":  # a control is meant to do badly
                pairs.append(pair)
    if not pairs and not reasons:
        systems = (sorted(set(results.jobs["system"])) for results in (before, after))
        reasons = [_was_and_is("systems", *systems)]
    if reasons:
        listed = "; ".join(dict.fromkeys(reasons))
        raise NotComparableError(f"{before.run} and {after.run} are not comparable. {listed}")
    changes = find_changes(
        (before.run, after.run), pairs, list(dict.fromkeys(notes)), min_effect, by_question=True
    )
    changes = replace(changes, dropped=list(dict.fromkeys([*dropped, *changes.dropped])))
    return _with_reused(_with_unscored(changes, pairs), after)


def _with_unscored(changes: Changes, pairs: list[tuple[Side, Side]]) -> Changes:
    """Counts a side as unfinished if its scorer failed on so much of a track that the rest proves nothing."""
    notes = []
    for side in (side for pair in pairs for side in pair):
        shares = side.samples.filter(SCORABLE).group_by("track").agg((pl.col("status") == "unscored").mean())
        if (shares["status"] > MAX_MISSING).any():
            where = f"{side.job['system']} on {side.job['benchmark']} in {side.job['run']}"
            notes.append(
                f"the scorer gave no verdict on too many answers of {where}, through no fault of memory"
            )
    unfinished = changes.unfinished or bool(notes)
    return replace(changes, notes=[*changes.notes, *dict.fromkeys(notes)], unfinished=unfinished)


def _with_reused(changes: Changes, after: Results) -> Changes:
    """Marks the tests of tracks that `after` did not measure, where no change is no news."""
    key = (*GROUP, "system", "track")
    reused = set(after.jobs.filter(pl.col("reused").all().over(key)).select(key).rows())
    rows = [replace(row, reused=attrgetter(*key)(row) in reused) for row in changes.rows]
    note = f"{after.run} reused stored results; run the suite with --fresh to measure them again"
    notes = [note] if any(row.reused for row in rows) else []
    return replace(changes, rows=rows, notes=changes.notes + notes)


def _sides(results: Results) -> _Sides:
    sides: _Sides = {}
    columns = [*GROUP, "system"]
    samples = results.samples.partition_by(columns, as_dict=True)
    for key, jobs in results.jobs.group_by(columns, maintain_order=True):
        sides.setdefault(key[:-1], {})[key[-1]] = Side(jobs, samples.get(key, results.samples.clear()))
    return sides


def _match_systems(old: dict[str, Side], new: dict[str, Side]) -> dict[str, str]:
    """Maps old labels to new: by label, and then by bare name, so that options may change."""
    matched = {name: name for name in new if name in old}
    gone, added = old.keys() - new.keys(), new.keys() - old.keys()
    for name in gone:
        bare = name.partition("(")[0]
        was, now = ([label for label in side if label.partition("(")[0] == bare] for side in (gone, added))
        if len(was) == len(now) == 1:
            matched[name] = now[0]
    return dict(sorted(matched.items(), key=lambda pair: list(new).index(pair[1])))


def _group_differences(before: pl.DataFrame, after: pl.DataFrame) -> Iterator[str]:
    for column in GROUP:
        was, now = (sorted(set(jobs[column])) for jobs in (before, after))
        if was != now:
            yield _was_and_is(column, was, now)


def _differences(before: Side, after: Side) -> Iterator[str]:
    """Yields the reasons for which samples cannot be paired: other questions, or another scorer."""
    data = [set(side.jobs.select("track", "condition", "shard", "data").rows()) for side in (before, after)]
    tracks = {row[:2] for row in data[0]} & {row[:2] for row in data[1]}
    if not tracks or any(row[:2] in tracks for row in data[0] ^ data[1]):
        was, now = (
            json.loads(side.job["options"] or "{}") | {"distance_unit": side.job["distance_unit"]}
            for side in (before, after)
        )
        keys = [key for key in was | now if was.get(key) != now.get(key)]
        changed = [_was_and_is(key, was.get(key), now.get(key)) for key in keys]
        yield from changed or [
            "the questions differ, though the options do not: a data file, the tokenizer, the most sinks "
            "among the systems, or memhorizon's generator or text has changed"
        ]
    yield from _scorer_differences(before, after)


def _scorer_differences(before: Side, after: Side) -> Iterator[str]:
    was, now = (
        sorted(set(side.samples.drop_nulls("rule")["scorer"].drop_nulls())) for side in (before, after)
    )
    if was and now and len({*was, *now}) > 1:
        yield _was_and_is("scorer", was, now)


def _was_and_is(what: str, before: object, after: object) -> str:
    was, now = (
        value[0] if isinstance(value, list) and len(value) == 1 else value for value in (before, after)
    )
    return f"{what} was {format_value(was) or 'none'} and is {format_value(now) or 'none'}"


def _title(key: tuple[str, ...]) -> str:
    return title_of(dict(zip(GROUP, key, strict=True)))
