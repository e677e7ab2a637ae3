"""MemoryAgentBench's protocol for its long-context agent: the facts in chunks, and a match by substring."""

import functools
import re
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from memhorizon.core.episode import VerbatimChat
from memhorizon.core.sample import Sample
from memhorizon.tasks.benchmarks.official.checkout import Checkout, fields
from memhorizon.tasks.benchmarks.official.protocol import Asked, OfficialHistory, OfficialProtocol
from memhorizon.tasks.datasets.factconsolidation import FORMAT, read_facts, read_rows
from memhorizon.tasks.datasets.history import Repairs
from memhorizon.tasks.scoring.overlap import f1

_CHUNK_CHARACTERS = 4 * 4096  # their chunks have up to 4,096 of tiktoken's tokens
_TIME_STAMP = "2025-01-01 00:00:00"  # they stamp a chunk with the clock's time
_ALL_OR_NOTHING = {"yes", "no", "noanswer"}  # these earn no partial F1
_METRICS = ("exact_match", "token_f1")


@dataclass(frozen=True)
class FactConsolidationProtocol(OfficialProtocol):
    name = "FactConsolidation"
    repository = "HUST-AI-HYZ/MemoryAgentBench"
    metric = "accuracy"
    temperature = 0.7
    verified = ("3d90886977fd97f355fb",)  # commit 455306d
    other_data = "the data cannot be checked, since the published file's hash is not known"
    prompt_deviations = ("the facts are split into chunks by their characters, not by tiktoken's tokens",)

    system: str
    memorize: str  # takes a chunk as `context`, and may take a `time_stamp`
    query: str  # takes the `question`

    @classmethod
    def read(cls, checkout: Checkout) -> Self:
        script = checkout.script("utils/templates.py")
        text = functools.partial(script.literal, "BASE_TEMPLATES", FORMAT)
        read = cls(text("system"), text("memorize"), text("query", "long_context_agent"))
        if {*(fields(read.memorize) or ())} - {"time_stamp"} != {"context"}:
            raise script.lacks(None, "a memorize template with the slot {context} and no unknown one")
        if fields(read.query) != ["question"]:
            raise script.lacks(None, "a query template whose one slot is {question}")
        return read

    @property
    def max_tokens(self) -> int:
        return 10

    def edition(self, path: Path) -> None:
        return None

    def parsers(self, path: Path) -> Iterator[Callable[[Repairs], OfficialHistory]]:
        return (functools.partial(self._parse, place, row) for place, row in read_rows(path))

    def _parse(self, place: str, row: dict[str, Any], repairs: Repairs) -> OfficialHistory:
        facts = read_facts(place, row, repairs)
        chunks = _chunks([message.text for message in facts.conversations[0].messages])
        text = "\n".join(self.memorize.format(context=chunk, time_stamp=_TIME_STAMP) for chunk in chunks)
        asked = {
            gold.id: Asked("\n" + self.query.format(question=gold.text), accepted=facts.accepted[gold.id])
            for gold in facts.questions
        }
        chat = VerbatimChat(self.system, history=text.strip())
        return OfficialHistory(facts.conversations, facts.questions, chat, asked)

    def score(self, sample: Sample, asked: Asked) -> Sample:
        """Each metric takes its best over the accepted answers, and over the reply and its answer line."""
        sample = replace(sample, rule=None, abstain=None, metrics=dict.fromkeys(_METRICS))
        if sample.answer is None:
            return sample
        replies = map(_normalize, (sample.answer, _answer_line(sample.answer)))
        pairs = [(reply, _normalize(gold)) for reply in replies for gold in asked.accepted]
        exact = any(reply == gold for reply, gold in pairs)
        return replace(
            sample,
            correct=any(gold in reply for reply, gold in pairs),
            scorer="substring",
            metrics=dict(zip(_METRICS, (float(exact), max(_f1(*pair) for pair in pairs)), strict=True)),
        )


def _chunks(lines: Sequence[str]) -> Iterator[str]:
    """Joins the facts by spaces, as their sentence splitter does. The heading keeps its line break."""
    if len(lines) > 1 and lines[0].endswith(":"):
        lines = [f"{lines[0]}\n{lines[1]}", *lines[2:]]
    chunk = ""
    for line in lines:
        if chunk and len(chunk) + len(line) >= _CHUNK_CHARACTERS:
            yield chunk
            chunk = ""
        chunk = f"{chunk} {line}" if chunk else line
    yield chunk


def _answer_line(reply: str) -> str:
    """Returns the rest of the line after "Answer:", or else the first line."""
    labelled = re.search(r"answer:[^\S\n]*(?:answer:)?(.*)", reply, re.IGNORECASE)
    return labelled[1] if labelled else reply.partition("\n")[0]


def _normalize(text: str) -> str:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(?:an?|the)\b", " ", bare).split())


def _f1(reply: str, gold: str) -> float:
    if not reply or (reply != gold and _ALL_OR_NOTHING & {reply, gold}):
        return 0.0
    return f1(reply.split(), gold.split())
