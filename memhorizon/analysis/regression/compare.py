"""Pairs the results of two runs, or of two systems, and refuses those that are not comparable."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import polars as pl

from memhorizon.analysis.regression.changes import Changes, find_changes
from memhorizon.analysis.regression.cost_changes import cost_changes
from memhorizon.analysis.regression.reserve import Key, baseline_reserves, extended_variant, reserves_of
from memhorizon.analysis.regression.sides import GROUP, Side, Sides, sides_of
from memhorizon.analysis.regression.sources import ALIASES, all_runs, find_run, is_elsewhere, run_named
from memhorizon.analysis.results import Results, read_results
from memhorizon.analysis.statistics.min_effect import MIN_EFFECT, check_min_effect
from memhorizon.analysis.summary import title_of
from memhorizon.analysis.views.ranking import IS_RESERVE, MAX_MISSING, SCORABLE
from memhorizon.backends import warehouse
from memhorizon.backends.warehouse.read import Database
from memhorizon.core.errors import InputError, require, unknown_name
from memhorizon.core.run.home import Home
from memhorizon.core.suite.gate import TOLERANCE
from memhorizon.core.suite.options import format_value

_Pairs = list[tuple[Side, Side]]


class NotComparableError(InputError):
    """The two runs or systems did not answer the same questions under the same conditions."""


def compare(
    first: str | Path | Results,
    second: str | Path | Results,
    home: str | Path | None = None,
    *,
    run: str | None = None,
    budgets: Sequence[str] = (),
    min_effect: float = MIN_EFFECT,
    tolerance: float | None = None,
) -> Changes:
    """Tests `second` against `first`: two runs, as for `open_run`, or else two systems of `run`.

    `budgets` names one for both sides, or one for each. Two runs of one budget each need none.
    """
    check_min_effect(min_effect)
    require(
        tolerance is None or 0 < tolerance <= 1, f"the tolerance is {tolerance}; give a share, such as 0.1"
    )
    require(len(budgets) <= 2, "give one budget for both sides, or one for each")
    place, given = (
        Home.find(home),
        [each if isinstance(each, Results) else str(each) for each in (first, second)],
    )
    names = [each for each in given if isinstance(each, str) and not is_elsewhere(each)]
    if len(names) == 2 and not (run and is_elsewhere(run)):
        with warehouse.reading(place) as db:
            changes = compare_in(db, names[0], names[1], run, min_effect, budgets)
    elif len(names) == 2 and run:
        changes = _compare_systems(find_run(run, place), names[0], names[1], min_effect, budgets)
    else:
        require(run is None, "a run is named only to compare two of its systems; remove it")
        after = given[1] if isinstance(given[1], Results) else find_run(given[1], place)
        before = given[0] if isinstance(given[0], Results) else find_run(given[0], place, after.suite)
        changes = compare_runs(before, after, min_effect, budgets)
    return replace(changes, tolerance=tolerance or changes.tolerance)


def compare_in(
    db: Database,
    first: str,
    second: str,
    run: str | None = None,
    min_effect: float = MIN_EFFECT,
    budgets: Sequence[str] | None = None,
) -> Changes:
    """Compares two runs or systems of one database. Without `budgets`, only equal budgets are paired."""
    runs = all_runs(db)
    if run is not None or not {first, second} & {*runs["run"], *ALIASES}:
        results = read_results(db, run_named(runs, run or "latest"))
        if run is None and not {first, second} & set(results.jobs["system"]):
            raise unknown_name("run or system", first, [*runs["run"][:10], *results.jobs["system"].unique()])
        return _compare_systems(results, first, second, min_effect, budgets or ())
    other = second if first == "baseline" else first
    suite = None if other == "baseline" else runs.filter(run=run_named(runs, other))["suite"][0]
    before, after = (read_results(db, run_named(runs, name, suite)) for name in (first, second))
    has_reserve = after.jobs.filter(IS_RESERVE).height
    reserves = baseline_reserves(db, before.run, after.run) if has_reserve else {}
    try:
        return compare_runs(before, after, min_effect, budgets, reserves)
    except NotComparableError as error:
        if first != "baseline":
            raise
        remedy = f"To go on from the newer run, move the baseline: memhorizon baseline {after.run}"
        raise NotComparableError(f"{error}. {remedy}") from None


def _compare_systems(
    results: Results, first: str, second: str, min_effect: float, budgets: Sequence[str]
) -> Changes:
    known = set(results.jobs["system"])
    if unknown := [name for name in (first, second) if name not in known]:
        raise unknown_name(f"system of {results.run} named", unknown[0], known)
    old, new, notes = _at_budgets(_main(sides_of(results)), _main(sides_of(results)), budgets)
    pairs = [
        (old[key][first], new[key][second]) for key in new if first in old.get(key, ()) and second in new[key]
    ]
    if not pairs:
        raise NotComparableError(f"{first} and {second} played no benchmark in common in {results.run}")
    if reasons := [reason for pair in pairs for reason in _scorer_differences(*pair)]:
        remedy = "Run the suite again to score them alike"
        raise NotComparableError(f"{first} and {second} are not comparable: the {reasons[0]}. {remedy}")
    notes.append(f"both are from {results.run}")
    if results.pick:
        notes.append("these tests do not allow for how `pick` stopped, so go by its own gaps")
    for side in pairs[0]:
        if side.job["role"] == "reference":
            notes.append(f"{side.job['system']} is a reference, and is not held to the budget")
    changes = _with_unscored(find_changes((first, second), pairs, notes, min_effect), pairs)
    return replace(changes, tolerance=results.gate.tolerance or TOLERANCE)


def compare_runs(
    before: Results,
    after: Results,
    min_effect: float = MIN_EFFECT,
    budgets: Sequence[str] | None = None,
    reserves: Mapping[Key, Side] | None = None,
) -> Changes:
    """`reserves` are those of `before`, where other runs hold some of them."""
    all_old, all_new = sides_of(before), sides_of(after)
    old, new, notes = _main(all_old), _main(all_new), list[str]()
    if budgets is not None:
        old, new, notes = _at_budgets(old, new, budgets)
    if before.code != after.code:
        notes.append("memhorizon or its libraries changed between the runs")
    shared = [key for key in new if key in old]
    reasons = [] if shared else list(_group_differences(old, new))
    dropped = [_title(key) for key in old if key not in shared]
    notes += [f"{_title(key)} is only in {after.run}" for key in new if key not in shared]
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
    pooled = [_with_reserve(*pair, reserves or reserves_of(all_old), reserves_of(all_new)) for pair in pairs]
    if extended := [
        pair[1].job["system"] for pair, whole in zip(pairs, pooled, strict=True) if whole[1] is not pair[1]
    ]:
        notes.append(f"the reserve's questions count too, for {', '.join(dict.fromkeys(extended))}")
    names = before.run, after.run
    changes = find_changes(names, pooled, list(dict.fromkeys(notes)), min_effect, by_question=True)
    matched_costs = (pair for pair in pairs if pair[0].job["budget"] == pair[1].job["budget"])
    costs = [
        row
        for pair in matched_costs
        if pair[1].job["role"] == "system"
        for row in cost_changes(*pair, after.gate)
    ]
    changes = replace(
        changes,
        rows=changes.rows + costs,
        dropped=list(dict.fromkeys([*dropped, *changes.dropped])),
        unfinished=changes.unfinished or bool(dropped or changes.dropped),
        checks=after.checks,
        tolerance=after.gate.tolerance or TOLERANCE,
    )
    return _with_reused(_with_unscored(changes, pairs), after)


def _main(sides: Sides) -> Sides:
    return {key: systems for key, systems in sides.items() if extended_variant(key[3]) is None}


def _with_reserve(
    before: Side, after: Side, old: Mapping[Key, Side], new: Mapping[Key, Side]
) -> tuple[Side, Side]:
    """Adds the reserve's samples, if both sides have the same questions there."""
    keys = [tuple(side.job[column] for column in (*GROUP, "system")) for side in (before, after)]
    was, now = old.get(keys[0]) or old.get((*keys[0][:-1], keys[1][-1])), new.get(keys[1])
    if not (was and now and was.complete and now.complete) or any(_differences(was, now)):
        return before, after
    return before.with_samples_of(was), after.with_samples_of(now)


