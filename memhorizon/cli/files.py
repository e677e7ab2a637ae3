"""`memhorizon check` and `memhorizon score`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from memhorizon.cli.terminal import say, show_table
from memhorizon.core.errors import InputError, require
from memhorizon.tasks.data.check import check
from memhorizon.tasks.data.files import data_file
from memhorizon.tasks.scoring import hypotheses as scoring


def show_check(name: str, *, as_json: bool) -> None:
    report = asdict(check(name))
    if as_json:
        print(json.dumps(report, indent=1))
        return
    for key, value in report.items():
        label = key.replace("_", " ")
        if isinstance(value, dict):
            if value or key == "repairs":
                say(f"{label}:{'' if value else ' none'}")
            for text, count in value.items():
                say(f"  {count:>7,}  {text}")
        elif value is not None:
            say(f"{label}: {value:,}" if isinstance(value, int) else f"{label}: {value}")


def score(data: str, answers: str, out: Path) -> None:
    data_path, answers_path = data_file(data), data_file(answers)
    for path in (data_path, answers_path):
        require(not (out.exists() and out.samefile(path)), f"--out would overwrite {path}; name another file")
    questions = scoring.read_questions(data_path)
    given = scoring.read_answers(answers_path, questions)
    verdicts = [scoring.verdict(question, given.get(question.id)) for question in questions]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text("".join(json.dumps(asdict(row)) + "\n" for row in verdicts), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; give another --out") from None

    tallies = list(scoring.tallies(verdicts))
    _show_tallies(tallies)
    kinds, overall = {question.kind for question in questions}, tallies[-1]
    shares = [row.accuracy.value for row in tallies[: len(kinds)] if row.accuracy.value is not None]
    say(f"\nScorer: {scoring.SCORER}. Brackets hold 95% intervals.")
    if shares:
        say(f"The mean over {len(shares)} of {len(kinds)} types is {fmean(shares):.1%}.")
    if overall.missing and (answered := overall.n - overall.missing):
        say(
            f"{overall.missing:,} questions have no answer, and stay in n. "
            f"Of the {answered:,} that have one, {overall.right / answered:.1%} are right."
        )
    if overall.unscored:
        say(f"{overall.unscored:,} questions have a rubric, which only a model can judge. They are not in n.")
    floor = scoring.tally("", [scoring.verdict(question, scoring.ABSTENTION) for question in questions])
    if floor.accuracy.value is not None:
        say(f"Always abstaining would earn {floor.accuracy.value:.1%}.")
    say(f"Verdicts: {out}")


def _show_tallies(tallies: Sequence[scoring.Tally]) -> None:
    rows = []
    for row in tallies:
        value, low, high = row.accuracy
        share = "–" if value is None else f"{value:.1%} [{low:.1%}, {high:.1%}]"
        rows.append(
            [row.group, share, *(f"{count:,}" for count in (row.right, row.n, row.missing, row.unscored))]
        )
    show_table(["type", "accuracy", "right", "n", "missing", "unscored"], rows)
