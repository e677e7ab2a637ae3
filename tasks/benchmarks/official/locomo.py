"""LoCoMo's protocol for chat models, with one question a request: a short answer, scored by token F1."""

import ast
import functools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from memhorizon.core.episode import VerbatimChat
from memhorizon.core.errors import error_context, require
from memhorizon.core.sample import Sample
from memhorizon.tasks.benchmarks.official.checkout import Checkout, as_template, entry
from memhorizon.tasks.benchmarks.official.protocol import (
    Asked,
    OfficialHistory,
    OfficialProtocol,
    file_sha256,
)
from memhorizon.tasks.datasets.dates.file_dates import DatedRecords
from memhorizon.tasks.datasets.formats import history_parser
from memhorizon.tasks.datasets.history import FileHistory, GoldQuestion, Repairs
from memhorizon.tasks.datasets.io.json_records import read_records
from memhorizon.tasks.datasets.locomo import ADVERSARIAL, CATEGORIES, TEMPORAL, Turn, read_as_written
from memhorizon.tasks.scoring.overlap import locomo_f1

_ASK, _CONTEXT = "get_gpt_answers", "get_input_context"
_CATEGORY = "qa['category']"
_ABSTENTIONS = ("no information available", "not mentioned")
_FILE = "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4"  # the SHA-256 of locomo10.json


@dataclass(frozen=True)
class LoCoMoProtocol(OfficialProtocol):
    name = "LoCoMo"
    repository = "snap-research/LoCoMo"
    metric = "locomo_f1"
    verified = ("3248999bc6d27ff4f8ea",)  # commit 3eb6f2c
    other_data = "the data is not LoCoMo's published file"

    opening: str  # takes the two speakers
    heading: str  # takes a session's date and its turns
    turn: str  # takes the speaker and the text
    caption: str
    question: str
    temporal: str  # takes the question
    adversarial_question: str
    choice: str  # takes the question and two options
    abstention: str  # one of those options

    @classmethod
    def read(cls, checkout: Checkout) -> Self:
        script = checkout.script("task_eval/gpt_utils.py")
        keys = script.values(_ASK, "answer", {_CATEGORY: ADVERSARIAL})
        abstention = next(filter(None, (entry(key, "a") for key in keys)), None)
        if not isinstance(abstention, ast.Constant):
            raise script.lacks(_ASK, "the options of an adversarial question")
        return cls(
            opening=script.template(None, "CONV_START_PROMPT", 2),
            heading=script.template(_CONTEXT, "query_conv", 2),
            turn=script.template(_CONTEXT, "turn", 2),
            caption=script.template(_CONTEXT, "turn", 1),
            question=script.template(None, "QA_PROMPT", 1),
            temporal=script.template(_ASK, "questions.append", 1, {_CATEGORY: TEMPORAL}),
            adversarial_question=script.template(None, "QA_PROMPT_CAT_5", 1),
            choice=script.template(_ASK, "question", 3, {_CATEGORY: ADVERSARIAL}),
            abstention=as_template(abstention),
        )

    @property
    def reader_setting(self) -> str:
        return "prompt for GPT-4 at batch size 1"

    @property
    def max_tokens(self) -> int:
        return 32

    def edition(self, path: Path) -> str | None:
        return "locomo10.json" if file_sha256(path) == _FILE else None

    def parsers(self, path: Path) -> Iterator[Callable[[Repairs], OfficialHistory]]:
        parser = history_parser(path)
        return (functools.partial(self._parse, parser, place, raw) for place, raw in read_records(path))

    def _parse(
        self, parser: DatedRecords[FileHistory], place: str, raw: dict[str, Any], repairs: Repairs
    ) -> OfficialHistory:
        history, (sessions, traps) = parser.parse(place, raw, repairs), read_as_written(raw)
        speakers = list(dict.fromkeys(turn.speaker for _, turns in sessions for turn in turns))
        require(len(speakers) == 2, f"{place}: the official prompt names two speakers, not {len(speakers)}")
        # Their script puts the newest session first, and a blank line for each session after them all.
        text = "".join(
            self.heading.format(date, "".join(map(self._line, turns))) for date, turns in reversed(sessions)
        )
        gap, asked = "\n\n" * (len(sessions) + 1), {}
        for index, (gold, trap) in enumerate(zip(history.questions, traps, strict=True)):
            with error_context(f"{place}: qa[{index}]"):
                asked[gold.id] = self._ask(gold, trap, gap)
        chat = VerbatimChat(opening=self.opening.format(*speakers), history=text)
        return OfficialHistory(history.conversations, history.questions, chat, asked)

    def _line(self, turn: Turn) -> str:
        caption = "" if turn.blip_caption is None else self.caption.format(turn.blip_caption)
        return f"{self.turn.format(turn.speaker, turn.text or '')}{caption}\n"

    def _ask(self, gold: GoldQuestion, trap: str | None, gap: str) -> Asked:
        if gold.category != ADVERSARIAL:
            text = self.temporal.format(gold.text) if gold.category == TEMPORAL else gold.text
            return Asked(gap + self.question.format(text))
        require(gold.answer or trap, "adversarial_answer: it is missing, and is one of two options; add it")
        options = [self.abstention, gold.answer or trap or ""]
        random.Random(gold.id).shuffle(options)  # their script draws the order too, with no seed
        text = self.choice.format(gold.text, *options)
        return Asked(gap + self.adversarial_question.format(text), tuple(options))

    def read_reply(self, reply: str, asked: Asked) -> str:
        return _chosen(reply.strip().lower(), asked.options) if asked.options else reply.strip()

    def score(self, sample: Sample, asked: Asked) -> Sample:
        if (answer := sample.answer) is None:
            return replace(sample, metrics={self.metric: None})
        if asked.options:
            value = float(any(phrase in answer.lower() for phrase in _ABSTENTIONS))
        else:
            value = locomo_f1(answer, sample.expected or "", CATEGORIES[sample.kind or ""])
        return replace(sample, metrics={self.metric: value})


def _chosen(reply: str, options: tuple[str, ...]) -> str:
    """Reads a reply as their script does, for which any other reply of a letter's length means (b)."""
    if len(reply) not in (len("a"), len("(a)")):
        return reply
    return options[0 if reply in ("a", "(a)") else 1].strip()
