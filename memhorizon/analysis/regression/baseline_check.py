"""Checks a nightly run against its baseline, and summarises the result in Markdown."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from memhorizon.analysis.problems import problems, unfinished_jobs
from memhorizon.analysis.regression.changes import Changes
from memhorizon.analysis.regression.compare import NotComparableError, compare_in
from memhorizon.analysis.regression.reports import escape, markdown_table
from memhorizon.analysis.regression.reserve import extended_variant, reserve_runs
from memhorizon.analysis.regression.sides import GROUP
from memhorizon.analysis.regression.sources import all_runs, baseline_of
from memhorizon.analysis.regression.wording import (
    change_table,
    conclusion,
    flip_table,
    inconclusive_line,
    regression_lines,
)
from memhorizon.analysis.results import Results
from memhorizon.analysis.summary import result_groups
from memhorizon.analysis.tables import overall_table
from memhorizon.backends import warehouse
from memhorizon.backends.webhooks import Notification
from memhorizon.core.run.home import Home
from memhorizon.core.run.job import JobInfo

QUIET_VERDICTS = ("baseline", "no_regression", "too_few_samples")
_MAX_FLIPS = 20


def check_against_baseline(
    home: Home, suite: str, results: Results, min_effect: float
) -> tuple[Notification, Changes | None]:
    """Returns the notification for a nightly run, and its changes if it could be compared."""
    changes, refusal = None, None
    with warehouse.reading(home) as db:
        baseline = baseline_of(all_runs(db), suite)
        baseline = None if baseline == results.run else baseline
        try:
            changes = compare_in(db, baseline, results.run, min_effect=min_effect) if baseline else None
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
    if results.failed_checks and not gaps:
        return outcome("gate_failed", "the suite's gate failed", list(map(str, results.failed_checks)))
    if changes and not gaps and changes.dropped:
        refusal = f"the baseline {baseline} has what tonight lacks: {'; '.join(changes.dropped)}"
    elif changes and not gaps and changes.outcome in ("incomplete", "not_comparable"):
        refusal = f"the baseline {baseline} lacks results that tonight's could be held against"
    if refusal:
        remedy = f"To go on from tonight, move the baseline: memhorizon baseline {results.run}"
        return outcome("not_comparable", "not comparable with its baseline", [refusal, remedy])
    if gaps:
        return outcome("failed", failed)
    if changes:
        return outcome(*_without_regression(changes))
    if results.scores.filter("patchy", role="system").height:  # later nights would have few samples to pair
        return outcome("failed", "too many replies have no score", problems(results))
    return outcome("baseline", "this night is the baseline")


def _without_regression(changes: Changes) -> tuple[str, str, list[str]]:
    lines = [inconclusive_line(row, changes) for row in changes.inconclusive]
    if any(row.suspect and abs(row.change or 0) >= changes.tolerance for row in changes.inconclusive):
        return "suspected", f"a fall against {changes.before}, on too few samples to confirm it", lines
    if lines:
        return "too_few_samples", f"too few samples to rule out a regression against {changes.before}", lines
    fall = changes.largest_fall or 0
    if fall > changes.tolerance:
        return "no_regression", f"no regression against {changes.before}, on too few samples to rely on", []
    return "no_regression", f"no regression larger than {100 * fall:.1f} points against {changes.before}", []


def reserve_filter(home: Home, suite: str, results: Results, min_effect: float) -> Callable[[JobInfo], bool]:
    """Chooses a night's reserve jobs: the suspects', and on a quiet night those that the baseline lacks."""
    news, changes = check_against_baseline(home, suite, results, min_effect)
    suspects = set()
    for row in changes.rows if changes else ():
        if row.suspect:
            suspects.add(tuple(getattr(row, column) for column in (*GROUP, "system")))
    with warehouse.reading(home) as db:
        stored = reserve_runs(db, news.baseline, results.run) if news.baseline else {}
    # A system whose options changed has another label than in the baseline.
    renamed = {row.system: row.system_before for row in changes.rows} if changes else {}

    def is_wanted(job: JobInfo) -> bool:
        group = job.model, job.budget, job.benchmark, extended_variant(job.variant) or ""
        has_baseline = any((*group, name) in stored for name in (job.system, renamed.get(job.system, "")))
        if has_baseline:
            return (*group, job.system) in suspects
        is_compared = job.role != "control" and (changes is None or job.system in renamed)
        return is_compared and news.verdict in QUIET_VERDICTS and (*group, job.system) not in suspects

    return is_wanted


def markdown_summary(
    news: Notification, changes: Changes | None = None, results: Results | None = None
) -> str:
    """Returns a nightly run's report as Markdown, for Prefect's UI."""
    parts = [f"# {escape(news.subject)}", " · ".join(f"[{name}]({url})" for name, url in news.links.items())]
    lines = dict.fromkeys([*news.lines, *(problems(results) if results else ())])
    parts.append("\n".join(f"- {escape(line)}" for line in lines))
    if changes:
        parts += [markdown_table(change_table(changes)), *map(escape, conclusion(changes))]
        if flips := flip_table(changes, _MAX_FLIPS):
            parts += ["## Answers that are now wrong", markdown_table(flips)]
    for group in result_groups(results) if results else ():
        parts.append(f"## {escape(group.title)}")
        parts += [markdown_table(overall_table(scores)) for scores in group.overall().values()]
        if group.has_horizons:
            parts += [markdown_table(group.horizon_table()), escape(group.legend)]
    return "\n\n".join(filter(None, parts))
