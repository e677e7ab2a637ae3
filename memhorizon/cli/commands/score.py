"""`memhorizon score`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from memhorizon.cli.files import write_jsonl
from memhorizon.cli.terminal import say, show_table
from memhorizon.core.errors import error_context, require
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.suite.endpoint import Endpoint
from memhorizon.core.suite.options import Component
from memhorizon.core.suite.schema import parse_judge
from memhorizon.core.suite.yaml_file import set_value
from memhorizon.tasks.benchmarks.chat.sampling import stratified_sample
from memhorizon.tasks.benchmarks.toolargs.hypotheses import NO_CALL, score_call
from memhorizon.tasks.benchmarks.toolargs.toolbox import read_offered_tools
from memhorizon.tasks.datasets.hypotheses import read_hypotheses
from memhorizon.tasks.datasets.io.documents import find_document
from memhorizon.tasks.datasets.io.hub import find_data
from memhorizon.tasks.datasets.questions import read_questions
from memhorizon.tasks.scoring.hypotheses import ScoredAnswer, false_passes, score_answers, tally, to_case
from memhorizon.tasks.scoring.judge.calibration import Calibration
from memhorizon.tasks.scoring.offline import RUBRIC_REASON, OfflineScorer
from memhorizon.tasks.scoring.scorer import open_judge

_QUESTIONS_TO_TEST_A_JUDGE = 100


def score(
    data: str,
    answers: str,
    out: Path,
    judge_options: Sequence[str],
    errata: str | None = None,
    tools: str | None = None,
) -> bool:
    """Scores a file of answers, and returns False if the judge failed to reply on any."""
    judge = parse_judge_options(judge_options) if judge_options else None
    data_path, answers_path = find_data(data), find_data(answers)
    errata_path = None if errata is None else find_data(errata)
    tools_path = None if tools is None else find_document(tools, Path())
    for path in filter(None, (data_path, answers_path, errata_path, tools_path)):
        require(not (out.exists() and out.samefile(path)), f"--out would overwrite {path}; name another file")
    questions, corrected, excluded, calls = read_questions(data_path, errata_path)
    require(calls or not tools, f"--tools: no question in {data_path} expects a tool call; remove it")
    require(questions or not judge, "--judge: calls are compared exactly, and need no judge; remove it")
    kinds = {question.id: question.kind for question in questions}
    call_ids = {each.question.id for each in calls}
    hypotheses = read_hypotheses(answers_path, {*kinds, *call_ids, *excluded}, call_ids)
    given = {row.question_id: row.hypothesis for row in hypotheses}
    offered = read_offered_tools(tools_path, Counter()) if tools_path else ()
    with error_context(str(data_path)):
        call_rows = [score_call(each, given.get(each.question.id), offered) for each in calls]
    write_jsonl(out, [], mode="a")  # so that a bad --out fails before anything is paid for
    golds = [to_case(question, "") for question in questions]
    with open_judge(judge, golds) if judge else nullcontext(OfflineScorer()) as scorer:
        rows = list(score_answers(questions, given, scorer))
        if calibration := getattr(scorer, "calibration", None):
            _refuse_constant_judge(calibration, rows)
        rows += call_rows
        write_jsonl(out, map(asdict, rows))
        tested = stratified_sample(kinds, _QUESTIONS_TO_TEST_A_JUDGE if judge else None, 0)
        passes = false_passes(questions, tested, scorer)

    _show_accuracy(rows, ", ".join(dict.fromkeys(row.scorer for row in rows)))
    _show_calls(call_rows)
    if errata_path:
        say(f"Errata: {len(corrected):,} corrected and {len(excluded):,} left out, of the data's questions.")
    _show_notes(rows)
    if calibration:
        say(f"Before it scored, the judge {calibration}.")
    for kind, passed in passes.items():
        say(f"Given {kind} as the answer, the scorer passes {sum(passed):,} of {len(passed):,}.")
    if scorer.spent is not None:
        say(f"Cost: {scorer.spent:.4g}")
    say(f"Verdicts: {out}")
    return not any(row.status in RETRYABLE for row in rows)


def _refuse_constant_judge(calibration: Calibration, rows: Sequence[ScoredAnswer]) -> None:
    """A file of one question gives a test so short that a judge which always says yes, or no, passes it."""
    unconfirmed = any(row.correct not in (None, row.offline_correct) for row in rows)
    require(
        not (unconfirmed and calibration.is_constant_with(row.correct for row in rows)),
        f"the judge gave every answer the same verdict, so nothing was scored. It {calibration}. "
        "Use a larger model, or no judge",
    )


def parse_judge_options(options: Sequence[str]) -> Component[Endpoint]:
    entry: dict[str, Any] = {}
    with error_context("--judge"):
        for key, equals, text in (option.partition("=") for option in options):
            require(key and equals, "expected KEY=VALUE, such as name=gpt-4o")
            set_value(entry, key.split("."), text)
        judge = parse_judge(entry)
        judge.build().check_key()
    return judge


def _show_accuracy(rows: Sequence[ScoredAnswer], scorer: str) -> None:
    kinds = sorted({row.question_type for row in rows})
    by_type = [(kind, tally([row for row in rows if row.question_type == kind])) for kind in kinds]
    abstentions = [row for row in rows if row.abstention]
    across_types = [("abstention, of any type", tally(abstentions))] if abstentions else []
    table = []
    for name, group in [*by_type, *across_types, ("overall", tally(rows))]:
        value, low, high = group.accuracy
        accuracy = "–" if value is None else f"{value:.1%} [{low:.1%}, {high:.1%}]"
        counts = group.right, group.n, group.missing, group.unscored
        table.append([name, accuracy, *(f"{count:,}" for count in counts)])
    show_table(["type", "accuracy", "right", "n", "missing", "unscored"], table)
    say(f"\nScorer: {scorer}. Brackets hold 95% intervals.")
    if shares := [group.accuracy.value for _, group in by_type if group.accuracy.value is not None]:
        say(f"The mean over {len(shares)} of {len(kinds)} types is {fmean(shares):.1%}.")


def _show_calls(rows: Sequence[ScoredAnswer]) -> None:
    if rows:
        calls, uncalled = tally(rows), sum(row.detail == NO_CALL for row in rows)
        say(
            f"{len(rows):,} questions expect a tool call: {calls.right:,} are right, "
            f"{uncalled:,} are answered without a call, and {calls.unscored:,} are not scored."
        )


def _show_notes(rows: Sequence[ScoredAnswer]) -> None:
    overall = tally(rows)
    if (histories := len({row.cluster for row in rows if row.counted})) < overall.n:
        say(
            f"Questions about one history are not independent, so the intervals rest on {histories:,} "
            f"{'history' if histories == 1 else 'histories'}, and not on {overall.n:,} questions."
        )
    if overall.missing and (answered := overall.n - overall.missing):
        say(
            f"{overall.missing:,} questions have no answer, and stay in n. "
            f"Of the {answered:,} that have one, {overall.right / answered:.1%} are right."
        )
    if overall.unscored:
        reason = next(row.detail or RUBRIC_REASON for row in rows if not row.counted)
        say(f"{overall.unscored:,} questions are not scored, and are not in n; the first because {reason}.")
    if both := [row for row in rows if None not in (row.correct, row.offline_correct)]:
        differing = [row.correct for row in both if row.correct != row.offline_correct]
        say(
            f"Of {len(both):,} answers that both could grade, the judge passes {differing.count(True):,} "
            f"that the offline scorer fails, and fails {differing.count(False):,} that it passes."
        )
    if f1s := [row.token_f1 for row in rows if row.token_f1 is not None]:
        say(f"Token F1 is {fmean(f1s):.3f} over {len(f1s):,} questions, with 0 for a missing answer.")
    if overall.n:
        say(f"Always abstaining would earn {fmean(row.abstention for row in rows if row.counted):.1%}.")
