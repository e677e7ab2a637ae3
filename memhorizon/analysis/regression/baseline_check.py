"""Checks a nightly run against its baseline, and summarises the result in Markdown."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace

from memhorizon.analysis.problems import problems, unfinished_jobs
from memhorizon.analysis.regression.changes import Changes
from memhorizon.analysis.regression.compare import NotComparableError, baseline_of, compare
from memhorizon.analysis.regression.wording import change_table, conclusion, regression_lines
from memhorizon.analysis.results import Results
from memhorizon.analysis.summary import result_groups
from memhorizon.analysis.tables import Table, overall_table
from memhorizon.backends import warehouse
from memhorizon.backends.webhooks import Notification
from memhorizon.core.run.home import Home

PASSING_VERDICTS = ("baseline", "no_regression")


def check_against_baseline(
    home: Home, suite: str, results: Results, min_effect: float
) -> tuple[Notification, Changes | None]:
    """Returns the notification for a nightly run, and its changes if it could be compared."""
    changes, refusal = None, None
    with warehouse.reading(home) as db:
        baseline = baseline_of(warehouse.frame(db, "SELECT * FROM runs"), suite)
        baseline = None if baseline == results.run else baseline
        try:
            changes = compare(db, baseline, results.run, min_effect=min_effect) if baseline else None
        except NotComparableError as error:
            refusal = str(error)
    gaps, failures = results.unfinished.height, unfinished_jobs(results)
    failed = f"{gaps} of {results.jobs.height} jobs failed"

    def outcome(verdict: str, title: str, lines: Sequence[str] = ()) -> tuple[Notification, Changes | None]:
        regressions = [asdict(row) for row in changes.regressions] if changes else []
        news = Notification(suite, verdict, title, [*lines, *failures], results.run, baseline)
        return replace(news, regressions=regressions), changes

    if changes and changes.regressions:
        title = f"regression against {baseline}" + (f", and {failed}" if gaps else "")
        return outcome("regression", title, regression_lines(changes))
    if results.unscored:  # the judge is to be mended, and the baseline kept
        return outcome("failed", "the scorer gave no verdict on too many answers", problems(results))
    if changes and not gaps and (changes.unfinished or not changes.rows):
        refusal = f"the baseline {baseline} lacks results that tonight's could be held against"
    elif changes and not gaps and changes.dropped:
        refusal = f"the baseline {baseline} has what tonight lacks: {'; '.join(changes.dropped)}"
    if refusal:
        remedy = f"To go on from tonight, move the baseline: memhorizon baseline {results.run}"
        return outcome("not_comparable", "not comparable with its baseline", [refusal, remedy])
    if gaps:
        return outcome("failed", failed)
    if changes:
        has_power = any(row.detectable is not None for row in changes.rows if row.headline)
        caveat = "" if has_power else ", but the samples are too few to rely on that"
        return outcome("no_regression", f"no regression against {baseline}{caveat}")
    if results.scores.filter("patchy", role="system").height:  # later nights would have few samples to pair
        return outcome("failed", "too many replies have no score", problems(results))
    return outcome("baseline", "this night is the baseline")


def markdown_summary(
    news: Notification, changes: Changes | None = None, results: Results | None = None
) -> str:
    """Returns a nightly run's report as Markdown, for Prefect's UI."""
    parts = [f"# {_escape(news.subject)}", " · ".join(f"[{name}]({url})" for name, url in news.links.items())]
    lines = dict.fromkeys([*news.lines, *(problems(results) if results else ())])
    parts.append("\n".join(f"- {_escape(line)}" for line in lines))
    if changes:
        parts += [_table(change_table(changes)), *map(_escape, conclusion(changes))]
    for group in result_groups(results) if results else ():
        parts.append(f"## {_escape(group.title)}")
        parts += [_table(overall_table(scores)) for scores in group.overall().values()]
        if group.has_horizons:
            parts += [_table(group.horizon_table()), _escape(group.legend)]
    return "\n\n".join(filter(None, parts))


def _table(table: Table) -> str:
    lines = [[_escape_cell(cell) for cell in row] for row in (table.header, *table.rows)]
    lines.insert(1, ["---"] * len(table.header))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escape_cell(text: str) -> str:
    """Breaks up any markup, since Prefect's tables show an escaped character as its entity."""
    text = re.sub(r"<(?=\S)", "< ", " ".join(text.split())).replace("](", "] (").replace("://", ": //")
    return re.sub(r"[\\`*~]", " ", text).replace("|", "¦")


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#!&~$]", lambda match: f"&#{ord(match[0])};", " ".join(text.split()))
