"""Reads a list of known mistakes in a data file's questions, and corrects them without touching the file."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator

from memhorizon.core.errors import InputError, error_context, require
from memhorizon.tasks.datasets.conversations import CALL_FIELDS, check_options, read_expected_call
from memhorizon.tasks.datasets.history import CallQuestion, FileHistory, GoldQuestion, Repairs
from memhorizon.tasks.datasets.io.fields import (
    AnswerText,
    Fields,
    Name,
    Names,
    Text,
    as_list,
    clean_name,
    fold,
    validate_record,
)
from memhorizon.tasks.datasets.io.json_records import read_records
from memhorizon.tasks.datasets.longmemeval import PREFERENCE

T = TypeVar("T", GoldQuestion, CallQuestion)

_CHANGES = ("exclude", "abstain", "answer", "tool_call", "question", "evidence")


class _Erratum(Fields):
    synonyms: ClassVar = {
        "question_id": ("id",),
        "answer": ("correct_answer", "corrected_answer", "new_answer"),
        "tool_call": CALL_FIELDS,
    }

    question_id: Name
    exclude: bool = False
    abstain: bool = False
    answer: AnswerText | None = None
    tool_call: Annotated[list[Any], BeforeValidator(as_list)] = []  # noqa: RUF012
    question: Text | None = None
    evidence: Names | None = None


class _Finding(Fields):
    """An entry of `errors.json` in the LoCoMo audit (github.com/dial481/locomo-audit)."""

    question_id: Name
    question: Text
    error_type: Name
    correct_evidence: Names = []  # noqa: RUF012


class Errata:
    """The errata in a file, or none. `apply` them to each history, and then `check_all_used`."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.corrected: set[str] = set()
        self.excluded: set[str] = set()
        self._unused: dict[str, tuple[str, _Erratum]] = {}  # by question id, with its place in the file
        # The audit numbers conversations by their position, which changes in a file that holds only some.
        self._findings: dict[tuple[str, str], list[tuple[str, _Erratum]]] = defaultdict(list)
        self._applied = 0
        for place, record in read_records(path, may_be_empty=True) if path else ():
            with error_context(place):
                self._add(place, record)

    def __len__(self) -> int:
        return len(self._unused) + sum(map(len, self._findings.values())) + self._applied

    @property
    def counts(self) -> Repairs:
        return +Counter(
            {
                "questions corrected by errata": len(self.corrected),
                "questions left out by errata": len(self.excluded),
                "errata for questions that the data does not hold": sum(map(len, self._findings.values())),
            }
        )

    def apply(self, history: FileHistory) -> FileHistory:
        """Returns the history with its questions corrected, and without those that are left out."""
        questions = (self._apply(each, each, _correct_answer, history) for each in history.questions)
        calls = (self._apply(each, each.question, _correct_call, history) for each in history.calls)
        return replace(history, questions=tuple(filter(None, questions)), calls=tuple(filter(None, calls)))

    def check_all_used(self) -> None:
        """Refuses an erratum that met no question, since a misspelt id would leave the mistake in place."""
        for name, (place, _) in self._unused.items():
            raise InputError(f'{place}: question_id: the data has no question "{name}"; correct or remove it')
        require(self._applied or not len(self), f"{self.path}: it names none of the data's questions")

    def _apply(
        self,
        item: T,
        question: GoldQuestion,
        correct: Callable[[T, _Erratum, FileHistory], T],
        history: FileHistory,
    ) -> T | None:
        """Returns the item that holds the question, as corrected, or None if it is left out."""
        if (found := self._take(question)) is None:
            return item
        place, erratum = found
        if erratum.exclude:
            self.excluded.add(question.id)
            return None
        self.corrected.add(question.id)
        with error_context(place):
            unread = [name for name in erratum.model_extra or () if "answer" in name.lower()]
            if unread and not (erratum.answer or erratum.abstain or erratum.tool_call):
                raise InputError(f'{unread[0]}: it would not correct the gold; give that as "answer"')
            return correct(item, erratum, history)

    def _add(self, place: str, record: dict[str, Any]) -> None:
        if {"errortype", "goldenanswer"} <= set(map(fold, record)):
            finding = validate_record(_Finding, record)
            index = re.sub(r".*_qa", "", finding.question_id)
            self._findings[index, finding.question.strip()].append((place, _from_finding(finding)))
            return
        erratum = validate_record(_Erratum, record)
        name = erratum.question_id
        for other in erratum.model_extra or ():  # a note is fine, but a misspelt field would correct nothing
            if meant := difflib.get_close_matches(other.lower(), _CHANGES, n=1, cutoff=0.8):
                raise InputError(f'{other}: there is no such field; did you mean "{meant[0]}"?')
        verdicts = [name for name in ("exclude", "abstain", "answer", "tool_call") if getattr(erratum, name)]
        changes = verdicts or erratum.question or erratum.evidence is not None
        require(changes, "give exclude, abstain, answer, tool_call, question or evidence")
        require(len(verdicts) < 2, f"it has both {' and '.join(verdicts[:2])}; remove one")
        require(name not in self._unused, f'the question "{name}" has an earlier erratum too; remove one')
        self._unused[name] = place, erratum

    def _take(self, question: GoldQuestion) -> tuple[str, _Erratum] | None:
        findings = self._findings.get((question.id.rpartition("/")[2], question.text.strip()))
        found = self._unused.pop(question.id, None) or (findings.pop(0) if findings else None)
        self._applied += found is not None
        return found


def _from_finding(finding: _Finding) -> _Erratum:
    """Corrects a wrong citation, and else leaves the question out.

    The audit's `correct_answer` is often a remark on the mistake, so it cannot serve as gold.
    """
    if finding.error_type == "WRONG_CITATION":
        return _Erratum(question_id=finding.question_id, evidence=finding.correct_evidence)
    return _Erratum(question_id=finding.question_id, exclude=True)


def _correct_question(question: GoldQuestion, erratum: _Erratum, history: FileHistory) -> GoldQuestion:
    question = replace(question, text=erratum.question or question.text)
    if erratum.evidence is not None:
        question = replace(question, evidence=history.find_evidence(erratum.evidence))
    return question


def _correct_call(expected: CallQuestion, erratum: _Erratum, history: FileHistory) -> CallQuestion:
    require(not (erratum.answer or erratum.abstain), "the question expects a call; give that as tool_call")
    question = _correct_question(expected.question, erratum, history)
    with error_context("tool_call"):
        call = read_expected_call(erratum.tool_call) if erratum.tool_call else expected.call
    return replace(expected, question=question, call=call)


def _correct_answer(question: GoldQuestion, erratum: _Erratum, history: FileHistory) -> GoldQuestion:
    require(not erratum.tool_call, "tool_call: the question expects a text; give that as answer")
    question = _correct_question(question, erratum, history)
    if erratum.answer or erratum.abstain:
        answer = erratum.answer and clean_name(erratum.answer)
        rubric = answer is not None and (
            question.rubric or (question.abstain and question.kind == PREFERENCE)
        )
        question = replace(question, answer=answer, alternatives=(), abstain=answer is None, rubric=rubric)
        check_options(question)
    return question
