"""BEAM's long-context protocol: the chat as it is, the question as one more message, and a judge."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

from memhorizon.core.episode import VerbatimChat
from memhorizon.core.run.versions import digest
from memhorizon.core.sample import Sample
from memhorizon.tasks.benchmarks.beam.judge import BeamJudge, Score
from memhorizon.tasks.benchmarks.official.checkout import Checkout, as_template, entry, fields
from memhorizon.tasks.benchmarks.official.protocol import Asked, OfficialHistory, OfficialProtocol
from memhorizon.tasks.datasets.beam import CHAT, EVENT_ORDERING, QUESTIONS, chat_folders, read_history
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.scoring.official.scoring import AskJudge, NoVerdict, without_verdict

_ASK = "probing_question_evaluation"
# The digest of the Git blob ids of each size's files.
_SIZES = {
    "53dd424a89b7204300a8": "100K",
    "04016afa9d3280af4f52": "500K",
    "7ab379b95ec3c7fd77dc": "1M",
    "7e70e8fd39ada2d36f6c": "10M",
}


@dataclass(frozen=True)
class BeamProtocol(OfficialProtocol):
    name = "BEAM"
    repository = "mohammadtavakoli78/BEAM"
    metric = "beam_score"
    judges = ("gpt-4.1-mini", "gpt-4.1-mini-2025-04-14")
    verified = ("98703f0e6e74da309f76",)  # commit b2a3ee8
    other_data = "the data is not all the published chats of one of BEAM's sizes"

    question: str
    marking: BeamJudge

    @classmethod
    def read(cls, checkout: Checkout) -> Self:
        script = checkout.script("src/answer_probing_questions/long_term_memory_methods.py")
        messages = script.values(_ASK, "messages.append", {"evaluation_type": "long-context"})
        question = as_template(entry(messages[-1], "content")) if messages else "{}"
        if question == "{}" or fields(question) != [""]:
            raise script.lacks(_ASK, "a last message with a slot for the question")
        return cls(question, BeamJudge.read(checkout))

    @property
    def scoring_setting(self) -> str:
        whole_marks = any(rule.whole_marks for _, rule in self.marking.rules)
        return "half marks count as 0" if whole_marks else "half marks count"

    @property
    def max_tokens(self) -> None:
        return None

    def files(self, path: Path) -> list[Path]:
        return [folder / name for folder in chat_folders(path) for name in (CHAT, QUESTIONS)]

    def edition(self, path: Path) -> str | None:
        return _SIZES.get(digest([_blob_id(file) for file in self.files(path)]))

    def parsers(self, path: Path) -> Iterator[Callable[[Repairs], OfficialHistory]]:
        return (functools.partial(self._parse, folder) for folder in chat_folders(path))

    def _parse(self, folder: Path, repairs: Repairs) -> OfficialHistory:
        history = read_history(folder, repairs)
        turns = tuple((m.role, m.text) for batch in history.conversations for m in batch.messages)
        asked = {gold.id: Asked(self.question.format(gold.text)) for gold in history.questions}
        return OfficialHistory(history.conversations, history.questions, VerbatimChat(turns=turns), asked)

    def score(self, sample: Sample, asked: Asked) -> Sample:
        return replace(sample, metrics={self.metric: None})

    def judge(self, samples: Sequence[Sample], ask: AskJudge) -> list[Sample]:
        """Sends all the rubrics' items at once. An order's requests each depend on the one before."""
        rubrics = [json.loads(sample.expected or "[]") for sample in samples]
        chats = [
            self.marking.rubric_chats(each.kind or "", each.question or "", rubric, each.answer or "")
            for each, rubric in zip(samples, rubrics, strict=True)
            if each.kind != EVENT_ORDERING
        ]
        verdicts = iter(ask([chat for own in chats for chat in own], None))
        return [
            self._scored(
                each,
                self.marking.order_score(rubric, each.answer or "", ask)
                if each.kind == EVENT_ORDERING
                else self.marking.rubric_score(each.kind or "", list(islice(verdicts, len(rubric)))),
            )
            for each, rubric in zip(samples, rubrics, strict=True)
        ]

    def _scored(self, sample: Sample, score: Score | NoVerdict) -> Sample:
        if isinstance(score, NoVerdict):
            return replace(without_verdict(sample, score), metrics={self.metric: None})
        is_full = round(score.value, 9) == 1
        return replace(
            sample, correct=is_full, metrics={self.metric: score.value}, judge_reply=score.judge_reply
        )


def _blob_id(path: Path) -> str:
    """Returns what `git hash-object` prints."""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
