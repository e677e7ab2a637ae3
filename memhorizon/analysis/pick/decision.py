"""Turns the state of a pick into its decision, with a row for each candidate."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import polars as pl

from memhorizon.analysis.pick import wording
from memhorizon.analysis.pick.selection import Selection, accuracy_of
from memhorizon.analysis.pick.standing import Standing
from memhorizon.analysis.statistics.sequential import Differences
from memhorizon.backends.tracking.pick import Candidate, Outcome, Pick, RoundScore, Score, Status, Stop


@dataclass(frozen=True)
class Setting:
    """What the decision says of the suite."""

    limits: str
    summaries: Mapping[str, str] = field(default_factory=dict)  # what each candidate does
    commands: Mapping[str, str] = field(default_factory=dict)  # by candidate, where the proxy can serve it
    without_command: Mapping[str, str] = field(default_factory=dict)  # why it cannot
    notes: tuple[str, ...] = ()


def decide(
    selection: Selection,
    setting: Setting,
    stop: Stop | None = None,
    confirmation: Selection | None = None,
    *,
    is_final: bool = True,
) -> Pick:
    """`confirmation` has one more round than `selection`, and plays no part in the choice."""
    standing, outcome = selection.standing, _outcome(selection, is_final=is_final)
    choice = standing.choice if standing and outcome not in ("weak_reader", "no_candidate") else None
    candidates = sorted(_candidates(selection, choice), key=_rank)
    pick = Pick(
        run=selection.results.run,
        outcome=outcome,
        pick=choice if is_final else None,
        headline="",
        reason="",
        details=[],
        limits=setting.limits,
        margin=selection.goal.margin,
        stopped_by=stop,
        ceiling=selection.ceiling,
        candidates=candidates,
        rounds=list(_round_scores(selection)),
    )
    if standing and choice and is_final:
        fresh = (confirmation or selection).answers.filter(pl.col("round") > selection.rounds, system=choice)
        pick = replace(pick, confirmed=accuracy_of(fresh), command=setting.commands.get(choice))
        pick = _with_runner_up(pick, selection, choice)
        if outcome == "too_few_samples" and (growth := standing.growth_to_settle()):
            pick = replace(pick, questions_to_settle=math.ceil((growth - 1) * candidates[0].questions))
    pick = wording.with_words(pick, selection, (confirmation or selection).answers)
    more = [*setting.notes, *filter(None, [setting.without_command.get(pick.pick or "")])]
    summary = [text] if (text := setting.summaries.get(pick.pick or "")) else []
    return replace(pick, details=summary + pick.details + more)


def _outcome(selection: Selection, *, is_final: bool) -> Outcome:
    if not is_final:
        return "running"
    if not selection.rounds:
        return "too_few_samples"
    if selection.has_weak_reader:
        return "weak_reader"
    if selection.standing is None:
        return "no_candidate"
    if not selection.standing.is_settled:
        return "too_few_samples"
    return "rival_failed" if selection.unrefuted_failures else "settled"


def _candidates(selection: Selection, choice: str | None) -> Iterator[Candidate]:
    for name in selection.names:
        answers, (status, why) = selection.answers.filter(system=name), _status(selection, name, choice)
        score, gap = accuracy_of(answers), dict[str, Any]()
        if selection.standing and choice and name != choice:
            differences = Differences.between(selection.scores[name], selection.scores[choice])
            if differences.mean is not None:
                low, high = differences.interval(selection.standing.alpha)
                gap = {"gap": differences.mean, "low": low, "high": high}
        yield Candidate(
            system=name,
            status=status,
            why=why,
            last_round=max(answers["round"], default=0),
            questions=answers.height,
            accuracy=score.value if score else None,
            **gap,
            **asdict(selection.usages[name]),
        )


def _status(selection: Selection, name: str, choice: str | None) -> tuple[Status, str]:
    standing = selection.standing
    if not selection.rounds:
        return "undecided", "no round has ended"
    if name in selection.out:
        return selection.out[name]
    earlier = [] if name == choice else [choice, *selection.names[: selection.names.index(name)]]
    if same := [other for other in earlier if other and selection.did_the_same(name, other)]:
        return "same", f"it gave the same notes and answers as {same[0]}"
    if not (standing and choice):
        return "undecided", "the reader is too weak to tell"
    if name == choice:
        return "picked", ""
    if winner := standing.beaten_by.get(name):
        return "behind", f"it is surely behind {winner}"
    return _survivor_status(standing, name, choice)


def _survivor_status(standing: Standing, name: str, choice: str) -> tuple[Status, str]:
    margin = wording.points(standing.margin)
    if not standing.gaps[choice, name].exceeds(-standing.margin, standing.alpha):
        return "undecided", f"it may yet be {margin} better"
    if standing.cheapest([choice, name]) == choice:
        return "no_better", f"it is not {margin} better, and is no cheaper"
    if standing.is_probably_behind(name):
        return "no_better", "it is cheaper, but probably behind"
    return "undecided", f"it is cheaper, but may be {margin} behind"


def _rank(candidate: Candidate) -> tuple[int, float]:
    order = {"picked": 0, "undecided": 1, "no_better": 1, "behind": 2, "same": 3}.get(candidate.status, 4)
    return order, -(candidate.gap if candidate.gap is not None else candidate.accuracy or 0)


def _with_runner_up(pick: Pick, selection: Selection, choice: str) -> Pick:
    for rival in pick.candidates[1:]:
        if rival.status in ("undecided", "no_better", "behind") and rival.gap is not None:
            both = selection.answers.filter(pl.col("system").is_in([choice, rival.system]))
            paired = both.height - both.n_unique(["fact", "variant", "condition", "sample_id"])
            edges = {"low": -(rival.high or 0), "high": -(rival.low or 0)}
            return replace(
                pick, runner_up=rival.system, lead=Score(value=0 - rival.gap, questions=paired, **edges)
            )
    return pick


def _round_scores(selection: Selection) -> Iterator[RoundScore]:
    answers, asked = selection.answers.filter(pl.col("system").is_in(selection.names)), 0
    for number in range(1, selection.rounds + 1):
        players = answers.filter(round=number)["system"]
        asked += max(players.value_counts()["count"], default=0)
        for name in (name for name in selection.names if name in players):
            if score := accuracy_of(answers.filter(pl.col("round") <= number, system=name)):
                yield RoundScore(round=number, system=name, asked=asked, accuracy=score.value)