def _at_budgets(old: Sides, new: Sides, wanted: Sequence[str]) -> tuple[Sides, Sides, list[str]]:
    """Keeps one budget of each side, if asked or if each has only one, and files both under the second."""
    labels = [list(dict.fromkeys(key[1] for key in sides)) for sides in (old, new)]
    if wanted:
        first, second = _budget_named(wanted[0], labels[0]), _budget_named(wanted[-1], labels[1])
    elif len(labels[0]) == len(labels[1]) == 1:
        (first,), (second,) = labels
    else:
        return old, new, []
    old, new = (
        {(key[0], second, *key[2:]): systems for key, systems in sides.items() if key[1] == label}
        for sides, label in ((old, first), (new, second))
    )
    return old, new, [f"the budget was {first} and is {second}, so costs are not tested"] * (first != second)


def _budget_named(text: str, labels: list[str]) -> str:
    """Finds a budget by its label, or by some of its limits, such as W=256."""
    found = [text] if text in labels else [each for each in labels if set(text.split()) <= set(each.split())]
    if not found:
        raise unknown_name("budget", text, labels)
    require(len(found) == 1, f'"{text}" fits several budgets; choose from {"; ".join(found)}')
    return found[0]


def _with_unscored(changes: Changes, pairs: _Pairs) -> Changes:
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


def _group_differences(before: Sides, after: Sides) -> Iterator[str]:
    for index, column in enumerate(GROUP):
        was, now = (sorted({key[index] for key in sides}) for sides in (before, after))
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
