"""Puts a comparison into words, the same in the terminal, in Prefect and in a notification."""

from memhorizon.analysis.regression.changes import Changes
from memhorizon.analysis.regression.cost_changes import BUDGET, COST_METRICS
from memhorizon.analysis.regression.sides import PERPLEXITY
from memhorizon.analysis.tables import Table
from memhorizon.backends.tracking.records import Change

_VERDICTS = {"same": "no change seen", "unconfirmed": "too few samples to confirm"}
_CELL_WIDTH = 80


def change_table(changes: Changes) -> Table:
    """Formats each track's headline test, and every other test that shows a change or leaves one open."""
    header = ["system", "on", "metric", "verdict", "n", "before", "after", "change", "p", "could detect"]
    inconclusive = changes.inconclusive
    rows = [
        [
            _system(row),
            where(row, changes),
            row.metric,
            "reused" if row.reused and not row.change else _VERDICTS.get(row.verdict, row.verdict),
            f"{row.n:,}" if row.n else "–",
            _value(row, row.before),
            _value(row, row.after),
            _change(row),
            "–" if row.p is None else f"{row.p:.2g}",
            "–" if row.p is None else _size(row, row.detectable),
        ]
        for row in changes.rows
        if row.headline
        or row.verdict in ("worse", "better")
        or row in inconclusive
        or (row.metric in COST_METRICS and row.verdict == "unconfirmed")
    ]
    return Table(header, rows)


def flip_table(changes: Changes, limit: int) -> Table | None:
    """Lists the first answers that were right and are wrong."""
    rows = [
        [
            flip.system,
            f"{flip.benchmark}/{flip.track}",
            flip.sample_id,
            *(_short(text) for text in (flip.question, flip.expected, flip.after)),
        ]
        for flip in changes.flipped[:limit]
        if not flip.correct
    ]
    return Table(["system", "on", "sample", "question", "expected", "answered"], rows) if rows else None


def regression_lines(changes: Changes) -> list[str]:
    """Describes each regression, the broadest first, since a fall in a track shows at its distances too."""
    rows = sorted(changes.regressions, key=lambda row: (not row.headline, row.distance is not None))
    return [*(describe(row, changes) for row in rows), *map(str, changes.failed_checks)]


def describe(row: Change, changes: Changes) -> str:
    if row.metric == BUDGET:
        return f"{_system(row)} is now {'within' if row.after else 'over'} budget on {where(row, changes)}"
    test = "" if row.p is None else f" (n = {row.n:,}, p = {row.p:.2g})"
    went = f"went from {_value(row, row.before)} to {_value(row, row.after)}"
    return f"{_system(row)} on {where(row, changes)}: {row.metric} {went}{test}"


def inconclusive_line(row: Change, changes: Changes) -> str:
    return f"{describe(row, changes)}, and may have fallen by up to {_size(row, row.largest_fall)}"


def conclusion(changes: Changes) -> list[str]:
    """Returns the notes and then the verdict, which is the last line."""
    tests = [row for row in changes.rows if row.p is not None]
    lines = [f"Note: {note}." for note in changes.notes]
    lines += [f"Not compared, since {changes.after} lacks it: {what}." for what in changes.dropped]
    if changes.unfinished:
        lines.append("Some jobs or verdicts are missing, so their samples were not compared.")
    if changes.flipped:
        won = sum(flip.correct for flip in changes.flipped)
        lines.append(f"Answers that flipped: {len(changes.flipped) - won:,} to wrong, and {won:,} to right.")
    if tests:
        lines.append(
            f"{len(tests):,} paired tests, corrected for their number. A fall counts from "
            f"{100 * changes.min_effect:g} points (percent, for perplexity). Brackets hold 95% intervals."
        )
        lines.append(_power_text([row for row in tests if row.headline]))
    lines += [f"Gate failed: {check}." for check in changes.failed_checks]
    return [*lines, verdict_line(changes)]


def verdict_line(changes: Changes) -> str:
    if count := len(changes.regressions):
        noun = "test" if count == 1 else "tests"
        return f"Regression: {changes.after} is worse than {changes.before} in {count:,} {noun}."
    if failed := changes.failed_checks:
        return f"{changes.after} fails {len(failed):,} of the gate's {len(changes.checks):,} checks."
    watched = [row for row in changes.rows if row.largest_fall is not None]
    if not watched:
        return "No samples could be paired."
    worst = max(changes.inconclusive or watched, key=lambda row: row.largest_fall or 0)
    size = _size(worst, worst.largest_fall)
    if changes.inconclusive:
        return (
            f"Too few samples to say: {inconclusive_line(worst, changes)}. "
            f"To settle it, add `detect: {changes.tolerance:g}` to the suite, and run both sides again."
        )
    among = " among the jobs that finished" * changes.unfinished
    if (worst.largest_fall or 0) > changes.tolerance:
        return (
            f"No regression was found{among}. Where the samples are few, no answer got worse, "
            f"though a fall of up to {size} on other questions could be missed."
        )
    return f"No regression larger than {size}{among}."


def _power_text(headlines: list[Change]) -> str:
    powered = [row for row in headlines if row.detectable is not None]
    if not powered:
        return "Smallest detectable effect: none at 80% power. Even a collapse could be missed; add samples."
    shares = [row for row in powered if row.metric != PERPLEXITY] or powered
    extremes = (pick(shares, key=lambda row: row.detectable or 0) for pick in (min, max))
    least, most = (_size(row, row.detectable) for row in extremes)
    text = f"Smallest detectable effect, at 80% power: {least if least == most else f'{least} to {most}'}."
    if underpowered := len(headlines) - len(powered):
        share = f"{underpowered} of {len(headlines)}"
        text += f" {share} tracks have too few samples, or too little to lose, for that."
    return text


def _system(row: Change) -> str:
    return row.system if row.system == row.system_before else f"{row.system_before} → {row.system}"


def where(row: Change, changes: Changes) -> str:
    condition = "" if row.condition == "plain" else row.condition
    place = "/".join(filter(None, (row.benchmark, row.track, condition)))
    swept = [
        key for key in ("model", "budget") if any(getattr(r, key) != getattr(row, key) for r in changes.rows)
    ]
    distance = "" if row.distance is None else f" at {row.distance:g}"
    return " · ".join(filter(None, (place + distance, row.variant, *(getattr(row, key) for key in swept))))


def _value(row: Change, value: float | None) -> str:
    if row.metric == BUDGET:
        return "yes" if value else "no"
    if row.metric in COST_METRICS and (value or 0) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}" if row.metric in (PERPLEXITY, *COST_METRICS) else f"{value:.1%}"


def _change(row: Change) -> str:
    if row.metric == BUDGET or row.change is None:
        return "–"
    band = "" if row.low is None or row.high is None else f" [{100 * row.low:+.1f}, {100 * row.high:+.1f}]"
    return f"{100 * row.change:+.1f}{'%' if row.metric in (PERPLEXITY, *COST_METRICS) else ''}{band}"


def _size(row: Change, fall: float | None) -> str:
    if fall is None:
        return "none"
    return f"{100 * fall:.1f}" + ("%" if row.metric == PERPLEXITY else " points")


def _short(text: str | None) -> str:
    text = " ".join((text or "–").split())
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 1] + "…"
