"""Reads a data file's questions without their histories, to score answers that were made elsewhere."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from memhorizon.core.errors import require
from memhorizon.tasks.datasets.errata import Errata
from memhorizon.tasks.datasets.formats import read_histories
from memhorizon.tasks.datasets.history import CallQuestion, GoldQuestion


class Questions(NamedTuple):
    kept: list[GoldQuestion]  # as corrected
    corrected: set[str]  # this and `excluded` are ids
    excluded: set[str]
    calls: list[CallQuestion]  # those that expect a tool call, which `kept` does not hold


def read_questions(data: Path, errata: Path | None = None) -> Questions:
    mistakes, kept, calls = Errata(errata), list[GoldQuestion](), list[CallQuestion]()
    for history in read_histories(data, Counter(), mistakes):
        kept += history.questions
        calls += history.calls
    require(
        kept or calls,
        f"{errata} leaves out every question" if mistakes.excluded else f"{data} holds no questions",
    )
    return Questions(kept, mistakes.corrected, mistakes.excluded, calls)
