"""`memhorizon score --checkout`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

from memhorizon.analysis.tables import METRIC_NAMES
from memhorizon.cli.commands.score import parse_judge_options
from memhorizon.cli.files import write_jsonl
from memhorizon.cli.terminal import say, show_table
from memhorizon.core.errors import error_context, require
from memhorizon.core.sample import RETRYABLE
from memhorizon.core.suite.paths import find_path
from memhorizon.tasks.benchmarks.beam.protocol import BeamProtocol
from memhorizon.tasks.benchmarks.factconsolidation.protocol import FactConsolidationProtocol
from memhorizon.tasks.benchmarks.official.answer_file import (
    OfficialAnswer,
    mean_score,
    read_official_questions,
    score_officially,
)
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.benchmarks.official.locomo import LoCoMoProtocol
from memhorizon.tasks.benchmarks.official.longmemeval import LongMemEvalProtocol
from memhorizon.tasks.benchmarks.official.protocol import OfficialProtocol
from memhorizon.tasks.datasets.factconsolidation import is_factconsolidation
from memhorizon.tasks.datasets.formats import detect_format
from memhorizon.tasks.datasets.hypotheses import read_hypotheses
from memhorizon.tasks.datasets.io.hub import find_data
from memhorizon.tasks.scoring.official.scoring import judge_deviations
from memhorizon.tasks.scoring.scorer import open_judge

_LETTER = re.compile(r"[ab]|\([ab]\)", re.IGNORECASE)


def score_official(
    data: str, answers: str, out: Path, checkout: str, judge_options: Sequence[str], errata: str | None = None
) -> bool:
    """Scores a file of answers as its benchmark's script does. Returns False if the judge failed on any."""
    require(errata is None, "--errata is no part of an official protocol; remove it, or --checkout")
    judge = parse_judge_options(judge_options) if judge_options else None
    path, answers_path = find_path(data) or find_data(data), find_data(answers)
    protocol = _read_protocol(path, checkout)
    if protocol.judges:
        advice = f"add --judge name={protocol.judges[0]} --judge url=URL"
        require(judge, f"{protocol.name}'s protocol needs a judge; {advice}")
    else:
        require(not judge, f"{protocol.name}'s protocol has no judge; remove --judge")
    for each in (*protocol.files(path), answers_path):
        is_same = out.exists() and each.exists() and out.samefile(each)
        require(not is_same, f"--out would overwrite {each}; name another file")
    questions = read_official_questions(protocol, path)
    ids = {sample.sample_id for sample, _ in questions}
    given = {row.question_id: row.hypothesis for row in read_hypotheses(answers_path, ids)}
    title, deviations = protocol.standing(path, asks=False)
    write_jsonl(out, [], mode="a")  # so that a bad --out fails before anything is paid for
    with open_judge(judge) if judge else nullcontext() as scorer:
        rows = score_officially(protocol, questions, given, scorer)
    write_jsonl(out, (row._asdict() for row in rows))

    metric = METRIC_NAMES[protocol.metric]
    _show_scores(rows, metric)
    choices = [given.get(sample.sample_id) or "" for sample, asked in questions if asked.options]
    letters = sum(bool(_LETTER.fullmatch(answer.strip())) for answer in choices)
    deviations += [*judge_deviations(protocol, scorer.spec if scorer else None), *_gaps(rows, letters)]
    if deviations:
        say(f"The {metric} is not comparable with scores published for {title}: {'; '.join(deviations)}.")
    else:
        say(f"The scoring is that of scores published for {title}. How the answers were made is not checked.")
    if scorer and scorer.spent is not None:
        say(f"Cost: {scorer.spent:.4g}")
    say(f"Verdicts: {out}")
    return not any(row.status in RETRYABLE for row in rows)


def _read_protocol(path: Path, checkout: str) -> OfficialProtocol:
    """Returns the protocol of the benchmark whose data this is."""
    kind: type[BeamProtocol | FactConsolidationProtocol | LoCoMoProtocol | LongMemEvalProtocol]
    if path.is_dir():
        kind = BeamProtocol
    elif is_factconsolidation(path):
        kind = FactConsolidationProtocol
    else:
        name = detect_format(path)
        problem = f"{path} holds {name}, which has no official protocol; remove --checkout"
        require(name in ("longmemeval", "locomo"), problem)
        kind = LoCoMoProtocol if name == "locomo" else LongMemEvalProtocol
    with error_context("--checkout"):
        return kind.read(Checkout.find(checkout, kind.repository))


def _show_scores(rows: Sequence[OfficialAnswer], metric: str) -> None:
    kinds = sorted({row.question_type for row in rows})
    groups = {kind: [row for row in rows if row.question_type == kind] for kind in kinds}
    by_type = [value for group in groups.values() if (value := mean_score(group).value) is not None]
    if abstentions := [row for row in rows if row.abstention]:
        groups["abstention, of any type"] = abstentions
    table = []
    for name, group in [*groups.items(), ("overall", rows)]:
        value, low, high = mean_score(group)
        counts = Counter(row.status for row in group)
        counted = counts["scored"] + counts["missing"]
        score = "–" if value is None else f"{value:.1%} [{low:.1%}, {high:.1%}]"
        table.append([name, score, *(f"{n:,}" for n in (counted, counts["missing"], len(group) - counted))])
    show_table(["type", metric, "n", "missing", "unscored"], table)
    say("\nBrackets hold 95% intervals.")
    if by_type:
        say(f"The mean over {len(by_type)} of {len(kinds)} types is {fmean(by_type):.1%}.")
    scores = [row.score for row in rows if row.score is not None]
    if scores and any(row.status == "missing" for row in rows):
        alone = f"Over the {len(scores):,} scored answers alone, it is {fmean(scores):.1%}."
        say(f"A missing answer earns 0. {alone}")


def _gaps(rows: Sequence[OfficialAnswer], letters: int) -> Iterator[str]:
    if missing := sum(row.status == "missing" for row in rows):
        yield f"{missing:,} of {len(rows):,} questions have no answer"
    if unscored := [row for row in rows if row.status not in ("scored", "missing")]:
        yield f"{len(unscored):,} of {len(rows):,} questions have no score (the first: {unscored[0].detail})"
    if letters:  # which option it names is known only to the script that asked
        yield f"{letters:,} answers to a choice are a letter, which earns 0 (give the option's text)"
