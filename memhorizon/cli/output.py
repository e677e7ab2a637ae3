"""Prints the results of `run` and `report`."""

from typing import TYPE_CHECKING

from memhorizon.cli.terminal import say, show_table
from memhorizon.core.run.home import Home

if TYPE_CHECKING:
    from memhorizon.analysis.results import Results
    from memhorizon.backends.tracking.pick import Pick


def show_results(results: "Results", home: Home) -> None:
    from memhorizon.analysis.official import official_labels
    from memhorizon.analysis.problems import problems
    from memhorizon.analysis.summary import result_groups, title_of
    from memhorizon.analysis.tables import agent_cost_table, networks_table, overall_note, overall_table

    if results.pick:
        show_pick(results.pick, home)
        return
    for group in result_groups(results):
        for track, scores in group.overall().items():
            say(f"\n{track.replace('_', ' ').capitalize()}: {group.title}\n")
            show_table(*overall_table(scores))
            say(f"\n{overall_note(scores)}")
        if group.has_horizons:
            say(f"\nHorizons: {group.title}\n")
            show_table(*group.horizon_table())
            say(f"\n{group.legend}")
        for by_condition in group.condition_tables():
            say()
            show_table(*by_condition)
        for column, make_table in (("tasks", agent_cost_table), ("parameters", networks_table)):
            if group.costs[column].count():
                say()
                show_table(*make_table(group.costs))
    for title, lines in official_labels(results):
        say(f"\nOfficial protocol: {title}\n")
        say("\n".join(lines))
    if warnings := problems(results):
        say("".join(f"\n! {warning}" for warning in warnings))
    for verdict in results.verdicts.iter_rows(named=True):
        say(f"\nVerdict: {title_of(verdict)}\n\n{verdict['headline']} {verdict['reasons']}")
    if results.checks:
        passed = len(results.checks) - len(results.failed_checks)
        say(
            "\n".join(
                [
                    f"\nGate: {passed} of {len(results.checks)} checks passed.",
                    *(f"! {check}" for check in results.failed_checks),
                ]
            )
        )
    say()
    costs = [results.costs[column] for column in ("cost", "aside_cost", "judge_cost")]
    if any(column.count() for column in costs):
        reused = ", with reused jobs" if results.jobs["reused"].any() else ""
        total = sum(column.sum() for column in costs)
        say(f"Cost:      {total:.4g} at the suite's prices, as if each system ran alone{reused}")
    say(f"Run:       {results.run}")
    say(f"Dashboard: {home.dashboard}")


def show_pick(decision: "Pick", home: Home) -> None:
    from memhorizon.analysis.pick.wording import candidate_table

    say(f"\nLimits: {decision.limits}.\n")
    show_table(*candidate_table(decision))
    say("\n".join(["", f"{decision.headline} {decision.reason}", *decision.details]))
    if decision.command:
        say(f"\nTo serve it, with the model's API as the upstream:\n  {decision.command}")
    say(f"\nRun:       {decision.run}\nDashboard: {home.dashboard}")
