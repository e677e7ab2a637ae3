"""LongMemEval's protocol: the whole history as JSON sessions, and a yes or no from GPT-4o."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from memhorizon.core.episode import VerbatimChat
from memhorizon.core.errors import error_context, require, require_known
from memhorizon.core.sample import Sample
from memhorizon.tasks.benchmarks.official.checkout import Checkout
from memhorizon.tasks.benchmarks.official.protocol import (
    Asked,
    OfficialHistory,
    OfficialProtocol,
    file_sha256,
)
from memhorizon.tasks.datasets.dates.file_dates import DatedRecords
from memhorizon.tasks.datasets.formats import history_parser
from memhorizon.tasks.datasets.history import FileHistory, Repairs
from memhorizon.tasks.datasets.io.json_records import read_records
from memhorizon.tasks.datasets.longmemeval import TYPES, read_as_written
from memhorizon.tasks.scoring.official.scoring import AskJudge, NoVerdict, without_verdict

Reading: TypeAlias = Literal["con", "direct"]  # as in run_generation.sh; "con" asks for notes first

_JUDGE_TOKENS = 10
_DATE = re.compile(r"\d{4}/\d\d/\d\d \(\w{3}\) \d\d:\d\d")
# The SHA-256 of the published files.
_FILES = {
    "821a2034d219ab45846873dd14c14f12cfe7776e73527a483f9dac095d38620c": "oracle file",
    "d6f21ea9d60a0d56f34a05b609c79c88a451d2ae03597821ea3d5a9678c3a442": "cleaned S file",
    "9d79e5524794a2e6900a3aa9cb7d9152c5a3e8319c9a87c25494ba1eacee495f": "cleaned M file",
    "08d8dad4be43ee2049a22ff5674eb86725d0ce5ff434cde2627e5e8e7e117894": "S file as first released",
}


@dataclass(frozen=True)
class LongMemEvalProtocol(OfficialProtocol):
    name = "LongMemEval"
    repository = "xiaowu0162/LongMemEval"
    metric = "accuracy"
    judges = ("gpt-4o-2024-08-06",)
    verified = ("be28e77abe8b24f11d0d", "bd6eda990f1e6f14cdeb")  # commit 9e0b455, con and direct
    other_data = "the data is not one of LongMemEval's published files"

    reading: Reading
    reader: str  # takes the history, the date and the question
    session: str  # takes its number, its date and its turns
    checks: tuple[str, ...]  # the judge's prompt for each type; each takes the question, gold and reply
    abstention_check: str

    @classmethod
    def read(cls, checkout: Checkout, reading: Reading = "con") -> Self:
        generation = checkout.script("src/generation/run_generation.py")
        given = {
            "retriever_type": "orig-session",
            "merge_key_expansion_into_value": "none",
            "cot": reading == "con",
        }
        check = functools.partial(
            checkout.script("src/evaluation/evaluate_qa.py").template, "get_anscheck_prompt", "template", 3
        )
        return cls(
            reading,
            generation.template("prepare_prompt", "answer_prompt_template", 3, given),
            generation.template("prepare_prompt", "history_string", 3, given),
            tuple(check({"task": kind, "abstention": False}) for kind in TYPES),
            check({"abstention": True}),
        )

    @property
    def reader_setting(self) -> str:
        return f"reading method {self.reading}"

    @property
    def max_tokens(self) -> int:
        # The script means to give `direct` 500, but it tests the text "false", which is true.
        return 800

    def edition(self, path: Path) -> str | None:
        return _FILES.get(file_sha256(path))

    def parsers(self, path: Path) -> Iterator[Callable[[Repairs], OfficialHistory]]:
        parser = history_parser(path)
        return (functools.partial(self._parse, parser, place, raw) for place, raw in read_records(path))

    def _parse(
        self, parser: DatedRecords[FileHistory], place: str, raw: dict[str, Any], repairs: Repairs
    ) -> OfficialHistory:
        history = parser.parse(place, raw, repairs)
        (question,), written = history.questions, read_as_written(raw)
        with error_context(f"{place}: question_type"):
            require_known("official judge prompt for the type", [question.kind], TYPES)
        for index, (date, _) in enumerate(written.sessions):
            advice = "the official prompt sorts dates as text; write it like 2023/05/30 (Tue) 23:40"
            require(
                _DATE.fullmatch(date), f'{place}: haystack_dates[{index}]: it is "{date[:40]}", and {advice}'
            )
        sessions = sorted(written.sessions, key=lambda session: session[0])
        text = "".join(
            self.session.format(number, date, "\n" + json.dumps(turns, default=float))
            for number, (date, turns) in enumerate(sessions, 1)
        )
        opening, ending = self.reader.split("{}", 1)
        asked = Asked(ending.format(written.question_date, question.text))
        chat = VerbatimChat(opening=opening.format(), history=text)
        return OfficialHistory(history.conversations, history.questions, chat, {question.id: asked})

    def read_reply(self, reply: str, asked: Asked) -> str:
        return reply.strip()

    def judge(self, samples: Sequence[Sample], ask: AskJudge) -> list[Sample]:
        replies = ask([[{"role": "user", "content": self._check(each)}] for each in samples], _JUDGE_TOKENS)
        return [
            without_verdict(sample, reply)
            if isinstance(reply, NoVerdict)
            else replace(sample, correct="yes" in reply.lower(), judge_reply=reply)
            for sample, reply in zip(samples, replies, strict=True)
        ]

    def _check(self, sample: Sample) -> str:
        is_abstention = "_abs" in sample.sample_id
        template = self.abstention_check if is_abstention else self.checks[TYPES.index(sample.kind or "")]
        return template.format(sample.question, sample.expected, sample.answer)
