"""Holds a run's samples to its suite's floors, and to the questions that must pass."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from memhorizon.analysis.views.ranking import IS_RESERVE, MATCH
from memhorizon.core.conditions import MAIN
from memhorizon.core.sample import NO_ANSWER, RETRIEVAL_SCORER
from memhorizon.core.suite.gate import Floor, Gate, MustPass, Rule

_SYSTEM = pl.col("system")


@dataclass(frozen=True)
class Check:
    """One rule of the gate, on one system and track. A rule that applies to nothing has failed."""

    rule: str
    where: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.where}: {self.rule}, {'and' if self.passed else 'but'} {self.detail}"


def run_checks(gate: Gate, jobs: pl.DataFrame, samples: pl.DataFrame) -> list[Check]:
    if not (gate.floors or gate.must_pass):
        return []
    roles = jobs.select("job", "role")
    answers = samples.join(roles, on="job", maintain_order="left").filter(
        ~IS_RESERVE,
        pl.col("tokens").is_null(),
        pl.col("scorer").ne_missing(RETRIEVAL_SCORER),
        pl.col("status").ne_missing("skipped"),
    )
    swept = [name for name in ("model", "budget") if jobs[name].n_unique() > 1]
    place = pl.concat_str(pl.col("variant").replace("", None), *swept, separator=" · ", ignore_nulls=True)
    where = pl.format("{} on {}/{} {}", _SYSTEM, "benchmark", "track", place).str.strip_chars_end()
    correct = pl.when(pl.col("status").is_in(NO_ANSWER)).then(False).otherwise("correct")
    answers = answers.with_columns(where=where, correct=correct)
    floors = (check for floor in gate.floors for check in _floor(floor, answers))
    return [*floors, *(check for rule in gate.must_pass for check in _must_pass(rule, answers))]


def _floor(floor: Floor, answers: pl.DataFrame) -> Iterator[Check]:
    condition = pl.col("condition").is_in(MAIN)
    if floor.condition:
        condition = (pl.col("condition") == floor.condition) | (pl.col("kind") == floor.condition)
    where = f" on {floor.condition}" if floor.condition else ""
    rule = f"accuracy{where}{_at(floor)} must reach {floor.accuracy:.1%}"
    groups = _groups(floor, answers.filter(condition))
    for group in groups:
        scored = group["correct"].drop_nulls()
        right = int(scored.sum())
        passed = len(scored) > 0 and right / len(scored) >= floor.accuracy - 1e-12
        detail = f"it is {right / len(scored):.1%} ({right:,} of {len(scored):,})" if len(scored) else ""
        yield Check(rule, group["where"][0], passed, detail or "no answer has a score")
    if not groups:
        yield Check(rule, floor.system or "gate", False, "the run has no such answers")


def _must_pass(rule: MustPass, answers: pl.DataFrame) -> Iterator[Check]:
    sample_id, text = pl.col("sample_id"), f'"{rule.question}"{_at(rule)} must pass'
    is_named = (sample_id == rule.question) | sample_id.str.starts_with(f"{rule.question}/")
    groups = _groups(rule, answers.filter(is_named | (pl.col("question").str.strip_chars() == rule.question)))
    for group in groups:
        missed = group.filter(pl.col("correct").ne_missing(True))
        detail = f"{missed.height:,} of its {group.height:,} answers were not right"
        yield Check(text, group["where"][0], missed.is_empty(), detail if missed.height else "it did")
    if not groups:
        yield Check(text, rule.system or "gate", False, "the run has no question with that id or text")


def _groups(rule: Rule, answers: pl.DataFrame) -> list[pl.DataFrame]:
    """Returns the answers that a rule covers, for each system and track."""
    is_covered = pl.col("role") == "system"
    if rule.system:
        is_covered = (rule.system == _SYSTEM) | _SYSTEM.str.starts_with(f"{rule.system}(")
    filters = {name: value for name in ("benchmark", "track", "distance") if (value := getattr(rule, name))}
    return answers.filter(is_covered, **filters).partition_by(*MATCH, "system", "track")


def _at(rule: Rule) -> str:
    return f" at distance {rule.distance:g}" if rule.distance else ""
